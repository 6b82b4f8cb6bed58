"""Counting the progress of the map phase in the user's units: inputs, and records."""

from collections import Counter

from mr_cli.engine.report import Count
from mr_cli.protocol.batches import Planned
from mr_cli.protocol.job import MemoUse
from mr_cli.protocol.steps import FileSplits, Mapped, MapUnit


class MapTally:
    """An input counts once all its splits are done. Records count only for slow splits."""

    def __init__(self, missing: list[Planned]) -> None:
        self.splits = sum(batch.length for batch in missing)
        cut = (n for p in missing if isinstance(p.splits, FileSplits) for n, _ in p.splits.cut)
        self._left = Counter(cut)  # The unfinished splits of each input that has several.
        self._inputs = self.splits - self._left.total() + len(self._left)
        self._done_inputs = self._records = self._done_records = 0
        self._slow: dict[tuple[bytes, int], int] = {}  # How many records each has left.

    def advance(self, unit: MapUnit, mapped: Mapped, ended: bool) -> float:
        """Return how many splits this outcome has finished. Unless `ended`, the unit goes on."""
        splits, finished = 0.0, []
        for position, done, total in mapped.progress:
            if (new := (unit.listing, position) not in self._slow) and total > 1:
                self._records += total
            left = total if new else self._slow[unit.listing, position]
            self._slow[unit.listing, position] = left - (done := min(done, left))
            self._done_records += done if total > 1 else 0
            splits += done / total if total else new
            finished += [position] if done == left and (done or new) else []
        rest = set(mapped.rest)
        quick = (at for at in unit.positions if (unit.listing, at) not in self._slow)
        others = [at for at in quick if at not in rest] if ended else []
        self._finished(unit, finished + others)
        return splits + len(others)

    def counts(self, memos: MemoUse) -> list[Count]:
        inputs = Count(min(self._done_inputs, self._inputs), self._inputs, "input")
        counts = [
            inputs,
            *[Count(self._done_records, self._records, "record")] * bool(self._records),
        ]
        if memos:
            hits, calls = map(sum, zip(*memos.values()))
            counts += [Count(calls, None, "call"), Count(hits, None, "hit")]
        return counts

    def _finished(self, unit: MapUnit, positions: list[int]) -> None:
        self._done_inputs += len(positions)
        if isinstance(unit.splits, FileSplits) and unit.splits.cut and positions:
            names, _ = unit.splits.listed()
            for name, _ in (names[at] for at in positions if names[at] in unit.splits.cut):
                self._left[name] -= 1
                self._done_inputs -= self._left[name] != 0
