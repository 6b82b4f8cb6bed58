"""Noticing what a job's code reads: files, variables, packages and the clock.

Python reports its own reads. Once the job can read out of Python's sight, in a package or in
another process, the kernel reports the rest. Where it cannot, the job's strings stand in.
"""

from __future__ import annotations

import _imp
import os
import sys
from _thread import get_ident, get_native_id
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ExtensionFileLoader, ModuleSpec
from typing import TYPE_CHECKING, Any

from mr_cli.dependencies import hooks, syntax
from mr_cli.dependencies.files import Files, beginning
from mr_cli.dependencies.look import ALL_VARIABLES, PASSING_VARIABLES, SQLITE_LOG, Key, look
from mr_cli.dependencies.packages import package_name, versions
from mr_cli.dependencies.places import LIBRARY, OWN, installed
from mr_cli.dependencies.recorder import Recorder
from mr_cli.dependencies.sources import Sources
from mr_cli.protocol.job import JobRef, Observations
from mr_cli.store.records import Seen

if TYPE_CHECKING:
    from mr_cli.dependencies.clock import Clock
    from mr_cli.dependencies.kernel.events import Kernel

# Side inputs are tracked by their content, and not as the files that hold them.
_STORE = f"{OWN}/store/"
_STORAGE = f"{OWN}/base/remote.py"
_STANDARD = ("<frozen", LIBRARY)
_READS_FOR_ITS_CALLER = ("<frozen", f"{LIBRARY}/string", f"{LIBRARY}/collections/")
_SHOWS_CODE = (f"{LIBRARY}/tokenize.py", f"{LIBRARY}/linecache.py")
_FORKS = {"os.fork", "os.forkpty"}
_PROCESSES = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", *_FORKS}
# For each event that changes files: the positions of its paths, each with that of its `dir_fd`.
_WRITES = {"os.remove": [(0, 1)], "os.rename": [(0, 2), (1, 3)], "os.mkdir": [(0, 2)]}
_EVENTS = {"open", "os.listdir", "os.scandir", "sqlite3.connect", "tempfile.mkdtemp"}
# The events after which Python makes one system call on the path, and whether that is an open.
_TOLD = {"open": True, "os.listdir": True, "os.scandir": True, "stat": False, "lstat": False}
# The standard modules that leave Python's sight without an audit event.
_UNAUDITED = {"ctypes", "dbm", "multiprocessing"}
_TIMES = {"st_mtime", "st_mtime_ns", "getmtime"}


class Observer:
    """Looks at each dependency just before the job first does, while `active` is set."""

    def __init__(self, ref: JobRef, sources: Sources) -> None:
        self.active = False
        self.recorder = Recorder(ref, sources)
        self.files = Files(self.recorder, on_cluster=bool(ref.mirror))
        self.files.first_read = self._read_script
        self.clock: Clock | None = None  # Only for a job that may read it.
        self.kernel: Kernel | None = None
        self.blind = ""  # Why the kernel cannot tell, if the job has needed it to.
        self.reads_times = False  # Whether the job's code can ask when a file was modified.
        self.is_worker = True  # Not one of the job's own processes, which only the kernel hears.
        self._ref, self._sources = ref, sources
        self._installed = self._kernel_tried = self._has_packages = self._has_processes = False
        self._announce_on: int | None = None
        self._secrets: set[tuple[str, bytes]] = set()
        self._own_variables: set[str] = set()
        self._muted: dict[int, int] = {}  # For each thread: the kernel's id of it.

    def install(self, announce_on: int | None = None) -> None:
        """Hear all that happens inside `hooked`. Secrets are announced on the descriptor."""
        self._announce_on, self._installed = announce_on, True
        self._names_at_start = look("environment", ALL_VARIABLES, self._ref.root)
        hooks.install(frozenset({*_EVENTS, *_PROCESSES, *_WRITES}))
        os.register_at_fork(after_in_child=self._forked)

    def join(self, kernel: tuple[str, ...]) -> None:
        """In a new interpreter that the job has started, under the worker's listener if any."""
        self.install()
        self.active, self.is_worker = True, False
        if kernel:
            from mr_cli.dependencies.kernel.events import join

            with suppress(OSError):
                self.kernel = join(kernel)

    @contextmanager
    def hooked(self) -> Iterator[None]:
        outer, hooks.receiver = hooks.receiver, self if self._installed else None
        try:
            yield
        finally:
            hooks.receiver = outer

    def set_active(self, active: bool) -> bool:
        """Returns what it was."""
        was, self.active = self.active, active
        if self.kernel:
            self.kernel.set_active(active)
        return was

    def mute(self, muted: bool) -> bool:
        """Stop or resume observing this thread. Returns whether it was muted."""
        thread = get_ident()
        was = thread in self._muted
        if not muted:
            self._muted.pop(thread, None)
        elif not was:
            self._muted[thread] = get_native_id()
        if self.kernel:
            self.kernel.mute(muted)
        return was

    @contextmanager
    def muted(self) -> Iterator[None]:
        """What this thread does meanwhile is mrun's own work. The job's others are still heard."""
        was = self.mute(True)
        try:
            yield
        finally:
            self.mute(was)

    @contextmanager
    def given_input(self, name: str, path: str) -> Iterator[None]:
        """The job gets this path, under `FORMAT = "path"`."""
        self.recorder.inputs[path] = name
        try:
            yield
        finally:
            self.hear_kernel()
            self.recorder.inputs.pop(path, None)

    def depend(self, key: Key, seen: Seen) -> None:
        """The job rests on this, though it has not read it. Requires `muted`."""
        self.recorder.depend(key, seen)
        if not self.is_worker and key[0] == "file":  # The worker hears only of an open.
            self.mute(False)
            with suppress(OSError):
                os.close(os.open(self.recorder.path(key[1]), os.O_RDONLY | os.O_NONBLOCK))
            self.mute(True)

    def note_secret(self, name: str) -> None:
        with self.muted():
            recorder, raw = self.recorder, os.environb.get(os.fsencode(name), b"")
            if (name, raw) in self._secrets:
                return
            from mr_cli.base import masking

            masking.add(name, value := os.fsdecode(raw))
            if self._announce_on is not None:
                os.write(self._announce_on, masking.announcement(name, value))
            recorder.secrets.add(name)
            recorder.forget(("environment", name))
            if name not in self._own_variables:
                recorder.note("secret", name)
            self._secrets.add((name, raw))

    def start_clock(self) -> Clock:
        if self.clock is None:
            from mr_cli.dependencies.clock import Clock

            self.clock = Clock(self.recorder)
        return self.clock

    def on_module(self, module: syntax.Module) -> None:
        """One of the job's own modules is about to run. Requires `muted`."""
        self.reads_times |= not _TIMES.isdisjoint(module.attributes)
        for statement in module.statements:
            for call in statement.calls("mr_cli.secret"):
                # Before a library or a `print` can come by its value in another way.
                if call.args and isinstance(name := getattr(call.args[0], "value", None), str):
                    self.note_secret(name)
        if self.blind:
            self._note_named_files([module])
        if self._has_processes:
            self._note_named_variables(module.strings)
        # mrun may have loaded one of these for itself, and then no import would be heard.
        tops = {origin.partition(".")[0] for origin in module.imports}
        if tops & _UNAUDITED or any(map(versions, syntax.top_packages(tops))):
            self._has_packages = True
            self.start_kernel()

    def on_values(self, texts: Iterable[str]) -> None:
        """These strings, which the job has computed or was given, may name files."""
        self.files.named_by_values += texts
        if self.blind:
            self._note_named_files(self._sources.modules())

    def start_kernel(self) -> None:
        """The job can now read out of Python's sight."""
        if self.kernel or self.blind or not self._installed:
            return
        # Other threads must wait. With any other lock, one that is importing could deadlock us.
        _imp.acquire_lock()
        try:
            if not self._kernel_tried:  # Starting it imports modules, which may lead here again.
                self._kernel_tried = True
                with self.muted():
                    self._try_kernel()
        finally:
            _imp.release_lock()

    def _try_kernel(self) -> None:
        if self._ref.no_kernel or sys.platform != "linux":
            blind = "--no-kernel was given" if self._ref.no_kernel else "only Linux has a way"
        else:
            try:
                from mr_cli.dependencies.kernel import events

                kernel, blind = events.start(), ""
            except (OSError, ImportError) as error:
                blind = getattr(error, "strerror", None) or str(error)
        if blind:
            self.blind = blind
            return self._note_named_files(self._sources.modules())
        self.kernel = kernel
        for thread in list(self._muted.values()):
            kernel.mute(True, thread)
        kernel.set_active(self.active)

    def hear_kernel(self, skipped_frames: int = 0) -> None:
        """Take its new events. They are put down to all code that is running, in any thread."""
        if not (self.kernel and self.kernel.waiting()):
            return
        recorder = self.recorder
        frames = sys._current_frames() if recorder.hear else {}
        if frames:
            frames[get_ident()] = sys._getframe(skipped_frames + 1)
        stack = [None, *(line for f in frames.values() for line in recorder.stack(hooks.frames(f)))]
        with self.muted(), self.kernel.events(again=bool(recorder.hear)) as events:
            for event in events:
                self.files.take(event, stack)

    def children_run_the_job(self) -> None:
        self._process_starts()
        if self.clock:
            self.clock.count_every_function()

    def news(self, phase: str) -> Observations:
        self.hear_kernel()
        if self.kernel:
            self.kernel.check_listener()
        self.files.settle()
        return self.recorder.news(phase)._replace(exact=bool(self.kernel), blind=bool(self.blind))

    def on_import(self, name: str, spec: ModuleSpec | None, folders: Iterable[str]) -> None:
        """A module is about to be imported for the first time, or was sought in these in vain."""
        if name.partition(".")[0] in sys.stdlib_module_names and name not in _UNAUDITED:
            return
        if spec is None and hooks.caller(*_STANDARD) in self._sources.texts:
            stems = (f"{folder}/{name.rpartition('.')[2]}" for folder in folders)
            for path in filter(
                None, (self.recorder.name(s + e) for s in stems for e in ("", ".py"))
            ):
                self.recorder.add("path", path)
        if "." in name and (spec is None or installed(str(spec.origin))):
            return
        files = [frame.f_code.co_filename for frame in hooks.frames()]
        files = [file for file in files if not file.startswith(hooks.OBSERVING)]
        if not self._installed or _STORAGE in files or hooks.in_storage_thread():
            return
        importers = (f for f in files if f in self._sources.texts or f.startswith(f"{OWN}/"))
        by_job = next(importers, "") in self._sources.texts
        # What mrun itself imports counts too, once the job's packages may be using it.
        if not by_job and not self._has_packages:
            return
        places = [spec.origin, *(spec.submodule_search_locations or ())] if spec else []
        origin = next(filter(None, places), None)
        if name in _UNAUDITED:
            self.start_kernel()
        elif spec and isinstance(spec.loader, ExtensionFileLoader) and not installed(str(origin)):
            self.start_kernel()
            if file := self.recorder.name(origin):
                self.recorder.add("file", file)
        elif "." not in name and (origin is None or installed(f"{origin}/")):
            for kind in ("package", "build"):
                (self.recorder.add if by_job else self.recorder.note)(
                    kind, package_name(name, origin)
                )
            if origin:
                self._has_packages = True
                self.start_kernel()

    def on_variable_set(self, name: str) -> None:
        self._own_variables.add(name)  # What the job reads back later is its own.
        if name in self.recorder.secrets:  # As when it loads a `.env` file.
            self.note_secret(name)

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if self.mute(True) or hooks.in_storage_thread():  # That thread stays muted.
            return
        counts = True
        try:
            counts = self._handle(event, arguments)
        finally:
            self.mute(False)
        # In one of the job's own processes, only the kernel's event reaches the worker.
        if self.kernel and event in _TOLD and (self.is_worker or not counts):
            if not isinstance(path := arguments[0] or ".", int):
                self.kernel.told(os.fsencode(path), opens=_TOLD[event])

    def _handle(self, event: str, arguments: tuple[Any, ...]) -> bool:
        """Returns False if the event is the import system's or mrun's."""
        recorder = self.recorder
        if event == "getenv":
            self._variable(os.fsdecode(arguments[0]))
        elif event == "open":
            return self._open(arguments[0], arguments[2])
        elif event in ("stat", "lstat", "readlink"):
            self._status(arguments[0], event)
        elif event in ("os.listdir", "os.scandir"):
            return self._listing("." if arguments[0] is None else arguments[0], event)
        elif event in _WRITES:
            # A name that is relative to an open folder, as in `rmtree`, is not in the root.
            paths = [
                arguments[at] for at, start in _WRITES[event] if arguments[start] in (None, -1)
            ]
            for name in filter(None, map(recorder.name, paths)):
                if event != "os.mkdir" or not os.path.exists(recorder.path(name)):
                    self.files.wrote(name)
        elif event == "tempfile.mkdtemp":
            recorder.made_temporary(arguments[0])
        elif event == "sqlite3.connect":
            self._database(os.fsdecode(arguments[0]))
        else:
            self.children_run_the_job() if event in _FORKS else self._process_starts()
        return True

    def _name(self, path: Any) -> str | None:
        """Of a path that Python is about to use."""
        if not self.recorder.name(path):  # The usual case, told without a look at the stack.
            return None
        by_job = hooks.caller(*_STANDARD) in self._sources.texts
        return self.files.name(path, by_job and hooks.caller() not in _SHOWS_CODE)

    def _open(self, path: Any, flags: int) -> bool:
        if hooks.caller().startswith(_STORE):
            return False
        if isinstance(path, str) and "/__pycache__/" in path and not flags & os.O_CREAT:
            folder, _, cached = path.rpartition("/__pycache__/")  # Of a module loaded by its path.
            path = f"{folder}/{cached.partition('.')[0]}.py"
        if name := self._name(path):
            if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
                self.files.wrote(name)
            else:
                self.files.read(name, writable=bool(flags & os.O_RDWR))
                if flags & os.O_RDWR:
                    self.files.may_write(name)
        return True

    def _status(self, path: Any, event: str) -> None:
        if not (name := self._name(path)):
            return
        full = self.recorder.path(name)
        if event == "readlink" or (event == "lstat" and os.path.islink(full)):
            self.recorder.add("link", name)
        elif full not in self._sources.texts:
            self.files.status(name)
            if self.reads_times and os.path.isfile(full):
                self.recorder.add("time", name)

    def _listing(self, path: Any, event: str) -> bool:
        caller = hooks.caller()
        # Finding modules and their metadata lists every folder on `sys.path`.
        if "importlib" in caller or "/pkg_resources/" in caller:
            return False
        with suppress(OSError):
            if name := self._name(hooks.path_of(path) if isinstance(path, int) else path):
                self.recorder.add("listing", name)
                # The entries of `scandir` have a `stat` of their own, which cannot be wrapped.
                asks = caller in self._sources.texts and event == "os.scandir"
                if asks and any("stat" in module.attributes for module in self._sources.modules()):
                    for entry in os.listdir(folder := self.recorder.path(name)):
                        self._status(f"{folder}/{entry}", "stat")
        return True

    def _database(self, address: str) -> None:
        self.start_kernel()
        if self.blind and address not in ("", ":memory:"):
            from urllib.parse import unquote, urlsplit

            path = unquote(urlsplit(address).path) if address.startswith("file:") else address
            for name in filter(None, map(self.recorder.name, (path, path + SQLITE_LOG))):
                self.files.read(name)
                self.files.may_write(name)

    def _variable(self, name: str) -> None:
        """Libraries read PATH and TERM, which differ under cron: count what the job asks for."""
        recorder = self.recorder
        if ("environment", name) in recorder.seen and not recorder.hear:
            return recorder.note("environment", name)
        if name in PASSING_VARIABLES:
            return
        asked = hooks.caller(*_READS_FOR_ITS_CALLER) in self._sources.texts
        if name in self._own_variables:
            recorder.tell("environment", name, recorder.now("environment", name))
        elif name == ALL_VARIABLES:
            if asked:
                recorder.add("environment", name, self._names_at_start)
        elif asked or any(name in module.strings for module in self._sources.modules()):
            recorder.add("environment", name)
            if name not in recorder.secrets and (value := os.environ.get(name)):
                self.on_values([value] if value not in self.files.named_by_values else [])

    def _process_starts(self) -> None:
        self.start_kernel()
        if self.recorder.hear or not self._has_processes:
            self._has_processes = True
            self._note_named_variables(t for m in self._sources.modules() for t in m.strings)

    def _read_script(self, name: str) -> None:
        """The job has read a file for the first time. A script reads things in its turn."""
        path = self.recorder.path(name)
        if name.endswith(".sql"):
            self.start_clock().count_sql(path, beginning(path))
        elif name.endswith(".sh"):
            self._note_named_variables([beginning(path)])

    def _note_named_variables(self, texts: Iterable[str]) -> None:
        from mr_cli.dependencies import named

        for name in named.variables(texts) - self._own_variables:
            self.recorder.add("environment", name)

    def _note_named_files(self, modules: Iterable[syntax.Module]) -> None:
        from mr_cli.dependencies import named

        texts = named.strings(one for module in modules for one in module.statements)
        for kind, name in self.named_files([*texts, *self.files.named_by_values]):
            new = (kind, name) not in self.recorder.seen
            self.recorder.note(kind, name)
            if new:
                self._read_script(name)

    def named_files(self, texts: Iterable[str]) -> Iterator[tuple[str, str]]:
        from mr_cli.dependencies import named

        ref = self._ref
        for kind, path in named.files(texts, [ref.root, os.path.dirname(ref.path)]):
            among_inputs = kind == "glob" and path.startswith(f"{ref.input}/")
            if not among_inputs and path not in self._sources.texts:
                if name := self.recorder.name(path):
                    yield kind, name

    def _forked(self) -> None:
        self.is_worker = False
