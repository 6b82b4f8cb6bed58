"""Telling which of the job's reads an answer rests on, by the code that was on the stack.

A read counts for the call that it happens in. If that code can remember, as a cached function or a
library can, it also counts for every later answer that rests on the same code.
"""

import ast
import os
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from mr_cli.dependencies.calls import MemoCall, in_flight, memo_calls
from mr_cli.dependencies.look import MISSING, PATH_KINDS, Key
from mr_cli.dependencies.recorder import WRITE, Read, Recorder
from mr_cli.dependencies.syntax import DEFINITIONS, Statement, top_packages
from mr_cli.memos.definitions import Definitions
from mr_cli.memos.references import Name
from mr_cli.store.records import Dependencies, Seen


class Lasting(NamedTuple):
    """A read that may have been remembered."""

    key: Key
    seen: Seen
    keepers: frozenset[Statement]  # The code that may remember it.
    # The names in the statement that had a library make the read. The library may remember it for
    # any other code that uses the same object or package.
    through: frozenset[Name]


class Reads:
    """All reads of one process. Requires the session's lock."""

    def __init__(self, recorder: Recorder) -> None:
        self.lasting: list[Lasting] = []
        self.own: set[str] = set()  # The paths that the job makes itself, which do not count.
        self.written_in: dict[str, bool] = {}  # For each folder: whether one of those is in it.
        self.direct: set[Key] = set()  # What the job's code has read itself, not by a library.
        self._recorder = recorder
        self._known: set[tuple[Key, frozenset[Statement]]] = set()
        self._by_word: defaultdict[str, Dependencies] = defaultdict(dict)  # By how they are named.

    def hear(self, read: Read, definitions: Definitions) -> None:
        kind, name = read.key
        calls = list(in_flight) if read.native else memo_calls()
        if kind == WRITE:
            return self._hear_write(read, definitions)
        if not read.native and read.stack[:1] != [None]:
            self.direct.add(read.key)
        if kind in PATH_KINDS and kind != "program":
            naming = [call for call in calls if self.is_named(name, call)]
            for call in naming:
                call.named.setdefault(read.key, read.seen)
            if naming or self._recorder.path(name) in self._recorder.inputs:
                self._index(read)
                calls, read = [] if naming or read.native else calls, read._replace(stack=[])
        for call in calls:
            call.read.setdefault(read.key, read.seen)
        # A coroutine that waits for a process is on no stack.
        waiting = (line for call in calls if read.native for line in list(call.ran))
        keepers, through = self._keepers([*read.stack, *waiting], kind, definitions)
        if (keepers or through) and (read.key, keepers) not in self._known:
            self._known.add((read.key, keepers))
            self.lasting.append(Lasting(read.key, read.seen, keepers, through))
            self._index(read)

    def named_earlier(self, call: MemoCall) -> Dependencies:
        """The files that a call's arguments name. A cache may have kept it from opening them."""
        found = (self._by_word.get(os.path.basename(word), {}) for word in call.words)
        return {k: seen for some in found for k, seen in some.items() if self.is_named(k[1], call)}

    def _keepers(
        self, stack: Iterable[tuple[str, int] | None], kind: str, definitions: Definitions
    ) -> tuple[frozenset[Statement], frozenset[Name]]:
        keepers, through, innermost = set(), set[Name](), True
        library = kind not in PATH_KINDS  # Python imports a package once, for all who use it.
        for line in stack:
            library = library or line is None
            for statement in definitions.statements_at(line) if line else ():
                if library or definitions.remembers(statement):
                    keepers.add(statement)
                if library and innermost and kind in PATH_KINDS:
                    through |= definitions.references.of(statement)
                    through |= {Name("", top) for top in top_packages(statement.imports)}
            innermost = innermost and line is None
        return frozenset(keepers), frozenset(through)

    def _hear_write(self, read: Read, definitions: Definitions) -> None:
        """A file that a loader fetches once, such as a model, counts. A scratch file does not."""
        statements = (s for line in read.stack if line for s in definitions.statements_at(line))
        if read.seen != MISSING or not any(_runs_once(one, definitions) for one in statements):
            self.own.add(read.key[1])
        folder = os.path.dirname(read.key[1]) or "."
        self.written_in[folder] = self.written_in.get(folder, False) or read.key[1] in self.own

    def _index(self, read: Read) -> None:
        if read.key[0] == "file":
            last = os.path.basename(read.key[1])
            for word in {last, os.path.splitext(last)[0]}:
                self._by_word[word][read.key] = read.seen

    def is_named(self, name: str, call: MemoCall) -> bool:
        """By a string that is its end, with or without its extension, or by a `Path`."""
        path = self._recorder.path(name)
        ends = path, os.path.splitext(path)[0]
        return f"{path}/".startswith(call.folders) or any(
            end.endswith(f"/{word}") or end == word for word in call.words for end in ends
        )


def _runs_once(statement: Statement, definitions: Definitions) -> bool:
    if not isinstance(node := statement.node, DEFINITIONS):
        return True
    value = definitions.entry(Name(statement.module.path, node.name)).value
    return bool(value and value.met.caches) or any(
        isinstance(n, ast.Global) for n in statement.nodes
    )
