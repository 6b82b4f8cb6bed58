"""The coordinator's account of the map phase: what is left of each batch, and what to do next."""

import os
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

    def __init__(self, planned: list[Planned], reuse: Reuse) -> None:
        self.done = reuse.whole_batches(planned)
        # The largest first, so that no core is left with a long one at the end.
        self.missing = sorted(
            (p for p in planned if p.listing not in self.done), key=lambda p: -p.size
        )
        self._reuse = reuse
        self._began = time.monotonic()
        self._sizes = {batch.listing: batch.size for batch in planned}
        self._total_size = sum(self._sizes.values())
        self._done_size = sum(map(self._sizes.__getitem__, self.done))
        self._done_weight = sum(map(_weight_of, self.done.values()))

    def weight(self) -> int:
        """The memory that all nodes will take, judged by those that are done."""
        return self._done_weight * self._total_size // max(self._done_size, 1)

    def begin(self) -> deque[MapUnit]:
        used = {batch.id for batch in self.done.values()}
        self._bases = bases = self._reuse.bases(self.missing, used)
        self._left = Counter({p.listing: p.length for p in self.missing})
        return deque(
            MapUnit(p.listing, p.splits, range(p.length), list(bases[p.listing]), True)
            for p in self.missing
        )

    def step(self, shape: Shape, seconds: float) -> MapStep:
        reuse, run = self._reuse, os.urandom(8)
        keys = reuse.all_keys(self.missing)
        sizes = shape.node_values, shape.cheap_seconds
        return MapStep(reuse.generation, run, keys, reuse.retry_skipped, *sizes, seconds)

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
            self.done[listing] = mapped.batch
            self._done_size += self._sizes[listing]
            self._done_weight += _weight_of(mapped.batch)
            return []
        self._bases[listing] += filter(None, [mapped.batch])
        units = [MapUnit(listing, unit.splits, [], [], False, records=r) for r in mapped.records]
        if mapped.rest:
            units.append(MapUnit(listing, unit.splits, mapped.rest, list(unit.bases), False))
        self._left[listing] += sum(map(_items, units)) - _items(unit)
        if self._left[listing]:
            return units
        return [MapUnit(listing, unit.splits, [], list(self._bases[listing]), True)]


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


def _weight_of(batch: Batch) -> int:
    return sum(node.weight for node in batch.merged.nodes)


def _items(unit: MapUnit) -> int:
    return len(unit.records.indexes if unit.records else unit.positions)
