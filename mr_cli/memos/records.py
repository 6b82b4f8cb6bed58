"""What is kept for a memo. These are users' data, so a change needs a new format version."""

from typing import NamedTuple, Protocol

from mr_cli.store.records import Counters, Dependencies


class Basis(NamedTuple):
    """Dependencies that answers rest on, in addition to those of its parent.

    An answer refers to a basis and copies none of it, so answers stay small however many
    dependencies they share.
    """

    id: bytes
    parent: bytes  # Empty for the first basis of a chain.
    version: bytes  # The digest of the memo's version, or empty if it has none.
    shared: bool  # Whether later calls rest on it too. If not, it holds one call's own files.
    entries: Dependencies


class Answer(NamedTuple):
    key: bytes  # The digest of the function's identity and its arguments.
    basis: bytes
    counts: Counters  # What the call gave to `count`.
    value: bytes  # Pickled.


class Version1Answer(NamedTuple):
    """An answer as format version 1 kept it, until a call asks for it."""

    key: bytes
    notes: bytes
    value: bytes


class BasisUse(NamedTuple):
    basis: Basis
    answers: int  # How many refer to this very basis.
    current: bool  # Whether it held when a run last used the memo. A new one does.


class Definition(NamedTuple):
    """Where a memo with a version was last seen, so that a renamed one can be recognised."""

    file: str  # Relative to the project's root.
    function: str  # Its qualified name.
    body: bytes  # The digest of its code, without its name.


Found = dict[bytes, list[Answer]]  # By key, the oldest first. Every key asked for is there.


class Answers(Protocol):
    """Where a worker finds and keeps answers. `name` is always a memo's, as `jobs.a.ask` is."""

    remote: bool  # Whether each of these waits for the network.

    def find(self, name: str, keys: list[bytes]) -> Found: ...

    def claim(self, name: str, keys: list[bytes], most: int) -> Found:
        """Claim up to `most` of the keys that nobody holds, and give the answers of just those."""

    def release(
        self, name: str, keys: list[bytes], answers: list[Answer], bases: list[Basis]
    ) -> None:
        """Keep the answers and the bases in one transaction, and then give up the claims."""

    def sync(self) -> None:
        """Make all that was kept durable."""

    def basis(self, name: str, id: bytes) -> Basis | None:
        """None if damage has taken it."""

    def bases(self, name: str, shared_only: bool) -> list[BasisUse]:
        """Parents come before their children. With `shared_only`, answers are not counted."""

    def mark(self, name: str, current: dict[bytes, bool]) -> None:
        """Set `current` for these bases."""

    def rewrite(self, name: str, bases: list[Basis]) -> None:
        """Give these bases new entries under their old ids, durably and in one transaction."""

    def remove(self, name: str, bases: list[bytes]) -> int:
        """Remove these bases and their answers, and free the space. Count the answers."""

    def definitions(self) -> dict[str, Definition | None]:
        """Every memo that has any answer, of either format, with what `define` was last told."""

    def define(self, name: str, definition: Definition) -> None: ...

    def rename(self, old: str, new: str) -> None:
        """Give all of one memo's answers and bases to another. A kill loses none."""

    def count_version1(self, name: str) -> int: ...

    def find_version1(self, name: str, keys: list[bytes]) -> dict[bytes, list[Version1Answer]]: ...

    def remove_version1(self, name: str, keys: list[bytes]) -> None: ...

    def pin_version1(self, name: str, identity: bytes, digest: bytes) -> bytes:
        """The digest that the first caller gave for this identity."""

    def spend(self, tally: str, calls: int) -> int:
        """Add to a run's count of calls, in the file `tally`. Return the count before that."""
