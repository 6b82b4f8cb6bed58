"""Merging the leaves of a batch into nodes."""

from mr_cli.errors import DriftError
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import MapStep
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.leaves import Leaf, LeafInfo
from mr_cli.store.nodes import write_node
from mr_cli.store.records import Counters, Merged, Node, Skip, SplitName, add_counters
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.kinds import kind_of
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
        self._kind = kind_of(job)
        self._kept = Block([], [])
        self._nodes: list[Node] = []
        self._groups = self._kind.groups()
        self._first: SplitName | None = None
        self._pairs = 0

    def keep(self, kept: Block, but: Keys) -> None:
        """Take the entries of an older node, so that only the keys in `but` need merging."""
        self._kept, self._groups = kept.without(but), self._kind.groups(but)

    def add(self, info: LeafInfo, leaf: Leaf) -> None:
        if self._pairs > self._step.node_values:
            self._close_node()
        self._first = self._first or info.name
        try:
            self._groups.add(leaf.pairs)
        except DriftError as error:
            raise error.at(self._reader.title(self.added)) from None
        self._pairs += len(leaf.pairs)
        self._records += leaf.records
        if leaf.counters:
            add_counters(self._counters, leaf.counters)
        for skip in leaf.skips or ():
            self._skips.append(Skip(info.name, self._reader.title(self.added), info.key, *skip))
        self.added += 1

    def finish(self) -> Merged:
        """Its nodes have no ids yet."""
        self._close_node()
        return Merged(tuple(self._nodes), self._records, self._counters, self._skips, [])

    def _close_node(self) -> None:
        assert self._first
        if self._job.settings.combines:
            block = self._kind.fold(self._job, self._groups)
            block = self._kept + block if self._kept else block
            block.frozen, values = block.any_frozen(), len(block)
        else:
            block, values = self._groups.block(), self._pairs
        self._nodes.append(write_node(self._writer, self._first, block, values, self._step.depth))
        self._groups, self._first, self._pairs = self._kind.groups(), None, 0
