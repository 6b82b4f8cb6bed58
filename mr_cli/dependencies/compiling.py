"""Compiling one of the job's modules, made to tell what no hook can: its clocks and its calls."""

import ast
import os
import re
from contextlib import suppress
from types import CodeType
from typing import Any

from mr_cli.dependencies import hooks
from mr_cli.dependencies.calls import Line, memo_calls
from mr_cli.dependencies.look import content_seen
from mr_cli.dependencies.observer import Observer
from mr_cli.dependencies.recorder import Read
from mr_cli.dependencies.syntax import MEMO, Module

# A module without any of these has no site that reads the clock, and is spared the search.
_CLOCK_ATTRIBUTES = {"now", "utcnow", "today"}
_CLOCK_WORDS = re.compile(r"(?i)now|today|current_|localtime|\(\s*\)").search


class Compiler:
    def __init__(self, observer: Observer) -> None:
        self.early_reads: list[Read] = []  # From before the first memo is defined.
        self.observer, self._sources = observer, observer.recorder.sources
        self.compiled: dict[str, CodeType] = {}  # By file.
        self.loading = True
        self._has_memos: bool | None = None

    def compile(self, path: str, namespace: dict[str, Any]) -> CodeType:
        with self.observer.muted():
            if not self.loading:
                self.note_late(path)
            self.observer.on_module(module := self._sources.module(path))
            if (reads_clock := _may_read_clock(module)) | self.traces():
                module = self._instrumented(path, namespace, reads_clock)
            self.compiled[path] = compile(module.tree, path, "exec", dont_inherit=True)
        return self.compiled[path]

    def note_late(self, path: str) -> None:
        """A module that a function imports is in neither side's fingerprint."""
        recorder, seen = self.observer.recorder, None
        name = os.path.relpath(path, recorder.root)
        with suppress(KeyError, SyntaxError, ValueError):  # It is looked at as it is on disk.
            seen = content_seen(name, self._sources.module(path).digest)
        recorder.note("code", name, seen)
        if any(module.reads_docstrings for module in self._sources.modules()):
            recorder.note("file", name)

    def _instrumented(self, path: str, namespace: dict[str, Any], reads_clock: bool) -> Module:
        module = Module(path, self._sources.texts[path])  # The parsed one is shared.
        from mr_cli.dependencies import probes

        functions = probes.places(module) if self.traces() else []  # While the tree is as written.
        if reads_clock:
            is_job = path == next(iter(self._sources.jobs.values()))
            self.observer.start_clock().instrument(module, namespace, is_job)
        if self.traces():
            probes.insert(module, functions)
            namespace.update({probes.BEGIN: _begin, probes.END: _end})
        ast.fix_missing_locations(module.tree)
        return module

    def traces(self) -> bool:
        """Whether the job's imports lead to a memo. That is decided before its first line runs."""
        if self._has_memos is None:
            self._has_memos = any(m.uses(MEMO) for m in self._sources.importable().values())
            if self._has_memos:
                self.observer.recorder.hear = self.early_reads.append
        return self._has_memos


def _may_read_clock(module: Module) -> bool:
    if any(origin.partition(".")[0] == "time" for origin in module.imports):
        return True
    return bool(module.attributes & _CLOCK_ATTRIBUTES) or any(map(_CLOCK_WORDS, module.strings))


def _begin(line: Line) -> None:
    observer: Any = hooks.receiver
    if observer and observer.kernel and observer.kernel.waiting():
        observer.hear_kernel(skipped_frames=2)  # The function that begins has caused none of them.
    for call in memo_calls():
        call.ran.add(line)


def _end() -> None:
    observer: Any = hooks.receiver
    if observer and observer.kernel and observer.kernel.waiting():
        observer.hear_kernel()
