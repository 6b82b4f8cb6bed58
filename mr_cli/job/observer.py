"""Noticing the side files, listings and environment variables that a job's code reads."""

import os
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import wraps
from typing import Any, NamedTuple

from mr_cli.job.dependencies import (
    ALL_VARIABLES,
    LIBRARY,
    PASSING_VARIABLES,
    code_seen,
    installed,
    look,
    without_output,
)
from mr_cli.job.importer import Importer
from mr_cli.store.records import Dependencies

_PACKAGE = os.path.dirname(os.path.dirname(__file__))
# Modules and side inputs are tracked by their content, not as the files that hold them.
_NOT_THE_JOB = (f"{_PACKAGE}/job/importer.py", f"{_PACKAGE}/store/")
_IMPORT_SYSTEM = "<frozen importlib"
_READS_FOR_ITS_CALLER = ("<frozen", f"{LIBRARY}/string", f"{LIBRARY}/collections/")
_VOLATILE = ("/proc/", "/sys/", "/dev/")
_LISTINGS = {"os.listdir", "os.scandir"}
_WRITES = {"os.remove", "os.rename", "tempfile.mkdtemp", "tempfile.mkstemp"}
_EVENTS = frozenset({"open", "os.mkdir", "sqlite3.connect", *_LISTINGS, *_WRITES})


class Observations(NamedTuple):
    read: Dependencies
    written: set[str]  # Files, and with a slash after them, folders that the job made.

    @classmethod
    def empty(cls) -> "Observations":
        return cls({}, set())


class Observer:
    """Looks at each dependency just before the job first does, while `active` is set."""

    def __init__(self, root: str, importer: Importer) -> None:
        self.active = False
        self.input: str | None = None  # A `path` input is tracked as an input.
        self._root = root
        self._importer = importer
        self._seen = Observations.empty()
        self._scratch: tuple[str, ...] = ()
        self._writable: set[str] = set()  # Opened for reading and writing.
        self._looking: set[int] = set()  # The threads that are in this class now.
        self._told = (0, 0)
        self._told_phase = ""
        self._modules_known = 0

    def install(self) -> None:
        """Hook into this process, for good."""
        observer = self

        def audit(event: str, arguments: tuple[Any, ...]) -> None:
            if event in _EVENTS and observer.active and not _in_storage_driver():
                observer._aside(observer._event, event, arguments)

        # Python audits neither `stat`, which is behind `exists`, nor the environment.
        def noticed(stat: Any, follows: bool) -> Any:
            @wraps(stat)
            def wrapper(path: Any, *rest: Any, **options: Any) -> Any:
                if observer.active and options.get("dir_fd") is None:
                    observer._aside(observer._stat, path, options.get("follow_symlinks", follows))
                return stat(path, *rest, **options)

            supports = (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks)
            for support in (*supports, os.supports_effective_ids):
                support.update([wrapper] if stat in support else [])
            return wrapper

        class Environment(os._Environ[str]):
            def __getitem__(self, name: str) -> str:
                if observer.active and ("environment", name) not in observer._seen.read:
                    observer._aside(observer._variable, name)
                return super().__getitem__(name)

            def __iter__(self) -> Iterator[str]:
                if observer.active:
                    observer._aside(observer._variable, ALL_VARIABLES)
                return super().__iter__()

            def __setitem__(self, name: str, value: str) -> None:
                # What the job reads back later is its own.
                observer._seen.written.add(f"${name}")
                super().__setitem__(name, value)

        self._names_at_start = look("environment", ALL_VARIABLES, self._root)
        sys.addaudithook(audit)
        os.stat, os.lstat = noticed(os.stat, True), noticed(os.lstat, False)
        os.access = noticed(os.access, True)
        os.environ.__class__ = Environment

    def loaded(self) -> Dependencies:
        """What loading the job read. It belongs to the spec, and is not told again."""
        self._modules_known = len(self._importer.loaded)
        self._importer.asked.clear()
        self._take_stock()
        read, written = self._seen
        self._seen = Observations({}, written)
        return without_output(read, written)

    def news(self, phase: str) -> Observations:
        """What is new since the last call, or all if the phase has changed.

        A loader that caches opens its file once, for whichever function asks first.
        """
        self._take_stock()
        read, written = self._seen
        told = self._told if phase == self._told_phase else (0, 0)
        self._told, self._told_phase = (len(read), len(written)), phase
        if told == self._told:
            return Observations.empty()
        return Observations(dict(list(read.items())[told[0] :]), set(written))

    def _aside(self, notice: Callable[..., None], *arguments: Any) -> None:
        """Looking at a file raises events too. The job's other threads are still heard."""
        if get_ident() not in self._looking:
            self._looking.add(get_ident())
            try:
                notice(*arguments)
            finally:
                self._looking.discard(get_ident())

    def _event(self, event: str, arguments: tuple[Any, ...]) -> None:
        path = arguments[0]
        if event == "open":
            self._open(path, arguments[2])
        elif event == "sqlite3.connect":
            self._database(os.fsdecode(path))
        elif event in _LISTINGS:
            if not _caller().startswith(_IMPORT_SYSTEM):
                self._read("listing", "." if path is None else path)
        elif event == "os.mkdir":
            self._wrote(path, "/")
        else:
            for path in arguments[: 2 if event == "os.rename" else 1]:
                self._wrote(path)
            if event == "tempfile.mkdtemp":
                self._scratch += (f"{self._name(path)}/",)

    def _open(self, path: Any, flags: int) -> None:
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            self._wrote(path)
        elif not _caller(_IMPORT_SYSTEM).startswith(_NOT_THE_JOB):
            if isinstance(path, str) and "/__pycache__/" in path:  # A module loaded by its path.
                from importlib.util import source_from_cache

                with suppress(ValueError):
                    path = source_from_cache(path)
            self._read("file", path)
            if flags & os.O_RDWR and (name := self._name(path)):
                self._writable.add(name)

    def _database(self, name: str) -> None:
        if name.startswith("file:"):
            from urllib.parse import unquote, urlsplit

            name = unquote(urlsplit(name).path)
        if name not in ("", ":memory:"):
            self._read("file", name)
            self._read("file", f"{name}-wal")  # Commits may not have reached the database yet.

    def _stat(self, path: Any, follows: bool) -> None:
        if not self._name(path) or _caller("<frozen", LIBRARY) not in self._importer.sources:
            return
        if not follows and os.path.islink(path):
            self._read("link", path)
        elif follows or not os.path.isdir(path):  # Resolving a path passes every folder above it.
            self._read("path", path)
            if self._importer.spells(b"mtime") and os.path.isfile(path):
                self._read("time", path)

    def _variable(self, name: str) -> None:
        """Libraries read PATH and TERM, which differ under cron: count what the job asks for."""
        if name in PASSING_VARIABLES or f"${name}" in self._seen.written:
            return
        asked = _caller(*_READS_FOR_ITS_CALLER) in self._importer.sources
        if name == ALL_VARIABLES:
            self._seen.read.update({("environment", name): self._names_at_start} if asked else {})
        elif asked or self._importer.spells(os.fsencode(name)):
            self._seen.read["environment", name] = look("environment", name, self._root)

    def _read(self, kind: str, path: Any) -> None:
        name = self._name(path)
        if not name or name in self._seen.written or name.startswith(self._scratch):
            return
        if (kind, name) not in self._seen.read:
            self._seen.read.setdefault((kind, name), look(kind, name, self._root))

    def _wrote(self, path: Any, mark: str = "") -> None:
        if name := self._name(path):
            self._seen.written.add(name + mark)

    def _name(self, path: Any) -> str | None:
        """A path relative to the root if it lies there, or None if it is no side file."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        full = os.path.abspath(os.fsdecode(path))
        if full == self.input or installed(f"{full}/") or full.startswith(_VOLATILE):
            return None
        return "." if full == self._root else full.removeprefix(f"{self._root}/")

    def _take_stock(self) -> None:
        """Note the imports since the last time, and the files that the job turned out to write."""
        importer, (read, written) = self._importer, self._seen
        for path in list(importer.loaded.values())[self._modules_known :]:
            name = os.path.relpath(path, self._root)
            read["code", name] = code_seen(name, importer.sources[path])
        for package in importer.asked - importer.loaded.keys():
            read["package", package] = look("package", package, self._root)
        for path in importer.missed:
            self._read("path", path)
        self._modules_known = len(importer.loaded)
        importer.asked.clear()
        importer.missed.clear()
        for name in self._writable - written:
            seen = read.get(("file", name))
            if seen and look("file", name, self._root, seen).digest != seen.digest:
                written.add(name)


def _in_storage_driver() -> bool:
    """A side input on a bucket is read while the job runs, and its credentials with it."""
    driven = "fsspec.asyn" in sys.modules  # Until then `threading` may be half imported.
    return driven and sys.modules["threading"].current_thread().name == "fsspecIO"


def _caller(*passed_over: str) -> str:
    """The file of the code that caused the event, looking past files that begin like these."""
    frame: Any = sys._getframe()
    while frame:
        file: str = frame.f_code.co_filename
        if "-packages/" in file and file != __file__:
            return file
        if not file.startswith((__file__, *passed_over)):
            return file
        frame = frame.f_back
    return ""
