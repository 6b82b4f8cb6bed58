"""Bringing one batch up to date: reuse the leaves that still hold, map the rest, merge them."""

import pickle
import time
from collections.abc import Sequence
from heapq import nlargest
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.engine.mapper import Mapper
from mr_cli.engine.merger import Merger
from mr_cli.engine.steps import Mapped, MapStep, Work
from mr_cli.engine.tasks import PartlyDone
from mr_cli.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.keys import Key
from mr_cli.pickles import stable_pickle
from mr_cli.store.groups import NodeReader
from mr_cli.store.leaves import Entry, Leaf, encode_leaf, read_index, read_leaves, write_leaves
from mr_cli.store.records import Batch, SplitName
from mr_cli.store.segments import SegmentWriter

# A batch has this long for each byte. Past that the job is a slow one, and what has been mapped
# is handed in, so that other workers can take over and a kill loses little.
_SECONDS_PER_BYTE = 1 / 3e6
_SLOWEST = 3

_Place = tuple[int, int]  # Of an old leaf: which base, and where in it.


class BatchMapper:
    def __init__(self, step: MapStep, job: Job, writer: SegmentWriter, work: Work) -> None:
        self._step, self._job, self._writer, self._work = step, job, writer, work
        self._reader = work.splits.reader(job, writer.segments)
        self._index: list[Entry] = []
        self._leaves: list[bytes | _Place] = []
        self._old_indexes = [read_index(writer.segments, base) for base in work.bases]
        self._old_leaves: dict[int, list[bytes]] = {}
        # An old leaf is found by its split's name with either its stamp or its digest.
        self._known: dict[tuple[SplitName, Any], _Place] = {}
        for base, index in enumerate(self._old_indexes):
            for at, (name, stamp, digest, _, _) in enumerate(index):
                self._known[name, stamp] = self._known[name, digest] = (base, at)
        # With nothing to reuse, each leaf is merged while it is still in the cache.
        self._merger = Merger(step, job, writer) if work.whole and not work.bases else None

    def run(self) -> Mapped:
        work = self._work
        try:
            rest = self._map(range(len(self._reader.names)) if work.whole else work.stale)
            return self._outcome(self._whole() if work.whole and not rest else self._part(), rest)
        except MrunError as error:
            raise PartlyDone(self._outcome(self._part(), []), error) from error

    def _map(self, positions: Sequence[int]) -> list[int]:
        """Find or make the leaf of each split. Return the positions that time did not reach."""
        job, reader, known, merger = self._job, self._reader, self._known, self._merger
        reader.prefetch(self._work.stale)
        mapper, observer, clock = Mapper(job, reader), job.observer, time.monotonic
        deadline, overdue = clock() + self._step.seconds, False
        with job.calling(mapper.counters):
            for at in positions:
                name, stamp = reader.names[at], reader.stamps[at]
                if known and self._reuse(name, stamp, stamp):
                    continue
                if overdue:
                    return [at, *(later for later in self._work.stale if later > at)]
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
                self._leaves.append(self._encoded(leaf))
                now = clock()
                self._index.append(Entry(name, stamp, digest, len(leaf[0]), now - started))
                overdue = now > deadline
                if merger:
                    merger.add(name, leaf)
        return []

    def _reuse(self, name: SplitName, stamp: Any, mark: Any) -> bool:
        place = self._known.get((name, mark))
        if place:
            self._index.append(Entry(name, stamp, *self._old_indexes[place[0]][place[1]][2:]))
            self._leaves.append(place)
        return place is not None

    def _encoded(self, leaf: Leaf) -> bytes:
        try:
            return encode_leaf(leaf)
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise self._job.failure(error, "map", self._reader.title()) from None

    def _outcome(self, batch: Batch | None, rest: list[int]) -> Mapped:
        self._reader.confirm()
        new = [entry.name for entry, leaf in zip(self._index, self._leaves) if type(leaf) is bytes]
        files = [name for name, part in new if type(part) is int]
        return Mapped(batch, rest, files, len(new) - len(files))

    def _part(self) -> Batch | None:
        """Just the new leaves."""
        new = [
            (entry, leaf) for entry, leaf in zip(self._index, self._leaves) if type(leaf) is bytes
        ]
        if not new:
            return None
        pack = write_leaves(self._writer, [entry for entry, _ in new], [leaf for _, leaf in new])
        return Batch(pack.digest, None, new[0][0].name, new[-1][0].name, pack, (), 0, {}, [], [])

    def _whole(self) -> Batch:
        work = self._work
        names, _, digests, _, seconds = zip(*self._index)
        leaves = [
            leaf if isinstance(leaf, bytes) else self._old_leaf(leaf) for leaf in self._leaves
        ]
        content = xxh3_128_digest(stable_pickle(names) + b"".join(digests))
        for base in work.bases:
            if base.content == content:  # Only stamps have changed.
                pack = write_leaves(self._writer, self._index, leaves)
                return base._replace(id=work.id, leaves=pack)
        merger = self._merger
        if merger is None:
            merger = self._patcher(leaves) or Merger(self._step, self._job, self._writer)
            for name, leaf in zip(names, leaves):
                merger.add(name, pickle.loads(leaf))
        return Batch(
            id=work.id,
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

    def _patcher(self, leaves: list[bytes]) -> Merger | None:
        """A merger that calls `combine` only for the keys of the leaves that came or went."""
        bases = [at for at, base in enumerate(self._work.bases) if len(base.nodes) == 1]
        one_node = sum(entry.pairs for entry in self._index) <= self._step.node_values
        if not (self._job.settings.combines and one_node and bases):
            return None
        base = bases[0]
        old = {(entry.name, entry.digest): at for at, entry in enumerate(self._old_indexes[base])}
        came = [leaf for e, leaf in zip(self._index, leaves) if old.pop((e.name, e.digest), -1) < 0]
        if len(came) + len(old) > max(len(leaves) // 2, 2):
            return None
        went = [self._old_leaf((base, at)) for at in old.values()]
        touched = {key for leaf in came + went for key in pickle.loads(leaf)[0]}
        kept: dict[Key, Any] = {}
        for block in NodeReader(self._writer.segments).blocks(self._work.bases[base].nodes[0]):
            kept.update(zip(*block))
        for key in touched:
            kept.pop(key, None)
        return Merger(self._step, self._job, self._writer, touched, kept)

    def _old_leaf(self, place: _Place) -> bytes:
        base, at = place
        if base not in self._old_leaves:
            self._old_leaves[base] = read_leaves(self._writer.segments, self._work.bases[base])
        return self._old_leaves[base][at]
