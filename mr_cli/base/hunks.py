"""Aligning an old sequence with a new one."""

from collections.abc import Callable, Hashable, Iterator, Sequence
from typing import TypeVar

T = TypeVar("T")


def hunks(
    old: Sequence[T], new: Sequence[T], identity: Callable[[T], Hashable]
) -> Iterator[tuple[list[T], list[T]]]:
    """Each range in which the two differ, as its old items and its new ones.

    Requires that the items which they share come in the same order in both.
    """
    position = {identity(item): at for at, item in enumerate(old)}
    start = 0
    added: list[T] = []
    for item in new:
        at = position.get(identity(item), -1)
        if at < start:
            added.append(item)
            continue
        if added or at > start:
            yield list(old[start:at]), added
        start, added = at + 1, []
    if added or start < len(old):
        yield list(old[start:]), added
