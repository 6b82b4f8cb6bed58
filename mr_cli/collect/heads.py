"""Finds the copies that may agree with a file, without comparing the file with each of them."""

from bisect import bisect_right
from collections.abc import Iterable, Iterator

from mr_cli.collect.copies import Copy


class Heads:
    """Some copies, by their first bytes."""

    def __init__(self, copies: Iterable[Copy]) -> None:
        self._copies: dict[bytes, list[Copy]] = {}
        for copy in copies:
            with copy.open() as content:
                self._copies.setdefault(content.head(), []).append(copy)
        self._sorted = sorted(self._copies)
        self._lengths = sorted({len(head) for head in self._copies})

    def __bool__(self) -> bool:
        return bool(self._copies)

    def like(self, head: bytes) -> Iterator[Copy]:
        """The copies whose heads begin this one, and then those whose heads it begins."""
        for length in self._lengths[: bisect_right(self._lengths, len(head))]:
            yield from self._copies.get(head[:length], ())
        for at in range(bisect_right(self._sorted, head), len(self._sorted)):
            if not self._sorted[at].startswith(head):
                return
            yield from self._copies[self._sorted[at]]
