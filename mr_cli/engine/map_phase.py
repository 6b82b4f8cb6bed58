"""The coordinator's account of the map phase: what is left of each batch, and what to do next."""

import os
import pickle
import time
from collections import Counter, deque
from collections.abc import Collection

from mr_cli.engine import plan
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit
from mr_cli.store.records import Batch

_CALLS_AT_RISK = 90  # In all workers together: about the most slow calls that a kill loses.
_TASKS_PER_SECOND = 800  # More would keep the coordinator busy.
_SHARE_AT_RISK = 1 / 1000  # A long run may also risk this share of its time, to spare tasks.


class MapQueue:
    """A batch goes out whole. If it proves slow, it comes back in parts, and is then merged."""

    def __init__(self, planned: list[plan.Planned], kept: list[Batch], retry: bool) -> None:
        """`kept` holds the batches of the job's generation, the most recent last."""
        whole = (batch for batch in kept if batch.content)
        by_listing = {batch.listing: batch for batch in whole}
        self.done = {p.listing: by_listing[p.listing] for p in planned if p.listing in by_listing}
        for listing, batch in list(self.done.items()) if retry else ():
            if any(skip.raised for skip in batch.merged.skips):
                del self.done[listing]
        # The largest first, so that no core is left with a long one at the end.
        self.missing = sorted(
            (p for p in planned if p.listing not in self.done), key=lambda p: -p.size
        )
        self._kept, self._retry = kept, retry
        self._began = time.monotonic()

    def begin(self, passed_over: Collection[bytes]) -> deque[MapUnit]:
        """The batches in `passed_over` serve only by their keys, and not as neighbours by name."""
        used = {batch.id for batch in self.done.values()}
        near = {b.id for b in self._kept if b.id not in passed_over or not b.content} - used
        self._bases = bases = plan.bases_of(self.missing, self._kept, near)
        self._left = Counter({p.listing: p.length for p in self.missing})
        return deque(
            MapUnit(p.listing, p.splits, range(p.length), bases[p.listing], True)
            for p in self.missing
        )

    def step(self, generation: str, node_values: int, depth: int, seconds: float) -> MapStep:
        # Only a worker learns the keys of whole files, so it needs those of all kept leaves.
        kept = [(batch.keys, batch.infos, batch.leaves) for batch in self._kept if batch.keys]
        shelf = (
            pickle.dumps(kept, 5)
            if kept and any(len(p.keys) < p.length for p in self.missing)
            else b""
        )
        return MapStep(generation, os.urandom(8), shelf, self._retry, node_values, depth, seconds)

    def paced(self, step: MapStep, slots: int) -> MapStep:
        least = slots / _TASKS_PER_SECOND + (time.monotonic() - self._began) * _SHARE_AT_RISK
        return step._replace(calls=max(_CALLS_AT_RISK // slots, 1), least_seconds=least)

    def follow_up(self, unit: MapUnit, mapped: Mapped) -> list[MapUnit]:
        """The units that an outcome calls for."""
        listing = unit.listing
        if mapped.batch and mapped.batch.content:
            self.done[listing] = mapped.batch
            return []
        self._bases[listing] = [*self._bases[listing], *filter(None, [mapped.batch])]
        units = [MapUnit(listing, unit.splits, [], [], False, records=r) for r in mapped.records]
        if mapped.rest:
            units.append(MapUnit(listing, unit.splits, mapped.rest, unit.bases, False))
        self._left[listing] += sum(map(_weight, units)) - _weight(unit)
        return (
            units
            if self._left[listing]
            else [MapUnit(listing, unit.splits, [], self._bases[listing], True)]
        )


def divided(unit: MapUnit, parts: int) -> list[MapUnit]:
    """For idle workers. Each part takes every nth item, since slow ones tend to be neighbours."""
    parts = min(parts, _weight(unit))
    if parts < 2:
        return [unit]
    if records := unit.records:
        shares = (records._replace(indexes=records.indexes[at::parts]) for at in range(parts))
        return [unit._replace(records=share) for share in shares]
    if unit.whole and unit.bases:  # Which of its splits are stale is not known yet.
        return [unit._replace(share=True)]
    return [unit._replace(positions=unit.positions[at::parts], whole=False) for at in range(parts)]


def _weight(unit: MapUnit) -> int:
    return len(unit.records.indexes if unit.records else unit.positions)
