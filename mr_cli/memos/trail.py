"""Telling which of the job's reads an answer rests on.

Python's own reads come with a stack. They belong to the call that they happen in, and to every
later call too if they happen in a statement that remembers, such as a cached loader. Reads by
native code and by a library's threads have no stack, so their time and their names must tell.
"""

import os
from typing import NamedTuple

from mr_cli.dependencies.look import defer
from mr_cli.job.context import MemoCall, memo_call
from mr_cli.job.loader import Job
from mr_cli.job.recorder import Read
from mr_cli.memos.fingerprint import NAMED, Fingerprint, Words
from mr_cli.memos.reach import Modules, Statement
from mr_cli.store.records import Dependencies, Seen

_Key = tuple[str, str]
# The observer hears each of these once, however often the job relies on it.
_HEARD_ONCE = {"package", "build", "program", "database", "environment"}
_PER_CALL = {"file", "listing", "path", "link", "time"}
_GUESSED = {"spelt", "matches"}  # From the job's strings, and not from anything that it did.


class _Heard(NamedTuple):
    key: _Key
    seen: Seen
    statements: frozenset[Statement]  # Those on the stack. Without any, nobody is known.
    loading: bool


class Trail:
    """All reads of one process that may outlast a call. Requires the session's lock."""

    def __init__(self, job: Job, modules: Modules) -> None:
        self.heard: list[_Heard] = []
        self.by_python: set[str] = set()  # The files that the job's code has opened itself.
        self.unclaimed: dict[_Key, int] = {}  # When each was last read by nobody known.
        self.clock = 0
        self._job, self._modules = job, modules
        self._known: set[tuple[_Key, frozenset[Statement]]] = set()
        self._opened = 0
        recorder = job.observer.recorder
        for read in recorder.while_loading:
            self.hear(read, loading=True)
        told = {one.key for one in self.heard}
        for key, seen in list(recorder.seen.items()):  # A function imported the first memo.
            if key not in told:
                self.hear(Read(("file", key[1]) if key[0] == "opened" else key, seen, []))

    def hear(self, read: Read, loading: bool = False) -> None:
        key, call = read.key, memo_call.get()
        kind, name = key
        if kind not in _HEARD_ONCE and kind not in _PER_CALL and kind not in _GUESSED:
            return
        places = () if kind in _GUESSED else read.stack
        found = (m.at(line) for path, line in places if (m := self._modules.in_file(path)))
        statements = frozenset(filter(None, found))
        if kind == "file" and statements:
            self.by_python.add(name)
        if call and (statements or kind in _PER_CALL):
            call.read.setdefault(key, read.seen)
            if kind in _PER_CALL and os.path.basename(name) in call.given:
                return
        elif not statements:
            self.clock += 1
            self.unclaimed.pop(key, None)
            self.unclaimed[key] = self.clock
        if kind not in _HEARD_ONCE and statements:
            if not any(statement.remembers for statement in statements):
                return
        if (key, statements) not in self._known and (
            statements or not call or kind not in _PER_CALL
        ):
            self._known.add((key, statements))
            self.heard.append(_Heard(key, read.seen, statements, loading or self._loading))

    @property
    def _loading(self) -> bool:
        return self._job.context.loading

    def catch_up(self, loading: bool = False) -> int:
        """Hear what native code has opened. Returns a time to give to `since`."""
        observer = self._job.observer
        if observer.native:
            self._opened, paths = observer.native.opened_since(self._opened)
            outer = memo_call.set(None)  # Another thread's call may have been the reader.
            for name in filter(None, map(observer.recorder.name, paths)):
                if name not in observer.recorder.written:
                    seen = defer("file", name, self._job.ref.root)
                    self.hear(Read(("file", name), seen, []), loading)
            memo_call.reset(outer)
        return self.clock

    def since(self, time: int) -> list[_Key]:
        keys = []
        for key in reversed(self.unclaimed):
            if self.unclaimed[key] <= time:
                break
            keys.append(key)
        return keys


class Share:
    """One memo's part of the trail."""

    def __init__(self, trail: Trail, fingerprint: Fingerprint, root: str) -> None:
        self._trail, self._fingerprint, self._root = trail, fingerprint, root
        self._lasting: Dependencies = {}
        self._nameless: dict[_Key, Seen] = {}
        self._by_argument: dict[str, Dependencies] = {}  # The files that each word has led to.
        self._position = 0
        self._values = Words([])  # Those of its variables, which may name files.

    def of(self, call: MemoCall, began: int, texts: list[str]) -> Dependencies:
        """What a call that has just ended rests on. `texts` are strings among its arguments."""
        self._trail.catch_up()
        self._take_in()
        own = {key: seen for key, seen in call.read.items() if self._may_be_own(key)}
        arguments = Words(texts)
        for key in self._trail.since(began):
            seen = self._nameless.get(key)
            if seen and key[0] != "environment" and arguments.hint(key[1]) == NAMED:
                own[key] = defer("file", key[1], self._root) if key[0] == "file" else seen
            elif seen and key[0] != "environment" and self._hint(key) is not None:
                (self._lasting if self._fingerprint.caches else own)[key] = seen
        found = (self._held_from_earlier(own, texts) | own | self._lasting).items()
        return {key: seen for key, seen in found if not self._is_of_system(key, arguments)}

    def _held_from_earlier(self, own: Dependencies, texts: list[str]) -> Dependencies:
        """A library may keep a file that it has read, as Jinja does, so only one call opens it.

        So a file counts for every later call whose code or arguments name it in the same way.
        """
        words, hint = set(map(os.path.basename, texts)), self._fingerprint.words.hint
        files = {key: seen for key, seen in own.items() if key[0] == "file"}
        named = {_sort_of(name) for _, name in files if hint(name) == NAMED}
        for key, seen in files.items():
            last = os.path.basename(key[1])
            if given := words & {last, os.path.splitext(last)[0]}:
                self._by_argument.setdefault(min(given), {})[key] = seen
            elif _sort_of(key[1]) in named:  # Also the templates that a named one includes.
                self._lasting.setdefault(key, seen)
        earlier = (self._by_argument[word] for word in words if word in self._by_argument)
        return {key: seen for some in earlier for key, seen in some.items()}

    def _is_of_system(self, key: _Key, arguments: Words) -> bool:
        """Libraries read certificates and the like, which an update of the system changes."""
        kind, name = key
        if kind == "program" or not name.startswith(("/etc/", "/usr/")):
            return False
        return not (self._hint(key) or arguments.hint(name))

    def _take_in(self) -> None:
        fingerprint, heard = self._fingerprint, self._trail.heard[self._position :]
        self._position += len(heard)
        for key, seen, statements, _ in heard:
            mine = [one for one in statements if one in fingerprint.reach.statements]
            if any(key[0] in _HEARD_ONCE or one.remembers for one in mine):
                if self._may_be_own(key):
                    self._lasting.setdefault(key, seen)
            elif key[0] == "environment" and fingerprint.words.hint(key[1]) == NAMED:
                self._lasting.setdefault(key, seen)
        names = (os.fsencode(name) for kind, name in self._lasting if kind == "environment")
        self._values = Words(os.fsdecode(os.environb.get(name, b"")) for name in names)
        for key, seen, statements, loading in heard:
            if not statements and key[0] not in ("package", "build"):
                self._nameless[key] = seen
                hint = self._hint(key)
                earlier = loading and fingerprint.loads and key[0] not in _GUESSED
                held = fingerprint.caches or key[0] in _GUESSED
                if key[0] == "environment":
                    earlier, held = False, hint == NAMED
                if hint is not None and (earlier or (hint and held)):
                    self._lasting.setdefault(key, seen)

    def _may_be_own(self, key: _Key) -> bool:
        """A library may read a variable that only other code spells."""
        return key[0] != "environment" or self._hint(key) is not None

    def _hint(self, key: _Key) -> int | None:
        """How clearly the memo's code names it, or None if it is more likely other code's."""
        name, fingerprint = key[1], self._fingerprint
        hint = max(fingerprint.words.hint(name), self._values.hint(name))
        if hint < NAMED and name in self._trail.by_python:
            return None
        return hint if hint >= fingerprint.other_words.hint(name) else None


def _sort_of(name: str) -> tuple[str, str]:
    """A file's folder and extension."""
    return os.path.dirname(name), os.path.splitext(name)[1]
