"""Noticing what a job's code reads: files, variables, packages and the clock.

Python reports its own reads. Once the job can read out of Python's sight, in a package or in
another process, the kernel reports the rest. Where it cannot, the job's strings stand in.
"""

from __future__ import annotations

import _imp
import os
import sys
from _thread import get_ident
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec
from typing import TYPE_CHECKING, Any

from mr_cli.dependencies import hooks, syntax
from mr_cli.dependencies.files import Files, beginning
from mr_cli.dependencies.imports import Imports
from mr_cli.dependencies.look import Key
from mr_cli.dependencies.python_events import AUDITED, PythonEvents
from mr_cli.dependencies.recorder import Recorder
from mr_cli.dependencies.sources import Sources
from mr_cli.dependencies.threads import native_id
from mr_cli.dependencies.variables import Variables
from mr_cli.protocol.job import JobRef, Observations
from mr_cli.store.records import Seen

if TYPE_CHECKING:
    from mr_cli.dependencies.clock import Clock
    from mr_cli.dependencies.kernel.events import Kernel

_FORKS = {"os.fork", "os.forkpty"}
_PROCESSES = {"subprocess.Popen", "os.system", "os.posix_spawn", "os.exec", *_FORKS}
# The events after which Python makes one system call on the path, and whether that is an open.
_TOLD = {"open": True, "os.listdir": True, "os.scandir": True, "stat": False, "lstat": False}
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
        self.is_worker = True  # Not one of the job's own processes, which only the kernel hears.
        self._ref, self._sources = ref, sources
        self._python = PythonEvents(self.recorder, self.files)
        self._variables, self._imports = Variables(self.recorder), Imports(self.recorder)
        self._installed = self._kernel_tried = self._has_processes = False
        self._muted: dict[int, int] = {}  # For each thread: the kernel's id of it.

    @property
    def reads_times(self) -> bool:
        return self._python.reads_times

    def install(self, announce_on: int | None = None) -> None:
        """Hear all that happens inside `hooked`. Secrets are announced on the descriptor."""
        self._installed = True
        self._variables.start(announce_on)
        hooks.install(frozenset({*AUDITED, *_PROCESSES, "sqlite3.connect"}))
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
            self._muted[thread] = native_id()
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
        if key[0] == "environment":
            return self._variables.depend(key[1], seen)
        self.recorder.depend(key, seen)
        if not self.is_worker and key[0] == "file":  # The worker hears only of an open.
            self.mute(False)
            with suppress(OSError):
                os.close(os.open(self.recorder.path(key[1]), os.O_RDONLY | os.O_NONBLOCK))
            self.mute(True)

    def note_secret(self, name: str) -> None:
        with self.muted():
            self._variables.note_secret(name)

    def start_clock(self) -> Clock:
        if self.clock is None:
            from mr_cli.dependencies.clock import Clock

            self.clock = Clock(self.recorder)
        return self.clock

    def on_module(self, module: syntax.Module) -> None:
        """One of the job's own modules is about to run. Requires `muted`."""
        self._python.reads_times |= not _TIMES.isdisjoint(module.attributes)
        for statement in module.statements:
            for call in statement.calls("mr_cli.secret"):
                # Before a library or a `print` can come by its value in another way.
                if call.args and isinstance(name := getattr(call.args[0], "value", None), str):
                    self.note_secret(name)
        if self.blind:
            self._note_named_files([module])
        if self._has_processes:
            self._variables.note_named(module.strings)
        if self._imports.take_module(module):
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
        if self._installed and self._imports.take(name, spec, folders):
            self.start_kernel()

    def on_variable_set(self, name: str) -> None:
        self._variables.assigned(name)
        if name in self.recorder.secrets:  # As when it loads a `.env` file.
            self.note_secret(name)

    def on_event(self, event: str, arguments: tuple[Any, ...]) -> None:
        if get_ident() in self._muted:
            return
        self.mute(True)
        if hooks.in_storage_thread():  # That thread stays muted.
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
        if event == "getenv":
            value = self._variables.read(os.fsdecode(arguments[0]))
            if value and value not in self.files.named_by_values:
                self.on_values([value])
        elif event == "sqlite3.connect":
            self.start_kernel()
            if self.blind:
                self._python.database(os.fsdecode(arguments[0]))
        elif event in _FORKS:
            self.children_run_the_job()
        elif event in _PROCESSES:
            self._process_starts()
        else:
            return self._python.take(event, arguments)
        return True

    def _process_starts(self) -> None:
        self.start_kernel()
        if self.recorder.hear or not self._has_processes:
            self._has_processes = True
            self._variables.note_named(t for m in self._sources.modules() for t in m.strings)

    def _read_script(self, name: str) -> None:
        """The job has read a file for the first time. A script reads things in its turn."""
        path = self.recorder.path(name)
        if name.endswith(".sql"):
            self.start_clock().count_sql(path, beginning(path))
        elif name.endswith(".sh"):
            self._variables.note_named([beginning(path)])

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
