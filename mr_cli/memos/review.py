"""Holding all of a memo's stored answers against today's code: counting, accepting and removing."""

import ast
import os
from collections import Counter
from collections.abc import Collection
from contextlib import suppress

from mr_cli.base.errors import UsageError
from mr_cli.base.text import counted, listed
from mr_cli.dependencies.compare import describe
from mr_cli.dependencies.look import UNMATCHED, Key
from mr_cli.dependencies.syntax import FUNCTIONS
from mr_cli.memos.bases import Checker, Today
from mr_cli.memos.definitions import KIND
from mr_cli.memos.records import Answers, Basis, BasisUse, Definition
from mr_cli.memos.references import Name
from mr_cli.protocol.job import MemoState
from mr_cli.store.records import Seen


class Review:
    """Requires the session's lock."""

    def __init__(self, today: Today, answers: Answers, memo: str, version: bytes) -> None:
        self._today, self._answers, self._memo, self._version = today, answers, memo, version
        self._checker = Checker(today, answers, memo)

    def check(self, definition: Definition | None) -> None:
        """Before the first call. Raises if paid answers would be stale, or be paid for again."""
        uses = self._uses(shared_only=True)
        mine = [use for use in uses if use.basis.version == self._version]
        if self._version and not mine and (old := self.earlier_name(definition)):
            raise UsageError(
                f"the memo {self._memo} seems to be {old} under a new name, which has"
                f" {counted(self.number(old), 'answer')}. Run once with --keep-answers to carry"
                " them over, or raise its version to ask again."
            )
        if self._version and any(self._checker.changes(use.basis.id) for use in mine):
            raise self.refusal()
        holds = {use.basis.id: self._holds(use.basis) for use in uses}
        if marks := {u.basis.id: not u.current for u in uses if holds[u.basis.id] != u.current}:
            self._answers.mark(self._memo, marks)

    def refusal(self) -> UsageError:
        state = self.state({self._version})
        return UsageError(
            f"the memo {self._memo} has {counted(state.at_stake, 'answer')} from before"
            f" {listed(state.causes, 6)} changed. Raise its version to ask again, or run once"
            " with --keep-answers if they are still right."
        )

    def state(self, versions: Collection[bytes]) -> MemoState:
        """`versions` are those that the job gives the memo today."""
        totals, causes = Counter[str](), set[Key]()
        outdated = set[bytes]()
        for basis, answers, current in self._uses(shared_only=False):
            if not current or basis.parent in outdated:
                outdated.add(basis.id)
            changes = self._checker.changes(basis.id)
            if basis.version in versions and changes == ():
                totals["standing"] += answers
            elif basis.id in outdated and not (basis.version and basis.version in versions):
                totals["old"] += answers
            else:
                totals["at stake"] += answers
                if basis.version in versions:
                    causes.update(self._checker.own_changes(basis))
                elif answers:
                    causes.add((KIND, "its version"))
        stops = bool(self._version and causes - {(KIND, "its version")})
        return MemoState(
            standing=totals["standing"],
            at_stake=totals["at stake"],
            old=totals["old"],
            causes=describe(sorted(causes)),
            stops=stops,
            unchecked=self._answers.count_version1(self._memo),
        )

    def remove_old(self, versions: Collection[bytes]) -> int:
        """Answers of today's version stay even after a change, since they may yet be accepted."""
        bases = (use.basis for use in self._uses(shared_only=False))
        old = [
            basis.id
            for basis in bases
            if basis.version not in versions
            or (not basis.version and self._checker.changes(basis.id) != ())
        ]
        return self._answers.remove(self._memo, old)

    def accept(self, roots: set[Name], definition: Definition | None) -> None:
        """Make this version's answers rest on today's code."""
        moved = {}
        if not any(use.basis.version == self._version for use in self._uses(shared_only=True)):
            if (old := self.earlier_name(definition)) and definition:
                before = self._answers.definitions().get(old)
                moved = {before.file: definition.file} if before else {}
                self._answers.rename(old, self._memo)
        mine = (u.basis for u in self._uses(shared_only=False) if u.basis.version == self._version)
        outdated = [basis for basis in mine if any(self._checker.own_changes(basis))]
        if outdated:
            self._answers.rewrite(self._memo, [self._as_today(b, roots, moved) for b in outdated])
            self._checker = Checker(self._today, self._answers, self._memo)

    def earlier_name(self, definition: Definition | None) -> str | None:
        """Of a memo of this version that is no longer defined, and had this one's name or code."""
        if not definition or self._answers.count_version1(self._memo):
            return None
        for name, old in self._answers.definitions().items():
            # Format version 1 kept nothing but the name.
            if (
                not old
                and name.endswith(f".{definition.function}")
                and self._answers.count_version1(name)
            ):
                stem = name.removesuffix(f".{definition.function}").replace(".", "/")
                if name != self._memo and not self._defines(f"{stem}.py", definition.function):
                    return name
            if (
                old
                and name != self._memo
                and (old.function == definition.function or old.body == definition.body)
            ):
                versions = {use.basis.version for use in self._answers.bases(name, True)}
                if self._version in (versions or {self._version}) and not self._defines(*old[:2]):
                    return name
        return None

    def _as_today(self, basis: Basis, roots: set[Name], moved: dict[str, str]) -> Basis:
        today, definitions, root = self._today, self._today.definitions, self._today.job.ref.root
        paths = {os.path.join(root, old): os.path.join(root, new) for old, new in moved.items()}
        olds = (definitions.name(key) for key in basis.entries if key[0] == KIND)
        names = {Name(paths.get(path, path), name) for path, name in olds}
        names = {name for name in names if definitions.entry(name).statements}
        keys = [key for key in basis.entries if key[0] != KIND]
        keys += map(definitions.key, definitions.reach(names | (set() if basis.parent else roots)))
        keys += [] if basis.parent else today.depends()
        entries: dict[Key, Seen] = {key: today.seen(key, basis.entries.get(key)) for key in keys}
        return basis._replace(entries={k: seen for k, seen in entries.items() if seen != UNMATCHED})

    def _defines(self, file: str, function: str) -> bool:
        with suppress(OSError), open(os.path.join(self._today.job.ref.root, file), "rb") as source:
            try:
                nodes = ast.walk(ast.parse(source.read()))
            except (SyntaxError, ValueError):
                return True
            last = function.rpartition(".")[2]
            return any(isinstance(node, FUNCTIONS) and node.name == last for node in nodes)
        return False

    def _holds(self, basis: Basis) -> bool:
        return basis.version == self._version and self._checker.changes(basis.id) == ()

    def number(self, memo: str) -> int:
        uses = (
            use for use in self._answers.bases(memo, False) if use.basis.version == self._version
        )
        return sum(use.answers for use in uses) + self._answers.count_version1(memo)

    def _uses(self, shared_only: bool) -> list[BasisUse]:
        uses = self._answers.bases(self._memo, shared_only)
        self._checker.stored |= {use.basis.id: use.basis for use in uses}
        return uses
