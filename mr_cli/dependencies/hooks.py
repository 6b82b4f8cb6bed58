"""Hooking into Python's own opens, stats and variables, and finding the code behind each."""

import os
import sys
from collections.abc import Iterator
from functools import cache, wraps
from typing import Any, Protocol

from mr_cli.dependencies.look import ALL_VARIABLES
from mr_cli.dependencies.places import LIBRARY, OWN

STANDARD = "<frozen", LIBRARY  # How the files of the standard library's code begin.
OBSERVING = f"{OWN}/dependencies/", f"{OWN}/job/importer.py"  # They are on every event's stack.


class Receiver(Protocol):
    active: bool

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None: ...

    def on_variable_set(self, name: str) -> None: ...


receiver: Receiver | None = None  # A hook cannot be removed, so one serves each job in turn.


@cache
def install(events: frozenset[str]) -> None:
    """Hook into this process, for good.

    Beside these audit events, the receiver gets `stat`, `lstat`, `readlink` and `getenv`, which
    Python does not audit.
    """

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event in events and receiver and receiver.active:
            receiver.on_event(event, arguments)

    def noticed(function: Any, event: str) -> Any:
        @wraps(function)
        def wrapper(path: Any, *rest: Any, **options: Any) -> Any:
            if receiver and receiver.active and options.get("dir_fd") is None:
                follows = options.get("follow_symlinks", True)
                receiver.on_event(event if follows else "lstat", (path,))
            return function(path, *rest, **options)

        supports = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)
        for support in (*supports, os.supports_effective_ids):
            support.update([wrapper] if function in support else [])
        return wrapper

    class Environment(os._Environ[Any]):
        def __getitem__(self, name: Any) -> Any:
            if receiver and receiver.active:
                receiver.on_event("getenv", (name,))
            return super().__getitem__(name)

        def __iter__(self) -> Iterator[Any]:
            if receiver and receiver.active:
                receiver.on_event("getenv", (ALL_VARIABLES,))
            return super().__iter__()

        def __setitem__(self, name: Any, value: Any) -> None:
            super().__setitem__(name, value)
            if receiver:
                receiver.on_variable_set(os.fsdecode(name))

    sys.addaudithook(audit)
    os.stat, os.access = noticed(os.stat, "stat"), noticed(os.access, "stat")
    os.lstat, os.readlink = noticed(os.lstat, "lstat"), noticed(os.readlink, "readlink")
    os.environ.__class__ = os.environb.__class__ = Environment


def in_storage_thread() -> bool:
    """A side input on a bucket is read while the job runs, and its credentials with it."""
    driven = "fsspec.asyn" in sys.modules  # Until then `threading` may be half imported.
    return driven and sys.modules["threading"].current_thread().name == "fsspecIO"


def frames(frame: Any = None) -> Iterator[Any]:
    frame = frame or sys._getframe(1)
    while frame:
        yield frame
        frame = frame.f_back


def caller(*passed_over: str) -> str:
    """The file of the code that caused the event, looking past files that begin like these."""
    for frame in frames():
        file: str = frame.f_code.co_filename
        # Packages may lie inside the standard library's folder.
        if not file.startswith(OBSERVING):
            if "-packages/" in file or not file.startswith(passed_over):
                return file
    return ""


def path_of(descriptor: int) -> str:
    if sys.platform == "linux":
        return os.readlink(f"/proc/self/fd/{descriptor}")
    import fcntl

    return os.fsdecode(fcntl.fcntl(descriptor, fcntl.F_GETPATH, bytes(1024)).partition(b"\0")[0])
