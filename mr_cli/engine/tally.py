"""Counting the progress of the map phase in the user's units: inputs, and records."""

from collections import Counter

from mr_cli.engine.plan import Planned
from mr_cli.engine.report import Count
from mr_cli.protocol.steps import FileSplits, Mapped, MapUnit


class MapTally:
    """An input counts once all its splits are done. Records count only for slow splits."""

    def __init__(self, missing: list[Planned]) -> None:
        self.splits = sum(batch.length for batch in missing)
        cut = (n for p in missing if isinstance(p.splits, FileSplits) for n, _ in p.splits.cut)
        self._left = Counter(cut)  # The unfinished splits of each input that has several.
        self._inputs = self.splits - self._left.total() + len(self._left)
        self._done_inputs = self._records = self._done_records = 0
        self._slow: dict[tuple[bytes, int], list[int]] = {}  # The records left, and in all.

    def advance(self, unit: MapUnit, mapped: Mapped) -> float:
        """Return how many splits this outcome has finished."""
        if unit.records:
            done = len(unit.records.indexes) - sum(len(r.indexes) for r in mapped.records)
            slow = self._slow[unit.listing, unit.records.position]
            slow[0] -= done
            self._done_records += done
            self._finished(unit, [] if slow[0] else [unit.records.position])
            return done / slow[1]
        for records in mapped.records:
            self._slow[unit.listing, records.position] = [len(records.indexes)] * 2
            self._records += records.total
            self._done_records += records.total - len(records.indexes)
        unfinished = {*mapped.rest, *(records.position for records in mapped.records)}
        self._finished(unit, finished := [at for at in unit.positions if at not in unfinished])
        return len(finished)

    def counts(self) -> list[Count]:
        inputs = Count(min(self._done_inputs, self._inputs), self._inputs, "input")
        return [inputs, *[Count(self._done_records, self._records, "record")] * bool(self._records)]

    def _finished(self, unit: MapUnit, positions: list[int]) -> None:
        self._done_inputs += len(positions)
        if isinstance(unit.splits, FileSplits) and unit.splits.cut and positions:
            names, _ = unit.splits.listed()
            for name, _ in (names[at] for at in positions if names[at] in unit.splits.cut):
                self._left[name] -= 1
                self._done_inputs -= self._left[name] != 0
