"""The coordinator's account of the map phase: what is left of each batch, and what to do next."""

import time
from collections import Counter, deque

from mr_cli.engine.reuse import Reuse
from mr_cli.protocol.batches import Planned
from mr_cli.protocol.shape import Shape
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit
from mr_cli.store.records import Batch

_CALLS_AT_RISK = 90  # In all workers together: about the most slow calls that a kill loses.
_TASKS_PER_SECOND = 800  # More would keep the coordinator busy.
_SHARE_AT_RISK = 1 / 1000  # A long run may also risk this share of its time, to spare tasks.


class MapQueue:
    """A batch goes out whole. If it proves slow, it comes back leaf by leaf, and is then merged."""

    def __init__(self, reuse: Reuse) -> None:
        self.done: dict[bytes, Batch] = {}
        self.units: deque[MapUnit] = deque()
        self._reuse = reuse
        self._began = time.monotonic()
        self._sizes: dict[bytes, int] = {}
        self._bases: dict[bytes, list[Batch]] = {}
        self._left: Counter[bytes] = Counter()
        self._all_keys = b""
        self.size = self._done_size = self._done_weight = 0

    def add(self, planned: list[Planned]) -> list[Planned]:
        """Take those batches that it does not have yet. Return the ones that must be mapped."""
        planned, reuse = [p for p in planned if p.listing not in self._sizes], self._reuse
        self._sizes.update((batch.listing, batch.size) for batch in planned)
        self.size += sum(batch.size for batch in planned)
        for batch in (whole := reuse.whole_batches(planned)).values():
            self._note_done(batch)
        # The largest first, so that no core is left with a long one at the end.
        missing = sorted((p for p in planned if p.listing not in whole), key=lambda p: -p.size)
        if missing:
            self._bases |= reuse.bases(missing, {batch.id for batch in whole.values()})
            self._all_keys = reuse.all_keys(missing)
        for p in missing:
            self._left[p.listing] = p.length
            bases = list(self._bases[p.listing])
            self.units.append(MapUnit(p.listing, p.splits, range(p.length), bases, True))
        return missing

    def weight(self) -> int:
        """The memory that the nodes of all its batches will take, judged by those that are done."""
        return self._done_weight * self.size // max(self._done_size, 1)

    def step(self, shape: Shape, run: bytes, seconds: float) -> MapStep:
        reuse, sizes = self._reuse, (shape.node_values, shape.cheap_ratio)
        return MapStep(reuse.generation, run, self._all_keys, reuse.retry_skipped, *sizes, seconds)

    def paced(self, step: MapStep, slots: int) -> MapStep:
        least = slots / _TASKS_PER_SECOND + (time.monotonic() - self._began) * _SHARE_AT_RISK
        calls = max(_CALLS_AT_RISK // slots, 1)
        return step._replace(calls=calls, least_seconds=least, has_others=slots > 1)

    def note_progress(self, unit: MapUnit, mapped: Mapped) -> None:
        """Of a task that goes on. If its worker dies, the next one finds this among the bases."""
        if mapped.batch:
            unit.bases.append(mapped.batch)
            self._bases[unit.listing].append(mapped.batch)

    def follow_up(self, unit: MapUnit, mapped: Mapped) -> list[MapUnit]:
        """The units that an outcome calls for."""
        listing = unit.listing
        if mapped.batch and mapped.batch.content:
            self._note_done(mapped.batch)
            return []
        self._bases[listing] += filter(None, [mapped.batch])
        units = [MapUnit(listing, unit.splits, [], [], False, records=r) for r in mapped.records]
        if mapped.rest:
            units.append(MapUnit(listing, unit.splits, mapped.rest, list(unit.bases), False))
        self._left[listing] += sum(map(_items, units)) - _items(unit)
        if self._left[listing]:
            return units
        return [MapUnit(listing, unit.splits, [], list(self._bases[listing]), True)]

    def _note_done(self, batch: Batch) -> None:
        self.done[batch.listing] = batch
        self._done_size += self._sizes[batch.listing]
        self._done_weight += sum(node.weight for node in batch.merged.nodes)


def divided(unit: MapUnit, parts: int) -> list[MapUnit]:
    """For idle workers. Each part takes every nth item, since slow ones tend to be neighbours."""
    parts = min(parts, _items(unit))
    if parts < 2:
        return [unit]
    if records := unit.records:
        shares = (records._replace(indexes=records.indexes[at::parts]) for at in range(parts))
        return [unit._replace(records=share) for share in shares]
    if unit.whole and unit.bases:  # Which of its splits are stale is not known yet.
        return [unit._replace(share=True)]
    return [unit._replace(positions=unit.positions[at::parts], whole=False) for at in range(parts)]


def _items(unit: MapUnit) -> int:
    return len(unit.records.indexes if unit.records else unit.positions)
