"""Gathering a batch's new and reused leaves, and storing them: merged, or just the new ones."""

import os
from collections.abc import Iterable, Sequence
from heapq import nlargest
from itertools import chain, groupby, repeat
from operator import attrgetter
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
    dropped_key,
    new_info,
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
from mr_cli.worker.map.merger import Merger
from mr_cli.worker.map.pace import SLOW_SECONDS
from mr_cli.worker.map.readers import Loaded, SplitReader
from mr_cli.worker.map.reuse import KeptLeaf, KeptLeaves
from mr_cli.worker.map.streaks import Streak

_SLOWEST = 3
_QUICK = tuple(LeafInfo._field_defaults.values())  # How the info of a small leaf ends.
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
        self._index: dict[int, LeafInfo] = {}  # Of the complete leaves, by position.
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
        reader = self._reader
        if self._job.settings.parts:
            from mr_cli.worker.map.row_merger import with_rows

            leaf = with_rows(self._job, decode_leaf(leaf), reader.title(at))
        name, stamp = reader.names[at], reader.stamps[at]
        if isinstance(leaf, Range):
            self._index[at] = LeafInfo(name, stamp, *loaded, len(leaf.keys), seconds)
            self._new[at] = leaf
            return
        raised = tuple(skip.offset for skip in leaf.skips or () if skip.raised)
        made_in = self._step.run if leaf.ranges or raised else b""
        slow = slow and bool(leaf.ranges)
        info = LeafInfo(name, stamp, *loaded, len(leaf.pairs), seconds, made_in, raised, slow)
        if self._job.settings.parts:  # Its rows are stored as a node, unless it is handed in.
            self._new[at] = leaf
        elif self._is_cheap(at, leaf, seconds):
            self._new[at] = leaf
            self._cheap.add(at)
        else:
            self._new[at] = self._encoded(at, leaf)
        self._index[at] = info
        merger, self._merger = self._merger, None  # If `combine` raises, the merger is spoilt.
        if merger and all(map(self._index.__contains__, range(merger.added, at))):
            self._merge(merger, at)
            merger.add([info], leaf)
            self._merger = merger

    def add_streak(
        self, positions: Sequence[int], loaded: Sequence[Loaded], streak: Streak
    ) -> None:
        """Add its small leaves. Those of the first positions are the streak's."""
        small, reader = streak.small, self._reader
        positions = positions[: small.length]
        names, stamps = (
            map(column.__getitem__, positions) for column in (reader.names, reader.stamps)
        )
        known = zip(
            names, stamps, *zip(*loaded), streak.pairs, streak.seconds, *map(repeat, _QUICK)
        )
        self._index.update(zip(positions, map(new_info, known)))
        leaves: Iterable[Range] = chain([small], repeat(_HELD_EARLIER))
        if self._unit.bases:  # Patching a node compares single leaves.
            leaves = small_leaves(small.keys, small.values, streak.pairs)
        self._new.update(zip(positions, leaves))

    def add_partial(self, at: int, loaded: Loaded, leaf: Leaf, seconds: float) -> None:
        name, stamp = self._reader.names[at], self._reader.stamps[at]
        info = LeafInfo(name, stamp, *loaded, 0, seconds, self._step.run, slow=True, complete=False)
        self._partial.append((info, self._encoded(at, leaf)))

    def reuse(self, at: int, loaded: Loaded, kept: KeptLeaf) -> None:
        name, stamp = self._reader.names[at], self._reader.stamps[at]
        self._index[at] = LeafInfo(name, stamp, loaded.digest, *kept.info[3:])
        self._reused[at] = kept

    def reuse_all(self, found: Iterable[tuple[int, KeptLeaf]]) -> None:
        """Leaves of splits whose names and stamps are as they were."""
        for at, kept in found:
            self._index[at], self._reused[at] = kept.info, kept

    def is_small(self, at: int) -> bool:
        return type(self._new.get(at)) is Range

    def is_complete(self) -> bool:
        return len(self._index) == len(self._reader.names)

    def partial(self) -> Batch | None:
        """The leaves that are new since the last call, not merged."""
        new = [(self._index[at], self._new[at]) for at in self._new.keys() - self._handed_in]
        new, self._partial = sorted(new + self._partial, key=lambda one: one[0].name), []
        self._handed_in.update(self._new)
        if not new:
            return None
        leaves = write_leaves(self._writer, [leaf for _, leaf in new])
        return self._batch([info for info, _ in new], leaves)

    def merged(self) -> Batch:
        index = list(map(self._index.__getitem__, range(len(self._index))))
        for at in self._cheap:
            index[at] = index[at]._replace(key=dropped_key(index[at].key))
        content = xxh3_128_digest(b"".join([i.outcome() if i.raised else i.key for i in index]))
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
        slowest = [(i.seconds, i.name) for i in nlargest(_SLOWEST, index, attrgetter("seconds"))]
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
            leaves = list(neighbours)
            infos = list(
                map(self._index.__getitem__, range(merger.added, merger.added + len(leaves)))
            )
            if kind is Range:
                merger.add(infos, together(leaves))
            else:
                for info, leaf in zip(infos, leaves):
                    merger.add([info], self._decoded(merger.added, leaf))

    def _decoded(self, at: int, leaf: StoredLeaf) -> Leaf:
        if leaf is not DROPPED:
            return decode_leaf(leaf)
        return made_again(self._job, self._reader, at, self._index[at])

    def _batch(self, index: list[LeafInfo], leaves: Pack) -> Batch:
        seconds = sum([info.seconds for info in index])
        # A quick job's million results would make the catalog slow to load.
        listed = isinstance(self._unit.splits, FileSplits) or seconds > len(index) * SLOW_SECONDS
        return Batch(
            id=os.urandom(16),
            generation=self._step.generation,
            listing=self._unit.listing,
            first=index[0].name,
            last=index[-1].name,
            infos=write_index(self._writer, index),
            leaves=leaves,
            keys=b"".join([info.key[:SHORT_KEY_BYTES] for info in index]) if listed else b"",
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

    def _patch(self, merger: Merger, index: list[LeafInfo]) -> None:
        """If few leaves came or went, have the merger call `combine` only for their keys."""
        # Folding all of a frame is quicker than picking its keys out.
        patchable = self._job.settings.combines and "combine" not in self._job.expressions
        if not (near := patchable and self._kept.near_node(index)):
            return
        came = zip(near.came, map(self._decoded, near.came, self._leaves(near.came)))
        was, now, none = near.went, {index[at].name: leaf.pairs for at, leaf in came}, Block([], [])
        touched: set[Key] = set()
        for name in was.keys() | now.keys():
            touched |= was.get(name, none).differing(now.get(name, none))
        merger.keep(NodeReader(self._writer.segments).parts(near.node), but=touched)
