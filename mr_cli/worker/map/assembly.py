"""Gathering a batch's new and reused leaves, and storing them: merged, or just the new ones."""

import os
from collections.abc import Iterable, Sequence
from itertools import chain, groupby, repeat
from pickle import PicklingError

from xxhash import xxh3_128_digest

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import FileSplits, MapStep, MapUnit
from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key
from mr_cli.store.leaves import (
    DROPPED,
    SHORT_KEY_BYTES,
    Leaf,
    LeafInfo,
    Range,
    StoredLeaf,
    decode_leaf,
    small_leaves,
    together,
    write_index,
    write_leaves,
)
from mr_cli.store.nodes import NodeReader
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Batch, Merged
from mr_cli.store.segments import Pack, SegmentWriter
from mr_cli.worker.map.dropping import keeping_seconds
from mr_cli.worker.map.factory import made_again
from mr_cli.worker.map.index import Index
from mr_cli.worker.map.merger import Merger
from mr_cli.worker.map.pace import SLOW_SECONDS
from mr_cli.worker.map.readers import AllLoaded, Loaded, SplitReader
from mr_cli.worker.map.reuse import KeptLeaf, KeptLeaves
from mr_cli.worker.map.streaks import Streak

_SLOWEST = 3
_HELD_EARLIER = Range(0, 0, [], [])  # A small leaf whose pairs are in the first of its streak.


class Assembly:
    def __init__(
        self,
        step: MapStep,
        job: Job,
        writer: SegmentWriter,
        unit: MapUnit,
        reader: SplitReader,
        kept: KeptLeaves,
    ) -> None:
        self._step, self._job, self._writer, self._unit = step, job, writer, unit
        self._reader, self._kept = reader, kept
        self._index = Index.blank(reader.names, reader.stamps)  # Of the complete leaves.
        self._new: dict[int, StoredLeaf] = {}
        self._reused: dict[int, KeptLeaf] = {}
        self._handed_in: set[int] = set()
        self._cheap: set[int] = set()  # New leaves that the merged batch will drop.
        self._partial: list[tuple[LeafInfo, StoredLeaf]] = []  # Not yet handed in.
        # While new leaves come in order, each is merged while it is still in the processor's cache.
        eager = unit.whole and not unit.bases and not step.width
        self._merger = self._new_merger() if eager else None

    def add(
        self, at: int, loaded: Loaded, leaf: Leaf | Range, seconds: float, slow: bool = False
    ) -> None:
        if self._job.settings.parts:
            from mr_cli.worker.map.row_merger import with_rows

            leaf = with_rows(self._job, decode_leaf(leaf), self._reader.title(at))
        if isinstance(leaf, Range):
            self._index.put(at, *loaded, len(leaf.keys), seconds)
            self._new[at] = leaf
            return
        raised = tuple(skip.offset for skip in leaf.skips or () if skip.raised)
        made_in = self._step.run if leaf.ranges or raised else b""
        slow = slow and bool(leaf.ranges)
        if self._job.settings.parts:  # Its rows are stored as a node, unless it is handed in.
            self._new[at] = leaf
        elif self._is_cheap(at, leaf, seconds):
            self._new[at] = leaf
            self._cheap.add(at)
        else:
            self._new[at] = self._encoded(at, leaf)
        self._index.put(at, *loaded, len(leaf.pairs), seconds, made_in, raised, slow)
        merger, self._merger = self._merger, None  # If `combine` raises, the merger is spoilt.
        if merger and self._index.has_all(merger.added, at):
            self._merge(merger, at)
            merger.add(leaf, self._index.keys[at])
            self._merger = merger

    def add_streak(self, positions: Sequence[int], loaded: AllLoaded, streak: Streak) -> None:
        """Add its small leaves. Those of the first positions are the streak's."""
        small = streak.small
        positions = positions[: small.length]
        self._index.put_all(positions, *loaded, streak.pairs, streak.seconds)
        leaves: Iterable[Range] = chain([small], repeat(_HELD_EARLIER))
        if self._unit.bases:  # Patching a node compares single leaves.
            leaves = small_leaves(small.keys, small.values, streak.pairs)
        self._new.update(zip(positions, leaves))

    def add_partial(self, at: int, loaded: Loaded, leaf: Leaf, seconds: float) -> None:
        name, stamp = self._reader.names[at], self._reader.stamps[at]
        info = LeafInfo(name, stamp, *loaded, 0, seconds, self._step.run, slow=True, complete=False)
        self._partial.append((info, self._encoded(at, leaf)))

    def reuse(self, at: int, loaded: Loaded, kept: KeptLeaf) -> None:
        self._index.put(at, loaded.digest, *kept.info[3:])
        self._reused[at] = kept

    def reuse_all(self, found: dict[int, KeptLeaf]) -> None:
        """Leaves of splits whose names and stamps are as they were."""
        columns = list(zip(*[kept.info for kept in found.values()]))
        self._index.put_all(list(found), *columns[2:])
        self._reused |= found

    def is_small(self, at: int) -> bool:
        return type(self._new.get(at)) is Range

    def is_complete(self) -> bool:
        return self._index.has_all()

    def partial(self) -> Batch | None:
        """The leaves that are new since the last call, not merged."""
        new = [(self._index[at], self._new[at]) for at in self._new.keys() - self._handed_in]
        new, self._partial = sorted(new + self._partial, key=lambda one: one[0].name), []
        self._handed_in.update(self._new)
        if not new:
            return None
        leaves = write_leaves(self._writer, [leaf for _, leaf in new])
        return self._batch(Index.of(info for info, _ in new), leaves)

    def merged(self) -> Batch:
        index = self._index.dropping(self._cheap)
        content = xxh3_128_digest(b"".join(index.outcomes()))
        if twin := self._kept.twin(content):
            leaves, merged = twin.leaves, self._renamed(twin)
        else:
            if not (merger := self._merger):
                merger = self._new_merger()
                self._patch(merger, index)
            self._merge(merger, len(index))
            merged = merger.finish()
            self._new.update(dict.fromkeys(self._cheap, DROPPED))
            leaves = merger.leaves(merged, self._leaves(range(len(index))))
        # A node's place in the tree follows from names, so its id must too.
        named = stable_pickle(self._reader.names) + content
        nodes = (
            n._replace(id=xxh3_128_digest(named, seed=at)) for at, n in enumerate(merged.nodes)
        )
        slowest = index.slowest(_SLOWEST)
        merged = merged._replace(nodes=tuple(nodes), slowest=slowest)
        return self._batch(index, leaves)._replace(content=content, merged=merged)

    def _is_cheap(self, at: int, leaf: Leaf, seconds: float) -> bool:
        """Only native code is ever so quick, and only a table job's calls may be repeated."""
        if not (self._job.settings.tables and self._reader.is_at_hand(at)) or leaf.skips:
            return False
        return bool(leaf.pairs) and seconds < self._step.cheap_ratio * keeping_seconds(leaf)

    def _new_merger(self) -> Merger:
        kind: type[Merger] = Merger
        if self._job.settings.parts:
            from mr_cli.worker.map.row_merger import RowMerger

            kind = RowMerger
        return kind(self._step, self._job, self._writer, self._reader)

    def _encoded(self, at: int, leaf: Leaf) -> bytes:
        try:
            return leaf.encode()
        except (PicklingError, TypeError, AttributeError) as error:
            raise self._job.failure(error, "map", self._reader.title(at)) from None

    def _leaves(self, positions: Iterable[int]) -> list[StoredLeaf]:
        new, reused = self._new, self._reused
        return [new[at] if at in new else reused[at].stored() for at in positions]

    def _merge(self, merger: Merger, stop: int) -> None:
        """Give the merger the leaves that it lacks, up to `stop`."""
        for kind, neighbours in groupby(self._leaves(range(merger.added, stop)), type):
            if kind is Range:
                merger.add(together(leaves := list(neighbours)), count=len(leaves))
                continue
            for leaf in neighbours:
                merger.add(self._decoded(merger.added, leaf), self._index.keys[merger.added])

    def _decoded(self, at: int, leaf: StoredLeaf) -> Leaf:
        if leaf is not DROPPED:
            return decode_leaf(leaf)
        return made_again(self._job, self._reader, at, self._index[at])

    def _batch(self, index: Index, leaves: Pack) -> Batch:
        seconds = sum(index.seconds)
        # A quick job's million results would make the catalog slow to load.
        listed = isinstance(self._unit.splits, FileSplits) or seconds > len(index) * SLOW_SECONDS
        return Batch(
            id=os.urandom(16),
            generation=self._step.generation,
            listing=self._unit.listing,
            first=index.names[0],
            last=index.names[-1],
            infos=write_index(self._writer, index.columns),
            leaves=leaves,
            keys=b"".join([key[:SHORT_KEY_BYTES] for key in index.keys]) if listed else b"",
            seconds=seconds,
        )

    def _renamed(self, twin: Batch) -> Merged:
        reader, merged = self._reader, twin.merged
        index = self._kept.stored(twin.infos, twin.leaves).index
        position = {info.name: at for at, info in enumerate(index)}
        nodes = tuple(n._replace(first=reader.names[position[n.first]]) for n in merged.nodes)
        moved = ((skip, position[skip.split]) for skip in merged.skips)
        skips = [
            skip._replace(split=reader.names[at], title=reader.title(at)) for skip, at in moved
        ]
        return merged._replace(nodes=nodes, skips=skips)

    def _patch(self, merger: Merger, index: Index) -> None:
        """If few leaves came or went, have the merger call `combine` only for their keys."""
        # Folding all of a frame is quicker than picking its keys out.
        patchable = self._job.settings.combines and "combine" not in self._job.expressions
        if not (near := patchable and self._kept.near_node(index)):
            return
        came = zip(near.came, map(self._decoded, near.came, self._leaves(near.came)))
        was, now = near.went, {index.names[at]: leaf.pairs for at, leaf in came}
        none = Block([], [])
        touched: set[Key] = set()
        for name in was.keys() | now.keys():
            touched |= was.get(name, none).differing(now.get(name, none))
        merger.keep(NodeReader(self._writer.segments).parts(near.node), but=touched)
