"""Noticing what a job's code reads: side files, listings, variables, packages and the clock."""

from __future__ import annotations

import os
import sys
from _thread import get_ident
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import TYPE_CHECKING, Any

from mr_cli.dependencies.look import (
    ALL_VARIABLES,
    CONTENT_KINDS,
    PASSING_VARIABLES,
    clock_name,
    code_seen,
    look,
)
from mr_cli.dependencies.packages import LIBRARY, OWN, installed, package_name
from mr_cli.job import hooks
from mr_cli.job.context import memo_call
from mr_cli.job.importer import Importer
from mr_cli.job.recorder import Recorder
from mr_cli.protocol.job import JobRef, Observations
from mr_cli.store.records import Dependencies

if TYPE_CHECKING:
    from mr_cli.job.clock import Site
    from mr_cli.job.native import NativeReads

# Modules and side inputs are tracked by their content, not as the files that hold them.
_NOT_THE_JOB = (f"{OWN}/job/importer.py", f"{OWN}/store/")
_STORAGE = f"{OWN}/remote.py"
_IMPORT_SYSTEM = "<frozen importlib"
_READS_FOR_ITS_CALLER = ("<frozen", f"{LIBRARY}/string", f"{LIBRARY}/collections/")
_LISTINGS = {"os.listdir", "os.scandir"}
_PROCESSES = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.fork"}
# For each event that changes files: the positions of its paths, each with that of its `dir_fd`.
_WRITES = {"os.remove": [(0, 1)], "os.rename": [(0, 2), (1, 3)], "os.mkdir": [(0, 2)]}
_EVENTS = frozenset(
    {"open", "exec", "sqlite3.connect", "tempfile.mkdtemp", *_LISTINGS, *_PROCESSES, *_WRITES}
)
# The standard modules that read files out of Python's sight.
NATIVE_MODULES = {"ctypes", "dbm", "multiprocessing", "sqlite3", "subprocess"}
# These vary with what other programs do meanwhile, so they are told like what a task reads.
_TOLD_AFTER_LOADING = {"opened", "output", "spelt", "missing", "matches", "date", "clock"}
_TOLD_AFTER_LOADING |= {"secret"}  # It is no part of a fingerprint.


class Observer:
    """Looks at each dependency just before the job first does, while `active` is set."""

    def __init__(self, ref: JobRef, importer: Importer) -> None:
        self.active = False
        self.recorder = Recorder(ref, importer.sources)
        self.native: NativeReads | None = None  # Only for a job that can read natively.
        # Until the job has loaded: the top-level lines that read the clock, with how they do.
        self.top_level_clocks: list[tuple[str, int, tuple[str, str]]] | None = []
        self.reduce_lines: list[range] = []  # Of the job's file: those that `map` cannot reach.
        self._ref = ref
        self._importer = importer
        self._installed = False
        self._announce_on: int | None = None
        self._secrets: set[tuple[str, bytes]] = set()
        self._own_variables: set[str] = set()
        self._writable: set[str] = set()  # Opened for both reading and writing.
        self._clocks: dict[tuple[str, Site], tuple[str, str]] = {}
        self.muted: set[int] = set()  # The threads that are in this class now, or muted.
        self._modules_known = 0

    def install(self, announce_on: int | None = None) -> None:
        """Hear all that happens inside `hooked`. Secrets are announced on the descriptor."""
        self._announce_on = announce_on
        self._installed = True
        self._names_at_start = look("environment", ALL_VARIABLES, self._ref.root)
        self._importer.found = lambda name, spec: self.aside(self._import, name, spec)
        self._importer.clock_read = self._clock
        self._importer.secret_named = self.note_secret
        hooks.install(_EVENTS)

    @contextmanager
    def hooked(self) -> Iterator[None]:
        outer, hooks.listener = hooks.listener, self if self._installed else None
        try:
            yield
        finally:
            hooks.listener = outer

    @contextmanager
    def looking(self) -> Iterator[None]:
        """What this thread does meanwhile is mrun's own work."""
        muted = self.mute(True)
        try:
            yield
        finally:
            self.mute(muted)

    def note_secret(self, name: str) -> None:
        recorder, raw = self.recorder, os.environb.get(os.fsencode(name), b"")
        if (name, raw) in self._secrets:
            return
        with self.looking():
            from mr_cli import masking

            masking.add(name, value := os.fsdecode(raw))
            if self._announce_on is not None:
                os.write(self._announce_on, masking.announcement(name, value))
            recorder.secrets.add(name)
            recorder.forget(("environment", name))
            if name not in self._own_variables:
                recorder.note("secret", name)
        self._secrets.add((name, raw))

    def aside(self, notice: Callable[..., object], *arguments: Any) -> None:
        """Looking at a file raises events too. The job's other threads are still heard."""
        if get_ident() not in self.muted:
            self.muted.add(get_ident())
            try:
                notice(*arguments)
            finally:
                self.muted.discard(get_ident())

    def expect_native_reads(self) -> None:
        if self._installed and self.native is None:
            from mr_cli.job.native import NativeReads

            self.native = NativeReads(self._ref, self._importer, self.recorder)
            for path in list(self.recorder.inputs):
                self.native.watch_beside(path)

    def begin_task(self) -> None:
        if self.native:
            self.native.listen()

    @contextmanager
    def given_input(self, path: str) -> Iterator[None]:
        """The job gets this path, under `FORMAT = "path"`."""
        self.recorder.inputs.add(path)
        if self.native:
            self.native.watch_beside(path)
        try:
            yield
        finally:
            self.recorder.inputs.discard(path)

    def mute(self, muted: bool) -> bool:
        """Stop or resume observing this thread. Return whether it was muted."""
        was = get_ident() in self.muted
        (self.muted.add if muted else self.muted.discard)(get_ident())
        return was

    def loaded(self) -> Dependencies:
        """What every loading of the job reads. It belongs to the spec, and is not told again."""
        recorder = self.recorder
        self._modules_known = len(self._importer.loaded)
        self.top_level_clocks = None
        if recorder.hear == recorder.while_loading.append:
            recorder.hear = None
        self._take_stock()
        found = {}
        for (kind, name), seen in list(recorder.seen.items()):
            if kind in _TOLD_AFTER_LOADING or (self.native and name in self.native.listed):
                continue
            recorder.forget((kind, name))
            if name not in recorder.written:
                found[kind, name] = seen
            elif kind in ("file", "path"):  # The next loading will find it as this one left it.
                found[kind, name] = look(kind, name, recorder.root)
        return found

    def news(self, phase: str, mapping: bool) -> Observations:
        self._take_stock()
        news = self.recorder.news(phase)
        # A warm worker remembers the clocks of an earlier reduce phase, which map cannot have read.
        for (path, site), key in self._clocks.items() if mapping else ():
            if path == self._ref.path and any(site.line in lines for lines in self.reduce_lines):
                news.read.pop(key, None)
        return news

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            self._open(arguments[0], arguments[2])
        elif event == "exec":  # A module's top level may read the files that it names.
            if self.native:
                self.native.take_literals()
        elif event in _LISTINGS:
            self._listing("." if arguments[0] is None else arguments[0])
        elif event in _WRITES:
            for path, folder in _WRITES[event]:
                # A name that is relative to an open folder, as in `rmtree`, is not in the root.
                if arguments[folder] in (None, -1):
                    self.recorder.wrote(arguments[path])
        elif event == "tempfile.mkdtemp":
            self.recorder.made_temporary(arguments[0])
        else:
            self.expect_native_reads()
            assert self.native
            if event == "sqlite3.connect":
                self.native.databases.connect(os.fsdecode(arguments[0]))
            else:
                command = arguments[0 if event == "os.system" else 1] if arguments else []
                self.native.process_starts(command, self._job_line())
                self._read_every_clock(event == "os.fork")

    def _open(self, path: Any, flags: int) -> None:
        recorder = self.recorder
        if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
            recorder.wrote(path)
            return
        if hooks.caller(_IMPORT_SYSTEM).startswith(_NOT_THE_JOB):
            return
        if isinstance(path, str) and "/__pycache__/" in path:  # A module loaded by its path.
            folder, _, cached = path.rpartition("/__pycache__/")
            path = f"{folder}/{cached.partition('.')[0]}.py"
        if (name := recorder.name(path)) and name not in self._writable:
            new = ("file", name) not in recorder.seen
            made = new and self.native and self.native.just_made(name)
            recorder.note("output" if made else "file", name)
        if recorder.hear and (read := name or recorder.name(path, even_input=True)):
            recorder.tell("file", read)
        if name and flags & os.O_RDWR:
            self._writable.add(name)

    def _listing(self, path: Any) -> None:
        caller = hooks.caller()
        # Finding modules and their metadata lists every folder on `sys.path`.
        if "importlib" in caller or "/pkg_resources/" in caller:
            return
        self.recorder.read("listing", path)
        # The entries of `scandir` have a `stat` of their own, which cannot be wrapped.
        if self._importer.spells(b"scandir") and self._importer.spells(b"stat("):
            with suppress(OSError):
                for entry in os.listdir(path) if self.recorder.name(path) else ():
                    self.on_stat(os.path.join(path, entry), True)

    def on_stat(self, path: Any, follows: bool) -> None:
        recorder = self.recorder
        if (
            not recorder.name(path)
            or hooks.caller("<frozen", LIBRARY) not in self._importer.sources
        ):
            return
        if any(f.f_code.co_name in ("makedirs", "mkdir") for f in hooks.library_frames()):
            return  # What these look at depends on whether an earlier run made the folder.
        if not follows and os.path.islink(path):
            recorder.read("link", path)
        elif follows or not os.path.isdir(path):  # Resolving a path passes every folder above it.
            recorder.read("path", path)
            if self._importer.spells(b"mtime") and os.path.isfile(path):
                recorder.read("time", path)

    def on_variable(self, name: str) -> None:
        """Libraries read PATH and TERM, which differ under cron: count what the job asks for."""
        if ("environment", name) in self.recorder.seen and not self.recorder.hear:
            self.recorder.repeated.add(("environment", name))
            return
        if name in PASSING_VARIABLES or name in self._own_variables:
            return
        asked = hooks.caller(*_READS_FOR_ITS_CALLER) in self._importer.sources
        if name == ALL_VARIABLES:
            if asked:
                self.recorder.add("environment", name, self._names_at_start)
        elif asked or self._importer.spells(os.fsencode(name)):
            self.recorder.add("environment", name)
            if self.native and name not in self.recorder.secrets:
                self.native.note_variable(name)

    def on_variable_set(self, name: str) -> None:
        self._own_variables.add(name)  # What the job reads back later is its own.
        if name in self.recorder.secrets:  # As when it loads a `.env` file.
            self.note_secret(name)

    def _import(self, name: str, spec: ModuleSpec | None) -> None:
        """A module is about to be imported for the first time, or was sought in vain."""
        if name in sys.stdlib_module_names and name not in NATIVE_MODULES:
            return
        if "." in name and (spec is None or installed(str(spec.origin))):
            return
        files = {frame.f_code.co_filename for frame in hooks.frames()}
        if _STORAGE in files or hooks.in_storage_thread():
            return
        # What mrun's own readers import counts too, once the job's packages may be using it.
        if not self.native and files.isdisjoint(self._importer.sources):
            return
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        origin = next(filter(None, places), None)
        if name in NATIVE_MODULES:
            self.expect_native_reads()
            if self.native and name == "sqlite3":
                self.native.databases.install(self.aside)
            self._read_every_clock(name == "multiprocessing" and self._importer.spells(b"Pool"))
        elif spec and isinstance(spec.loader, ExtensionFileLoader) and not installed(str(origin)):
            self.expect_native_reads()
            self.recorder.read("file", origin)
        elif "." not in name and (origin is None or installed(f"{origin}/")):
            for kind in ("package", "build"):
                self.recorder.add(kind, package_name(name, origin))
            if origin:
                self.expect_native_reads()

    def _clock(self, path: str, site: Site, value: Any) -> None:
        loading = self.top_level_clocks is not None
        if (path, site) in self._clocks or memo_call.get():
            return
        zone = getattr(value, "tzinfo", None) and value.utcoffset()
        offset = 0 if site.utc else None if zone is None else int(zone.total_seconds())
        daily = site.daily or (hasattr(value, "day") and not hasattr(value, "hour"))
        line = f"{os.path.relpath(path, self._ref.root)}:{site.line}"
        key = "date" if daily else "clock", clock_name(line, offset)
        tops = (f for f in hooks.frames() if f.f_code.co_name == "<module>") if loading else ()
        top = next((f for f in tops if f.f_code.co_filename in self._importer.sources), None)
        if top and self.top_level_clocks is not None and not site.in_query:
            self.top_level_clocks.append((top.f_code.co_filename, top.f_lineno, key))
        else:
            self._clocks[path, site] = key
            self.recorder.add(*key)

    def _read_every_clock(self, in_child: bool) -> None:
        """A child process that runs the job's functions cannot tell us which lines it reaches."""
        for path, sites in self._importer.clocks.items() if in_child else ():
            for site in sites:
                if site.in_function:
                    self._clock(path, site._replace(in_query=True), None)

    def _job_line(self) -> str:
        for frame in hooks.frames():
            if (path := frame.f_code.co_filename) in self._importer.sources:
                return f"{os.path.relpath(path, self._ref.root)}:{frame.f_lineno}"
        return os.path.relpath(self._ref.path, self._ref.root)

    def _take_stock(self) -> None:
        """Note the imports since the last time, and the files that the job turned out to write."""
        importer, recorder = self._importer, self.recorder
        for path in list(importer.loaded.values())[self._modules_known :]:
            name = os.path.relpath(path, recorder.root)
            recorder.add("code", name, code_seen(name, importer.sources[path]))
            if importer.reads_docstrings():
                recorder.add("file", name)
        for path in importer.missed:
            recorder.read("path", path)
        self._modules_known = len(importer.loaded)
        importer.missed.clear()
        for name in self._writable - recorder.written:
            seen = next(filter(None, (recorder.seen.get((k, name)) for k in CONTENT_KINDS)), None)
            if seen and look("file", name, recorder.root, seen).digest != seen.digest:
                recorder.wrote(name)
        if self.native:
            self.native.take_stock()
