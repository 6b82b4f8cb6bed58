"""The index of a batch's leaves, while it is being made."""

from collections import deque
from collections.abc import Iterable, Sequence
from heapq import nlargest
from typing import Any

from mr_cli.store.leaves import LeafInfo, dropped_key, new_info
from mr_cli.store.records import SplitName

_LEARNT = 5  # How many fields lie between a leaf's stamp and those that have defaults.


class Index:
    """It has a column for each field of `LeafInfo`, so a streak's leaves need no object each."""

    def __init__(self, columns: list[list[Any]]) -> None:
        self.columns = columns
        self.names, _, self.digests, self.keys, _, self.pairs, self.seconds, *rest = columns
        self._raised = rest[1]

    @classmethod
    def of(cls, infos: Iterable[LeafInfo]) -> "Index":
        return cls(list(map(list, zip(*infos))))

    @classmethod
    def blank(cls, names: list[SplitName], stamps: list[Any]) -> "Index":
        """For splits that have no leaves yet."""
        fillers = *[None] * _LEARNT, *LeafInfo._field_defaults.values()
        return cls([names, stamps, *([filler] * len(names) for filler in fillers)])

    def __len__(self) -> int:
        return len(self.names)

    def __getitem__(self, at: int) -> LeafInfo:
        return new_info(tuple([column[at] for column in self.columns]))

    def put(self, at: int, *fields: Any) -> None:
        """The fields begin with the digest. Any that are left out keep their defaults."""
        for column, field in zip(self.columns[2:], fields):
            column[at] = field

    def put_all(self, positions: Sequence[int], *fields: Iterable[Any]) -> None:
        """The same for many leaves, with a column for each field."""
        for column, some in zip(self.columns[2:], fields):
            deque(map(column.__setitem__, positions, some), maxlen=0)

    def has_all(self, start: int = 0, stop: int | None = None) -> bool:
        return all(self.digests[start:stop])

    def dropping(self, positions: Iterable[int]) -> "Index":
        """A copy in which these leaves have the keys of dropped ones."""
        keys = self.keys.copy()
        for at in positions:
            keys[at] = dropped_key(keys[at])
        return Index([keys if column is self.keys else column for column in self.columns])

    def slowest(self, count: int) -> list[tuple[float, SplitName]]:
        places = nlargest(count, range(len(self)), self.seconds.__getitem__)
        return [(self.seconds[at], self.names[at]) for at in places]

    def outcomes(self) -> list[bytes]:
        """The `outcome` of each leaf."""
        return [self[at].outcome() for at in range(len(self))] if any(self._raised) else self.keys
