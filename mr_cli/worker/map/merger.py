"""Merging the leaves of a batch into nodes."""

from collections.abc import Set
from operator import add
from typing import Any

from mr_cli.base.errors import DriftError
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import MapStep
from mr_cli.store.blocks import MOST_DEPTH, Block
from mr_cli.store.groups import Groups
from mr_cli.store.keys import Key
from mr_cli.store.leaves import Leaf, StoredLeaf, write_leaves
from mr_cli.store.nodes import write_node
from mr_cli.store.records import Counters, Merged, Node, Skip, SplitName, add_counters
from mr_cli.store.segments import Pack, SegmentWriter
from mr_cli.worker.block_ops import block_ops
from mr_cli.worker.map.readers import SplitReader


class Merger:
    """Makes one node, or several if the leaves hold too much for one."""

    def __init__(self, step: MapStep, job: Job, writer: SegmentWriter, reader: SplitReader) -> None:
        self.added = 0
        self._records = 0
        self._counters: Counters = {}
        self._skips: list[Skip] = []
        self._reader = reader
        self._step, self._job, self._writer = step, job, writer
        self._ops = block_ops(job)
        self._kept: list[Block] = []
        self._nodes: list[Node] = []
        self._groups = self._new_groups()
        self._first: SplitName | None = None
        self._pairs = 0
        self._empty: Any = None  # A frame without rows, which tells the columns if no other does.

    def keep(self, parts: list[Block], but: Set[Key]) -> None:
        """Take the entries of an older node, so that only the keys in `but` need merging."""
        stale = Block.of(dict.fromkeys(but)).scatter(0, len(parts).bit_length() - 1)
        self._kept = [part.without(frozenset(own.keys)) for part, own in zip(parts, stale)]
        self._groups = self._ops.groups(but)

    def add(self, leaf: Leaf, key: bytes = b"", count: int = 1) -> None:
        """One large leaf with its key, or the `count` small ones between two large ones."""
        name = self._reader.names[self.added]
        if self._is_full():
            self._close_node()
        self._first = self._first or name
        try:
            self._take(leaf)
        except DriftError as error:
            raise error.at(self._reader.title(self.added)) from None
        if self._empty is None and self._job.settings.frames and not leaf.pairs:
            self._empty = leaf.pairs if leaf.pairs.schema() else None
        self._pairs += len(leaf.pairs)
        self._records += leaf.records
        if leaf.counters:
            add_counters(self._counters, leaf.counters)
        for skip in leaf.skips or ():
            self._skips.append(Skip(name, self._reader.title(self.added), key, *skip))
        self.added += count

    def finish(self) -> Merged:
        """Its nodes have no ids yet."""
        self._close_node()
        return Merged(tuple(self._nodes), self._records, self._counters, self._skips, [])

    def leaves(self, merged: Merged, leaves: list[StoredLeaf]) -> Pack:
        """Store the leaves that were merged."""
        return write_leaves(self._writer, leaves)

    def _take(self, leaf: Leaf) -> None:
        self._groups.add(leaf.pairs)

    def _is_full(self) -> bool:
        return self._pairs > self._step.node_values

    def _new_groups(self) -> Groups:
        depth = min(self._step.depth, MOST_DEPTH)
        return self._ops.shuffle_buffer(depth, self._job.settings.combines)

    def _close_node(self) -> None:
        self._nodes.append(self._node())
        self._groups, self._first, self._pairs = self._new_groups(), None, 0

    def _node(self) -> Node:
        assert self._first
        if kept := self._kept:
            new = self._folded(self._groups).scatter(0, len(kept).bit_length() - 1)
            parts = list(map(add, kept, new))
        else:
            folded = self._folded if self._job.settings.combines else None
            parts = self._groups.parts(self._step.depth, folded)
        node = write_node(self._writer, self._first, parts)
        typed = node.keys or self._empty is None or self._job.combine is not None
        return node if typed else node._replace(schema=self._empty.schema())

    def _folded(self, groups: Groups) -> Block:
        block = self._ops.fold(self._job, groups)
        block.frozen = block.any_frozen()
        return block
