"""Gathering a batch's new and reused leaves, and storing them: merged, or as a part."""

import os
from collections.abc import Iterable
from heapq import nlargest
from itertools import groupby
from operator import attrgetter

from xxhash import xxh3_128_digest

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import FileSplits, MapStep, MapUnit
from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key
from mr_cli.store.leaves import (
    SHORT_KEY_BYTES,
    EncodedLeaf,
    Leaf,
    LeafInfo,
    ShortLeaf,
    decode_leaf,
    leaf_info,
    together,
    write_index,
    write_leaves,
)
from mr_cli.store.nodes import NodeReader
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Batch, Merged
from mr_cli.store.segments import Pack, SegmentWriter
from mr_cli.worker.map.mapper import SLOW_SECONDS
from mr_cli.worker.map.merger import Merger
from mr_cli.worker.map.readers import Content, SplitReader
from mr_cli.worker.map.reuse import OldLeaf, OldLeaves

_SLOWEST = 3


class Assembly:
    def __init__(
        self,
        step: MapStep,
        job: Job,
        writer: SegmentWriter,
        unit: MapUnit,
        reader: SplitReader,
        old: OldLeaves,
    ) -> None:
        self.may_reuse = bool(unit.bases or step.kept)
        self._step, self._job, self._writer, self._unit = step, job, writer, unit
        self._reader, self._old = reader, old
        self._index: dict[int, LeafInfo] = {}  # By position, as are the leaves.
        self._leaves: dict[int, EncodedLeaf] = {}  # Those that are new.
        self._reused: dict[int, OldLeaf] = {}
        self._unfinished = False
        # While new leaves come in order, each is merged while it is still in the processor's cache.
        eager = unit.whole and not unit.bases and not step.width
        self._merger = Merger(step, job, writer, reader) if eager else None

    def add(self, at: int, info: LeafInfo, leaf: Leaf, blob: bytes) -> None:
        if info.detail and not info.detail.complete:
            self._unfinished, self._merger = True, None
        self._index[at], self._leaves[at] = info, blob
        merger, self._merger = self._merger, None  # If `combine` raises, the merger is spoilt.
        if merger and all(map(self._index.__contains__, range(merger.added, at))):
            self._merge(merger, at)
            merger.add([info], leaf)
            self._merger = merger

    def add_short(self, at: int, content: Content, leaf: ShortLeaf, seconds: float) -> None:
        name, stamp, (digest, key, _) = self._reader.names[at], self._reader.stamps[at], content
        self._index[at] = leaf_info((name, stamp, digest, key, len(leaf[0]), seconds, True, None))
        self._leaves[at] = leaf

    def reuse(self, at: int, content: Content, old: OldLeaf) -> None:
        name, stamp = self._reader.names[at], self._reader.stamps[at]
        self._index[at] = LeafInfo(name, stamp, content.digest, *old.info[3:])
        self._reused[at] = old

    def reuse_all(self, found: Iterable[tuple[int, OldLeaf]]) -> None:
        """Leaves of splits whose names and stamps are as they were."""
        for at, old in found:
            self._index[at], self._reused[at] = old.info, old

    def is_complete(self) -> bool:
        return len(self._index) == len(self._reader.names) and not self._unfinished

    def part(self) -> Batch | None:
        if not (new := sorted(self._leaves)):
            return None
        leaves = write_leaves(self._writer, [self._leaves[at] for at in new])
        return self._batch([self._index[at] for at in new], leaves)

    def merged(self) -> Batch:
        index = list(map(self._index.__getitem__, range(len(self._index))))
        content = xxh3_128_digest(b"".join([info.outcome() for info in index]))
        twin = next((base for base in self._unit.bases if base.content == content), None)
        if twin:  # Only stamps or names have changed, so its leaves and nodes serve as they are.
            leaves, merged = twin.leaves, self._renamed(twin)
        else:
            if not (merger := self._merger):
                merger = Merger(self._step, self._job, self._writer, self._reader)
                self._patch(merger, index)
            self._merge(merger, len(index))
            merged = merger.finish()
            leaves = write_leaves(self._writer, self._encoded(range(len(index))))
        # A node's place in the tree follows from names, so its id must too.
        named = stable_pickle(self._reader.names) + content
        nodes = (
            n._replace(id=xxh3_128_digest(named, seed=at)) for at, n in enumerate(merged.nodes)
        )
        slowest = [(i.seconds, i.name) for i in nlargest(_SLOWEST, index, attrgetter("seconds"))]
        merged = merged._replace(nodes=tuple(nodes), slowest=slowest)
        return self._batch(index, leaves)._replace(content=content, merged=merged)

    def _encoded(self, positions: Iterable[int]) -> list[EncodedLeaf]:
        new, reused = self._leaves, self._reused
        return [new[at] if at in new else reused[at].encoded() for at in positions]

    def _merge(self, merger: Merger, stop: int) -> None:
        """Give the merger the leaves that it lacks, up to `stop`."""
        lacking = map(self._index.__getitem__, range(merger.added, stop))
        for short, neighbours in groupby(lacking, attrgetter("short")):
            infos = list(neighbours)
            leaves = self._encoded(range(merger.added, merger.added + len(infos)))
            if short:
                merger.add(infos, together(leaves))
            else:
                for info, leaf in zip(infos, leaves):
                    merger.add([info], decode_leaf(leaf))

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
        index = self._old.stored(twin.infos, twin.leaves).index
        position = {info.name: at for at, info in enumerate(index)}
        nodes = tuple(n._replace(first=reader.names[position[n.first]]) for n in merged.nodes)
        moved = ((skip, position[skip.split]) for skip in merged.skips)
        skips = [
            skip._replace(split=reader.names[at], title=reader.title(at)) for skip, at in moved
        ]
        return merged._replace(nodes=nodes, skips=skips)

    def _patch(self, merger: Merger, index: list[LeafInfo]) -> None:
        """If few leaves came or went, have the merger call `combine` only for their keys."""
        bases = [base for base in self._unit.bases if len(base.merged.nodes) == 1]
        if "combine" in self._job.expressions:
            return  # Folding all of a frame is quicker than picking its keys out.
        one_node = sum(info.pairs for info in index) <= self._step.node_values
        if not (self._job.settings.combines and one_node and bases):
            return
        base = bases[-1]
        before = self._old.stored(base.infos, base.leaves)
        old = {(info.name, info.outcome()): at for at, info in enumerate(before.index)}
        came = [at for at, i in enumerate(index) if old.pop((i.name, i.outcome()), -1) < 0]
        if len(came) + len(old) > max(len(index) // 2, 2):
            return
        was = {name: decode_leaf(before.encoded[at]).pairs for (name, _), at in old.items()}
        now = {index[at].name: decode_leaf(one).pairs for at, one in zip(came, self._encoded(came))}
        touched: set[Key] = set()
        for name in was.keys() | now.keys():
            touched |= was.get(name, Block([], [])).differing(now.get(name, Block([], [])))
        merger.keep(NodeReader(self._writer.segments).parts(base.merged.nodes[0]), but=touched)
