"""Building the bases that one memo's answers rest on, and telling whether a stored one holds."""

import os
import sys
from collections.abc import Container, Iterator, Mapping

from mr_cli.dependencies import named, packages, syntax
from mr_cli.dependencies.calls import MemoCall
from mr_cli.dependencies.look import (
    ALL_VARIABLES,
    LOOK_HERE,
    PATH_KINDS,
    UNMATCHED,
    Key,
    complete,
    digest,
    is_absent,
    look,
)
from mr_cli.dependencies.places import of_system
from mr_cli.dependencies.syntax import Statement
from mr_cli.job.loader import Job
from mr_cli.memos.definitions import KIND, Definitions
from mr_cli.memos.reads import Reads
from mr_cli.memos.records import Answers, Basis
from mr_cli.memos.references import EVERYTHING, Name
from mr_cli.store.records import Dependencies, Seen

# The first byte of a basis's id tells what it holds. An answer's chain has them in this order.
LASTING = b"L"  # What all later calls in the same process rest on too.
OF_CALL = b"C"  # What one call has read itself.
OF_ARGUMENTS = b"A"  # The files that its arguments name.

_SOFTWARE = ("package", "build", "program")  # An upgrade must not repeat paid calls.
_INSTALLED = ("/usr/", f"{sys.prefix}/", f"{sys.base_prefix}/")
_PER_MACHINE = ("build", "program")  # A cluster's machines may differ in these.
_IMPORTS_BY_NAME = ("importlib.import_module", "builtins.__import__", "sys.modules")


class Today:
    """Each dependency as this process finds it. Requires the session's lock."""

    def __init__(self, job: Job, importing: bool) -> None:
        self.job, self.definitions, self.importing = job, Definitions(job), importing
        self._looks: Dependencies = {}
        # Variables count as loading left them. A spared call does not set what a real one does.
        self._variables = dict(os.environb)
        self._variable_names = look("environment", ALL_VARIABLES, job.ref.root)

    def seen(self, key: Key, before: Seen | None = None) -> Seen:
        kind, name = key
        if kind == KIND:
            return Seen(None, self.definitions.entry(self.definitions.name(key)).digest)
        if kind in ("parameter", "results"):
            return self.job.given(key) or UNMATCHED
        if key == ("environment", ALL_VARIABLES):
            return self._variable_names
        if kind == "environment":
            return Seen(None, digest(self._variables.get(os.fsencode(name))))
        known = self._looks.get(key)
        if not (known and kind in ("package", "build")):  # A process goes on with those it loaded.
            known = self._looks[key] = look(kind, name, self.job.ref.root, known or before)
        return known

    def counts(self, key: Key, versioned: bool) -> bool:
        ignored = _SOFTWARE if versioned else _PER_MACHINE if self.job.ref.mirror else ()
        recorder = self.job.observer.recorder
        secret = key[0] == "environment" and key[1] in recorder.secrets
        return key[0] not in ignored and not secret and not recorder.is_excluded(key)

    def depends(self) -> list[Key]:
        """They count for every answer, so one that does not list them no longer stands."""
        given = getattr(sys.modules.get(next(iter(self.job.sources.jobs))), "DEPENDS", None) or ()
        patterns = map(os.fspath, given if isinstance(given, list | tuple) else [given])
        return [("glob", pattern) for pattern in patterns if not pattern.startswith("!")]


class Checker:
    """Tells what has changed for each stored basis of one memo. Requires the session's lock."""

    def __init__(
        self, today: Today, answers: Answers, memo: str, made: Mapping[bytes, Basis] | None = None
    ) -> None:
        """`made` has the bases that this process builds, which may not be stored yet."""
        self.stored: dict[bytes, Basis | None] = {}
        self.used: set[bytes] = set()  # They hold, and the job depends on all that they list.
        self.saved: set[bytes] = set()  # This process has stored them.
        self._today, self._answers, self._memo = today, answers, memo
        self._made = {} if made is None else made
        self._changes: dict[bytes, tuple[Key, ...]] = {b"": ()}

    def chain(self, id: bytes, known: Container[bytes] = ()) -> Iterator[Basis]:
        """The basis and those above it, up to a `known` one or one that damage has taken."""
        while id and id not in known:
            if id not in self._made and not self.stored.get(id):
                self.stored[id] = self._answers.basis(self._memo, id)
            if not (basis := self._made.get(id) or self.stored[id]):
                return
            yield basis
            id = basis.parent

    def changes(self, id: bytes) -> tuple[Key, ...] | None:
        """Nothing, if it holds. None if a part of it is lost."""
        for basis in reversed(list(self.chain(id, self._changes))):
            if (above := self._changes.get(basis.parent)) is None:
                break
            self._changes[basis.id] = above or tuple(self.own_changes(basis))
        return self._changes.get(id)

    def own_changes(self, basis: Basis) -> Iterator[Key]:
        today, entries = self._today, basis.entries
        for key, seen in entries.items():
            if (
                today.counts(key, bool(basis.version))
                and today.seen(key, seen).digest != seen.digest
            ):
                yield key
        if not basis.parent:
            yield from (key for key in today.depends() if key not in entries)

    def use(self, id: bytes) -> None:
        """A call that is spared reads nothing, so the job must be told what the answer rests on."""
        today, job = self._today, self._today.job
        for basis in list(self.chain(id, self.used)):
            self.used.add(basis.id)
            for key, seen in basis.entries.items():
                if key[0] == KIND:
                    if today.definitions.is_late(path := today.definitions.name(key).path):
                        job.compiler.note_late(path)
                elif key[0] not in ("parameter", "results") and today.counts(key, False):
                    job.observer.depend(key, today.seen(key, seen))


class Builder:
    """Keeps the chain of bases of one memo in one process. Requires the session's lock."""

    def __init__(self, today: Today, reads: Reads, version: bytes, roots: set[Name]) -> None:
        self.made: dict[bytes, Basis] = {}
        self.absorbed: set[bytes] = set()
        self._today, self._definitions, self._reads = today, today.definitions, reads
        self._version, self._roots = version, roots
        self._names: set[Name] = set()
        self._statements: set[Statement] = set()
        self._libraries: set[Name] = set()  # Packages, and the opaque objects among the names.
        self._imports_by_name = False
        self._position = 0  # Among the lasting reads.
        self._modules_known = self._own_known = 0
        self._listed: dict[Key, Basis] = {}  # With the lasting basis that has it.
        self._tip = b""
        self._definitions.reach(roots)  # Now, since a call may change values while the job loads.

    def basis_of(self, call: MemoCall, names: set[Name]) -> bytes:
        """Of a call that has just ended. `names` are those of its arguments' classes."""
        definitions, reads = self._definitions, self._reads
        ran = [name for line in list(call.ran) for name in definitions.names_at(line)]
        lasting = self._code([*self._roots, *names, *ran])
        lasting |= self._lasting_reads(afresh=bool(lasting)) | call.shared
        self.absorbed |= call.absorbing
        if not self._tip:
            lasting |= dict.fromkeys(self._today.depends(), LOOK_HERE)
        if made := self._add(LASTING, self._tip, lasting, call):
            self._listed |= dict.fromkeys(made.entries, made)
            self._tip = made.id
        by_name = reads.named_earlier(call) | call.named
        if (observer := self._today.job.observer).blind:
            by_name |= {k: LOOK_HERE for k in observer.named_files(call.words) if k[0] == "file"}
        id = self._tip
        own = {key: seen for key, seen in call.read.items() if key not in by_name}
        for tier, read in ((OF_CALL, own), (OF_ARGUMENTS, by_name)):
            id = made.id if (made := self._add(tier, id, read, call)) else id
        return id

    def without_own_files(self) -> list[Basis]:
        """The lasting bases that list a file which the job has since begun to write, without it."""
        changed = {}
        known, self._own_known = self._own_known, len(self._reads.own)
        for key in list(filter(self._is_own, self._listed)) if known != self._own_known else ():
            basis = self._listed.pop(key)
            del basis.entries[key]
            changed[basis.id] = basis
        return list(changed.values())

    def _code(self, roots: list[Name]) -> Dependencies:
        """The definitions that are new to the chain, and the files that their strings name."""
        definitions, job = self._definitions, self._today.job
        new = definitions.reach(roots, self._names)
        statements = {one for name in new for one in definitions.entry(name).statements}
        self._imports_by_name |= any(one.uses(*_IMPORTS_BY_NAME) for one in statements)
        untraced = not job.compiler.traces()
        if (self._imports_by_name or untraced) and self._modules_known != len(job.sources.loaded):
            self._modules_known = len(job.sources.loaded)
            every = {Name(path, EVERYTHING) for path in job.sources.loaded.values()}
            new |= definitions.reach(every if untraced else definitions.plugins(), self._names)
        self._names |= new
        entries = {name: definitions.entry(name) for name in new}
        statements = {one for entry in entries.values() for one in entry.statements}
        self._statements |= statements
        values = {name: entry.value.met for name, entry in entries.items() if entry.value}
        self._libraries |= {name for name, met in values.items() if met.opaque}
        self._libraries |= {name for name in new if not name.path and syntax.is_package(name.name)}
        found = {definitions.key(name): Seen(None, entry.digest) for name, entry in entries.items()}
        if job.observer.blind and new:
            texts = named.strings(statements) + [t for met in values.values() for t in met.texts]
            found |= dict.fromkeys(job.observer.named_files(texts), LOOK_HERE)
        return found

    def _lasting_reads(self, afresh: bool) -> Dependencies:
        """With `afresh` the chain has new code, which earlier reads may belong to."""
        heard, found = self._reads.lasting[0 if afresh else self._position :], {}
        self._position = len(self._reads.lasting)
        for read in heard:
            if (
                not read.keepers
                or read.keepers & self._statements
                or read.through & self._libraries
            ):
                found[read.key] = read.seen
        if not self._version and (afresh or any(read.key[0] == "package" for read in heard)):
            # Other code may have been the first to import what these need.
            loaded = {
                name
                for kind, name in list(self._today.job.observer.recorder.seen)
                if kind == "package"
            }
            users = {name for path, name in self._libraries if not path}
            users |= {name for kind, name in (*found, *self._listed) if kind == "package"}
            for name in packages.needed_by(users, loaded):
                found |= {("package", name): LOOK_HERE, ("build", name): LOOK_HERE}
        return found

    def _add(self, tier: bytes, parent: bytes, read: Dependencies, call: MemoCall) -> Basis | None:
        recorder, entries = self._today.job.observer.recorder, {}
        for key, seen in sorted(read.items(), key=lambda item: item[0]):
            if key in self._listed or not self._today.counts(key, bool(self._version)):
                continue
            # The content of a `Path` is in the key already.
            given = key[0] in PATH_KINDS and f"{recorder.path(key[1])}/".startswith(call.folders)
            if not (given or self._is_own(key) or (self._version and self._is_software(key))):
                entries[key] = self._settled(key, seen)
        # Libraries look for many optional packages, and installing one changes few answers.
        for key in [key for key in entries if key[0] in ("package", "build")]:
            if is_absent(("build", key[1]), self._today.seen(("build", key[1]))):
                del entries[key]
        if not entries:
            return None
        content = digest((parent, self._version, [(key, entries[key].digest) for key in entries]))
        # The others are checked only when their answers are asked for. Values that were taken
        # while the job loaded hold only at that point of a loading.
        shared = tier != OF_ARGUMENTS and not self._today.importing
        basis = Basis(tier + content, parent, self._version, shared, entries)
        return self.made.setdefault(basis.id, basis)

    def _settled(self, key: Key, seen: Seen) -> Seen:
        """With its digest. What a loader has fetched counts as it is now."""
        recorder = self._today.job.observer.recorder
        if key[0] == KIND:
            return seen
        now = self._today.seen(key)
        fetched = ("file", key[1]) in recorder.written
        if fetched or key[0] == "environment":
            return now
        if key[0] == "listing" and key[1] in self._reads.written_in:
            return now
        return now if seen == LOOK_HERE else complete(key, seen, recorder.root, now)

    def _is_software(self, key: Key) -> bool:
        """A file of Python's or of the system's that only libraries have read."""
        kind, path = key[0], f"{key[1]}/"
        if kind not in PATH_KINDS or key in self._reads.direct:
            return False
        # The folders above Python are looked at by whatever resolves its path.
        return of_system(path) or any(
            path.startswith(top) or (kind == "path" and top.startswith(path)) for top in _INSTALLED
        )

    def _is_own(self, key: Key) -> bool:
        kind, name = key
        own = name in self._reads.own or (kind == "listing" and self._reads.written_in.get(name))
        return kind in PATH_KINDS and bool(own)
