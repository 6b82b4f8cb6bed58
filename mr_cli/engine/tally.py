"""Counting the progress of the map phase in the user's units: inputs, and records."""

from collections import Counter

from mr_cli.engine.report import Count
from mr_cli.protocol.batches import Planned
from mr_cli.protocol.job import MemoUse
from mr_cli.protocol.steps import FileSplits, Mapped, MapUnit


class MapTally:
    """An input counts once all its splits are done. Records count only for slow splits."""

    def __init__(self) -> None:
        self.splits = 0
        self._left: Counter[str] = (
            Counter()
        )  # The unfinished splits of each input that has several.
        self._inputs = self._done_inputs = self._records = self._done_records = 0
        self._slow: dict[tuple[bytes, int], int] = {}  # How many records each has left.

    def add(self, missing: list[Planned]) -> None:
        splits = sum(batch.length for batch in missing)
        cut = Counter(
            n for p in missing if isinstance(p.splits, FileSplits) for n, _ in p.splits.cut
        )
        self.splits += splits
        self._inputs += splits - cut.total() + sum(name not in self._left for name in cut)
        self._done_inputs -= sum(self._left.get(name) == 0 for name in cut)
        self._left.update(cut)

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
        others = list(unit.positions if ended else ())
        if self._slow or mapped.rest:
            rest = set(mapped.rest)
            others = [
                at for at in others if at not in rest and (unit.listing, at) not in self._slow
            ]
        self._finished(unit, finished + others)
        return splits + len(others)

    def counts(self, memos: MemoUse, expected: int | None) -> list[Count]:
        """`expected` is the number of inputs, while some are still to be added."""
        total = expected or self._inputs
        inputs = Count(min(self._done_inputs, total), total, "input")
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
