"""Bringing one batch up to date: reuse the leaves that still hold, map the rest, merge them."""

import time
from collections.abc import Sequence
from heapq import nlargest
from pickle import PicklingError
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.errors import MrunError, PartlyDoneError
from mr_cli.job.loader import Job
from mr_cli.pickles import stable_pickle
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit
from mr_cli.store.blocks import Block
from mr_cli.store.leaves import LeafInfo, decode_leaf, read_index, read_leaves, write_leaves
from mr_cli.store.nodes import NodeReader
from mr_cli.store.records import Batch, SplitName
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.map.mapper import Mapper
from mr_cli.worker.map.merger import Merger
from mr_cli.worker.map.readers import reader_of

# A batch has this long for each byte. Past that the job is a slow one, and what has been mapped
# is handed in, so that other workers can take over and a kill loses little.
_SECONDS_PER_BYTE = 1 / 3e6
_SLOWEST = 3


class _Place(NamedTuple):
    """Where an old leaf lies."""

    base: int
    at: int


def map_batch(step: MapStep, job: Job, writer: SegmentWriter, unit: MapUnit) -> Mapped:
    return _BatchMapper(step, job, writer, unit).run()


class _BatchMapper:
    def __init__(self, step: MapStep, job: Job, writer: SegmentWriter, unit: MapUnit) -> None:
        self._step, self._job, self._writer, self._unit = step, job, writer, unit
        self._reader = reader_of(unit.splits, job, writer.segments)
        self._index: list[LeafInfo] = []
        self._leaves: list[bytes | _Place] = []
        self._old_indexes = [read_index(writer.segments, base) for base in unit.bases]
        self._old_leaves: dict[int, list[bytes]] = {}
        # An old leaf is found by its split's name with either its stamp or its digest.
        self._known: dict[tuple[SplitName, Any], _Place] = {}
        for base, index in enumerate(self._old_indexes):
            for at, (name, stamp, digest, _, _) in enumerate(index):
                self._known[name, stamp] = self._known[name, digest] = _Place(base, at)
        # With nothing to reuse, each leaf is merged while it is still in the cache.
        self._merger = Merger(step, job, writer) if unit.whole and not unit.bases else None

    def run(self) -> Mapped:
        unit, reader = self._unit, self._reader
        stale = [
            at for at in unit.positions if (reader.names[at], reader.stamps[at]) not in self._known
        ]
        if unit.share and len(stale) > 1:
            return Mapped(None, stale, [], 0)
        try:
            rest = self._map(range(len(reader.names)) if unit.whole else stale, stale)
            return self._outcome(self._whole() if unit.whole and not rest else self._part(), rest)
        except MrunError as error:
            raise PartlyDoneError(self._outcome(self._part(), []), error) from error

    def _map(self, positions: Sequence[int], stale: list[int]) -> list[int]:
        """Find or make the leaf of each split. Return the positions that time did not reach."""
        job, reader, known, merger = self._job, self._reader, self._known, self._merger
        reader.prefetch(stale)
        mapper, observer, clock = Mapper(job, reader), job.observer, time.monotonic
        deadline, overdue = clock() + self._step.seconds, False
        with job.calling(mapper.counters):
            for at in positions:
                name, stamp = reader.names[at], reader.stamps[at]
                if known and self._reuse(name, stamp, stamp):
                    continue
                if overdue:
                    return [at, *(later for later in stale if later > at)]
                started = clock()
                observer.active = False
                try:
                    digest, size = reader.load(at)
                    deadline += size * _SECONDS_PER_BYTE
                    if known and self._reuse(name, stamp, digest):
                        continue
                    observer.active = True
                    leaf = mapper.leaf()
                finally:
                    observer.active = False
                    reader.unload()
                try:
                    self._leaves.append(leaf.encode())
                except (PicklingError, TypeError, AttributeError) as error:
                    raise job.failure(error, "map", reader.title()) from None
                now = clock()
                self._index.append(
                    LeafInfo(name, stamp, digest, len(leaf.pairs.keys), now - started)
                )
                overdue = now > deadline
                if merger:
                    merger.add(name, leaf)
        return []

    def _reuse(self, name: SplitName, stamp: Any, mark: Any) -> bool:
        place = self._known.get((name, mark))
        if place:
            self._index.append(LeafInfo(name, stamp, *self._old_indexes[place.base][place.at][2:]))
            self._leaves.append(place)
        return place is not None

    def _outcome(self, batch: Batch | None, rest: list[int]) -> Mapped:
        self._reader.confirm()
        new = [info.name for info, leaf in zip(self._index, self._leaves) if type(leaf) is bytes]
        files = [name for name, part in new if type(part) is int]
        return Mapped(batch, rest, files, len(new) - len(files))

    def _part(self) -> Batch | None:
        """Just the new leaves."""
        new = [(info, leaf) for info, leaf in zip(self._index, self._leaves) if type(leaf) is bytes]
        if not new:
            return None
        pack = write_leaves(self._writer, [info for info, _ in new], [leaf for _, leaf in new])
        return Batch(pack.digest, None, new[0][0].name, new[-1][0].name, pack, (), 0, {}, [], [])

    def _whole(self) -> Batch:
        unit = self._unit
        names, _, digests, _, seconds = zip(*self._index)
        leaves = [
            leaf if isinstance(leaf, bytes) else self._old_leaf(leaf) for leaf in self._leaves
        ]
        content = xxh3_128_digest(stable_pickle(names) + b"".join(digests))
        for base in unit.bases:
            if base.content == content:  # Only stamps have changed.
                pack = write_leaves(self._writer, self._index, leaves)
                return base._replace(id=unit.id, leaves=pack)
        merger = self._merger
        if merger is None:
            self._patch(merger := Merger(self._step, self._job, self._writer), leaves)
            for name, leaf in zip(names, leaves):
                merger.add(name, decode_leaf(leaf))
        return Batch(
            id=unit.id,
            content=content,
            first=names[0],
            last=names[-1],
            nodes=merger.finish(content),
            leaves=write_leaves(self._writer, self._index, leaves),
            records=merger.records,
            counters=merger.counters,
            skips=merger.skips,
            slowest=nlargest(_SLOWEST, zip(seconds, names)),
        )

    def _patch(self, merger: Merger, leaves: list[bytes]) -> None:
        """If few leaves came or went, have the merger call `combine` only for their keys."""
        bases = [at for at, base in enumerate(self._unit.bases) if len(base.nodes) == 1]
        one_node = sum(info.pairs for info in self._index) <= self._step.node_values
        if not (self._job.settings.combines and one_node and bases):
            return
        base = bases[0]
        old = {(info.name, info.digest): at for at, info in enumerate(self._old_indexes[base])}
        came = [leaf for e, leaf in zip(self._index, leaves) if old.pop((e.name, e.digest), -1) < 0]
        if len(came) + len(old) > max(len(leaves) // 2, 2):
            return
        went = [self._old_leaf(_Place(base, at)) for at in old.values()]
        touched = {key for leaf in came + went for key in decode_leaf(leaf).pairs.keys}
        blocks = NodeReader(self._writer.segments).blocks(self._unit.bases[base].nodes[0])
        merger.keep(Block.joined(blocks), but=touched)

    def _old_leaf(self, place: _Place) -> bytes:
        base, at = place
        if base not in self._old_leaves:
            self._old_leaves[base] = read_leaves(self._writer.segments, self._unit.bases[base])
        return self._old_leaves[base][at]
