"""Merging the leaves of a batch into nodes."""

from xxhash import xxh3_128_digest

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import MapStep
from mr_cli.store.blocks import Block, Groups, Keys
from mr_cli.store.leaves import Leaf
from mr_cli.store.nodes import write_node
from mr_cli.store.records import Counters, Node, Skip, SplitName, add_counters
from mr_cli.store.segments import SegmentWriter
from mr_cli.values import any_frozen
from mr_cli.worker.fold import fold


class Merger:
    """Makes one node, or several if the leaves hold too much for one."""

    def __init__(self, step: MapStep, job: Job, writer: SegmentWriter) -> None:
        self.records = 0
        self.counters: Counters = {}
        self.skips: list[Skip] = []
        self._step, self._job, self._writer = step, job, writer
        self._kept = Block([], [])
        self._nodes: list[Node] = []
        self._groups = Groups()
        self._first: SplitName | None = None
        self._pairs = 0

    def keep(self, kept: Block, but: Keys) -> None:
        """Take the entries of an older node, so that only the keys in `but` need merging."""
        self._kept, self._groups = kept.without(but), Groups(but)

    def add(self, name: SplitName, leaf: Leaf) -> None:
        if self._pairs > self._step.node_values:
            self._close_node()
        self._first = self._first or name
        self._groups.add(leaf.pairs)
        self._pairs += len(leaf.pairs.keys)
        self.records += leaf.records
        if leaf.counters:
            add_counters(self.counters, leaf.counters)
        self.skips += leaf.skips or ()

    def finish(self, content: bytes) -> tuple[Node, ...]:
        self._close_node()
        return tuple(
            node._replace(id=xxh3_128_digest(content, seed=number))
            for number, node in enumerate(self._nodes)
        )

    def _close_node(self) -> None:
        assert self._first
        if self._job.settings.combines:
            block = fold(self._job, self._groups)
            block = self._kept + block if self._kept else block
            block.frozen, values = any_frozen(block.entries), len(block)
        else:
            block, values = self._groups.block(), self._pairs
        self._nodes.append(write_node(self._writer, self._first, block, values, self._step.depth))
        self._groups, self._first, self._pairs = Groups(), None, 0
