"""Noticing the side files, listings and environment variables that a job's code reads."""

import os
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from mr_cli.job.dependencies import LIBRARY, code_seen, installed, look
from mr_cli.job.importer import Importer
from mr_cli.store.records import Dependencies

# Modules and side inputs are tracked by their content, not as the files that hold them.
_NOT_THE_JOB = ("<frozen importlib", f"{os.path.dirname(os.path.dirname(__file__))}/store/")
_VOLATILE = ("/proc/", "/sys/", "/dev/")
_READS = {"open": "file", "os.listdir": "listing", "os.scandir": "listing"}
_WRITES = {"os.remove", "os.rename", "os.mkdir", "tempfile.mkdtemp", "tempfile.mkstemp"}
_EVENTS = frozenset({*_READS, *_WRITES, "sqlite3.connect"})


class Observations(NamedTuple):
    read: Dependencies
    written: set[str]  # What a job writes is its output, even if it reads it too.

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
        def stat(path: Any, *, _stat: Any = os.stat, **options: Any) -> Any:
            if observer.active and options.get("dir_fd") is None:
                observer._aside(observer._stat, path)
            return _stat(path, **options)

        class Environment(os._Environ[str]):
            def __getitem__(self, name: str) -> str:
                if observer.active and ("environment", name) not in observer._seen.read:
                    observer._aside(observer._variable, name)
                return super().__getitem__(name)

            def __setitem__(self, name: str, value: str) -> None:
                # What the job reads back later is its own.
                observer._seen.written.add(f"${name}")
                super().__setitem__(name, value)

        sys.addaudithook(audit)
        for support in (os.supports_dir_fd, os.supports_fd, os.supports_follow_symlinks):
            support.add(stat)
        os.stat = stat
        os.environ.__class__ = Environment

    def loaded(self) -> Dependencies:
        """What loading the job read. It belongs to the spec, and is not told again."""
        read = self._seen.read
        self._seen = self._seen._replace(read={})
        self._forget_imports()
        return {key: seen for key, seen in read.items() if key[1] not in self._seen.written}

    def news(self, phase: str) -> Observations:
        """What is new since the last call, or all if the phase has changed.

        A loader that caches opens its file once, for whichever function asks first.
        """
        self._imports()
        read, written = self._seen
        told = self._told if phase == self._told_phase else (0, 0)
        self._told, self._told_phase = (len(read), len(written)), phase
        if told == self._told:
            return Observations.empty()
        return Observations(dict(list(read.items())[told[0] :]), set(written))

    def _aside(self, notice: Callable[..., None], *arguments: Any) -> None:
        self.active = False
        try:
            notice(*arguments)
        finally:
            self.active = True

    def _event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "sqlite3.connect":
            database = os.fsdecode(arguments[0]).removeprefix("file:").partition("?")[0]
            if database not in ("", ":memory:"):
                self._read("file", database)
        elif event in _WRITES or (event == "open" and arguments[2] & os.O_ACCMODE != os.O_RDONLY):
            for path in arguments[: 2 if event == "os.rename" else 1]:
                if name := self._name(path):
                    self._seen.written.add(name)
                    self._scratch += (f"{name}/",) if event == "tempfile.mkdtemp" else ()
        elif not _caller().startswith(_NOT_THE_JOB):
            self._read(_READS[event], "." if arguments[0] is None else arguments[0])

    def _stat(self, path: Any) -> None:
        if _caller("<frozen", LIBRARY) in self._importer.sources:
            self._read("path", path)

    def _variable(self, name: str) -> None:
        """Libraries read PATH and TERM, which differ under cron: count what the job asks for."""
        sources = self._importer.sources
        spelt = any(os.fsencode(name) in source for source in sources.values())
        if f"${name}" not in self._seen.written and (spelt or _caller("<frozen") in sources):
            self._seen.read["environment", name] = look("environment", name, self._root)

    def _read(self, kind: str, path: Any) -> None:
        name = self._name(path)
        if not name or name in self._seen.written or name.startswith(self._scratch):
            return
        if (kind, name) not in self._seen.read:
            self._seen.read[kind, name] = look(kind, name, self._root)

    def _name(self, path: Any) -> str | None:
        """A path relative to the root if it lies there, or None if it is no side file."""
        if not isinstance(path, str | bytes | os.PathLike):
            return None
        full = os.path.abspath(os.fsdecode(path))
        if full == self.input or installed(f"{full}/") or full.startswith(_VOLATILE):
            return None
        return "." if full == self._root else full.removeprefix(f"{self._root}/")

    def _imports(self) -> None:
        importer = self._importer
        for path in list(importer.loaded.values())[self._modules_known :]:
            name = os.path.relpath(path, self._root)
            self._seen.read["code", name] = code_seen(name, importer.sources[path])
        for package in importer.asked - importer.loaded.keys():
            self._seen.read["package", package] = look("package", package, self._root)
        self._forget_imports()

    def _forget_imports(self) -> None:
        self._modules_known = len(self._importer.loaded)
        self._importer.asked.clear()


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
