"""Gathering a batch's new and reused leaves, and storing them: merged, or as a part."""

import os
from collections.abc import Iterable
from heapq import nlargest

from xxhash import xxh3_128_digest

from mr_cli.job.loader import Job
from mr_cli.keys import Key
from mr_cli.pickles import stable_pickle
from mr_cli.protocol.steps import FileSplits, MapStep, MapUnit
from mr_cli.store.blocks import Block
from mr_cli.store.leaves import SHORT_KEY_BYTES, Leaf, LeafInfo, decode_leaf, write_index
from mr_cli.store.nodes import NodeReader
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
        self._index: dict[int, LeafInfo] = {}  # Both are by position.
        self._leaves: dict[int, bytes | OldLeaf] = {}
        self._unfinished = False
        # While new leaves come in order, each is merged while it is still in the processor's cache.
        eager = unit.whole and not unit.bases and not step.width
        self._merger = Merger(step, job, writer, reader) if eager else None

    def add(self, at: int, info: LeafInfo, leaf: Leaf, blob: bytes) -> None:
        if info.detail and not info.detail.complete:
            self._unfinished, self._merger = True, None
        self._index[at], self._leaves[at] = info, blob
        merger, self._merger = self._merger, None  # If `combine` raises, the merger is spoilt.
        if merger and merger.added == at:
            merger.add(info, leaf)
            self._merger = merger

    def reuse(self, at: int, content: Content, old: OldLeaf) -> None:
        name, stamp = self._reader.names[at], self._reader.stamps[at]
        self._index[at] = LeafInfo(name, stamp, content.digest, *old.info[3:])
        self._leaves[at] = old

    def reuse_all(self, found: Iterable[tuple[int, OldLeaf]]) -> None:
        """Leaves of splits whose names and stamps are as they were."""
        for at, old in found:
            self._index[at], self._leaves[at] = old.info, old

    def is_complete(self) -> bool:
        return len(self._index) == len(self._reader.names) and not self._unfinished

    def part(self) -> Batch | None:
        new = [
            (self._index[at], leaf)
            for at, leaf in sorted(self._leaves.items())
            if type(leaf) is bytes
        ]
        if not new:
            return None
        return self._batch([info for info, _ in new], self._writer.add([leaf for _, leaf in new]))

    def merged(self) -> Batch:
        index = [self._index[at] for at in range(len(self._index))]
        content = xxh3_128_digest(b"".join([info.outcome() for info in index]))
        twin = next((base for base in self._unit.bases if base.content == content), None)
        if twin:  # Only stamps or names have changed, so its leaves and nodes serve as they are.
            leaves, merged = twin.leaves, self._renamed(twin)
        else:
            merger = self._merger
            if merger is None or merger.added < len(index):
                merger = Merger(self._step, self._job, self._writer, self._reader)
                self._patch(merger, index)
                for at, info in enumerate(index):
                    merger.add(info, self._leaf(at))
            every = (self._leaves[at] for at in range(len(index)))
            blobs = [one if isinstance(one, bytes) else self._old.verbatim(one) for one in every]
            merged, leaves = merger.finish(), self._writer.add(blobs)
        # A node's place in the tree follows from names, so its id must too.
        named = stable_pickle(self._reader.names) + content
        nodes = (
            n._replace(id=xxh3_128_digest(named, seed=at)) for at, n in enumerate(merged.nodes)
        )
        slowest = nlargest(_SLOWEST, [(info.seconds, info.name) for info in index])
        merged = merged._replace(nodes=tuple(nodes), slowest=slowest)
        return self._batch(index, leaves)._replace(content=content, merged=merged)

    def _leaf(self, at: int) -> Leaf:
        leaf = self._leaves[at]
        return decode_leaf(leaf if isinstance(leaf, bytes) else self._old.blob(leaf))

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
        position = {info.name: at for at, info in enumerate(self._old.index(twin.infos))}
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
        before = self._old.index(base.infos)
        old = {(info.name, info.outcome()): at for at, info in enumerate(before)}
        came = [at for at, i in enumerate(index) if old.pop((i.name, i.outcome()), -1) < 0]
        if len(came) + len(old) > max(len(index) // 2, 2):
            return
        went = {name: OldLeaf(before[at], base.leaves, at) for (name, _), at in old.items()}
        was = {name: decode_leaf(self._old.blob(leaf)).pairs for name, leaf in went.items()}
        now = {index[at].name: self._leaf(at).pairs for at in came}
        touched: set[Key] = set()
        for name in was.keys() | now.keys():
            touched |= was.get(name, Block([], [])).differing(now.get(name, Block([], [])))
        merger.keep(NodeReader(self._writer.segments).parts(base.merged.nodes[0]), but=touched)
