"""Hooking into a process's opens, stats and variables, and finding the code behind each."""

import os
import sys
from collections.abc import Callable, Iterator
from functools import cache, wraps
from typing import Any, Protocol

from mr_cli.dependencies.look import ALL_VARIABLES
from mr_cli.dependencies.packages import LIBRARY, OWN

_OBSERVING = (__file__, f"{OWN}/job/observer.py")


class Listener(Protocol):
    active: bool

    def aside(self, notice: Callable[..., object], *arguments: Any) -> None: ...

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None: ...

    def on_stat(self, path: Any, follows: bool) -> None: ...

    def on_variable(self, name: str) -> None: ...

    def on_variable_set(self, name: str) -> None: ...


listener: Listener | None = None  # A hook cannot be removed, so one serves each job in turn.


@cache
def install(events: frozenset[str]) -> None:
    """Hook into this process, for good."""

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events and listener and listener.active and not in_storage_thread():
            listener.aside(listener.on_event, event, arguments)

    # Python audits neither `stat`, which is behind `exists`, nor the environment.
    def noticed(stat: Any, follows: bool) -> Any:
        @wraps(stat)
        def wrapper(path: Any, *rest: Any, **options: Any) -> Any:
            if listener and listener.active and options.get("dir_fd") is None:
                listener.aside(listener.on_stat, path, options.get("follow_symlinks", follows))
            return stat(path, *rest, **options)

        supports = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)
        for support in (*supports, os.supports_effective_ids):
            support.update([wrapper] if stat in support else [])
        return wrapper

    class Environment(os._Environ[str]):
        def __getitem__(self, name: str) -> str:
            if listener and listener.active:
                listener.aside(listener.on_variable, name)
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[str]:
            if listener and listener.active:
                listener.aside(listener.on_variable, ALL_VARIABLES)
            return super().__iter__()

        def __setitem__(self, name: str, value: str) -> None:
            super().__setitem__(name, value)
            if listener:
                listener.on_variable_set(name)

    sys.addaudithook(audit)
    os.stat, os.lstat = noticed(os.stat, True), noticed(os.lstat, False)
    os.access = noticed(os.access, True)
    os.environ.__class__ = Environment


def in_storage_thread() -> bool:
    """A side input on a bucket is read while the job runs, and its credentials with it."""
    driven = "fsspec.asyn" in sys.modules  # Until then `threading` may be half imported.
    return driven and sys.modules["threading"].current_thread().name == "fsspecIO"


def frames() -> Iterator[Any]:
    frame: Any = sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def library_frames() -> Iterator[Any]:
    return (f for f in frames() if f.f_code.co_filename.startswith(("<frozen", LIBRARY)))


def caller(*passed_over: str) -> str:
    """The file of the code that caused the event, looking past files that begin like these."""
    for frame in frames():
        file: str = frame.f_code.co_filename
        # Packages may lie inside the standard library's folder.
        if file not in _OBSERVING and ("-packages/" in file or not file.startswith(passed_over)):
            return file
    return ""
