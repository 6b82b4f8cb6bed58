"""Bringing one partition up to date: find its changed keys, gather their values, reduce them."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

from mr_cli.base.errors import MrunError
from mr_cli.base.text import size_text
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Reduced, ReduceStep
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.groups import Groups
from mr_cli.store.keys import Key, label
from mr_cli.store.nodes import NodeReader
from mr_cli.store.records import Node, Partition
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.block_ops import block_ops
from mr_cli.worker.reduce.reducer import Reducer
from mr_cli.worker.reduce.state import BY_KEY, MOST_LARGEST, TOTALS, PartitionState
from mr_cli.worker.reduce.totals import Totals

_DEEPEST = 20  # Halving stops here, in case many keys share a hash.
_CHECKS_PER_LIMIT = 8  # So a key can pass its memory limit by an eighth before that is noticed.
Outcome = Reduced | list[Partition]


def reduce_partition(step: ReduceStep, job: Job, writer: SegmentWriter, unit: Partition) -> Outcome:
    if job.settings.parts:
        from mr_cli.worker.reduce.parts import reduce_parts

        return reduce_parts(step, job, writer, unit)
    return _Reduction(step, job, writer, unit).run(unit)


class _Reduction:
    def __init__(self, step: ReduceStep, job: Job, writer: SegmentWriter, unit: Partition) -> None:
        self._step, self._tree, self._job, self._writer = step, step.tree, job, writer
        self._range = unit.depth, unit.prefix
        self._reader, self._ops = _node_reader(writer), block_ops(job, step.tree.schemas)

    def run(self, partition: Partition) -> Outcome:
        step, tree, state = self._step, self._tree, PartitionState(self._writer, partition)
        weight = self._weight(partition)
        if weight > step.partition_weight and self._divisible(partition.depth):
            return state.halves(self._ops.hashing)
        if self._job.settings.combines:
            totals, dirty = Totals(self._job, tree, state, self._blocks).update(
                self._dirty(), step.everything
            )
            totals = state.load(TOTALS) if dirty is None else totals.select(dirty)
            groups = totals.as_groups()
        else:
            dirty = None if step.everything else self._dirty()
            groups = self._gather(tree.nodes.values() if dirty != set() else (), dirty)
            state.note_largest(groups.largest(MOST_LARGEST), dirty)
        reducer = _reducer_class(self._job)(self._job, self._writer, state, step.page_rows)
        outcome = reducer.run(groups, dirty)
        dropped = {b.id for level in tree.branch_hunks for old, _ in level for b in old}
        if tree.fresh:
            branches = {b.id for level in tree.branch_hunks for _, new in level for b in new}
            dropped = partition.blocks.keys() - branches - BY_KEY
        columns = None if partition.prefix else reducer.columns(tree.schemas)
        return Reduced(state.partition(weight, dropped), *outcome, columns)

    def _blocks(self, node: Node) -> Iterator[Block]:
        return self._reader.blocks(node, *self._range)

    def _weight(self, partition: Partition) -> int:
        def weigh(nodes: Iterable[Node]) -> int:
            weight, depth = self._reader.weight, partition.depth
            return sum(weight(node, *self._range) >> max(depth - node.depth, 0) for node in nodes)

        if partition.weight is None or self._tree.fresh:
            return weigh(self._tree.nodes.values())
        return partition.weight + sum(weigh(new) - weigh(old) for old, new in self._tree.node_hunks)

    def _divisible(self, depth: int) -> bool:
        """Halving helps only while some node has finer blocks, or more than a few keys."""
        nodes = self._tree.nodes.values()
        return depth < _DEEPEST and any(n.depth > depth or n.keys >> depth > 1 for n in nodes)

    def _dirty(self) -> Keys:
        if self._tree.fresh:
            return None
        dirty: set[Key] = set()
        for old, new in self._tree.node_hunks:
            marks = [[self._reader.signature(n, *self._range) for n in side] for side in (old, new)]
            if marks[0] != marks[1]:
                if len(old) == len(new) == 1:
                    was, now = (self._ops.joined(self._blocks(side[0])) for side in (old, new))
                else:
                    was, now = self._gather(old, None), self._gather(new, None)
                dirty |= was.differing(now)
        return frozenset(dirty)

    def _gather(self, nodes: Iterable[Node], only: Keys) -> Block:
        groups = self._ops.groups(only)
        combines, limit = self._job.settings.combines, self._step.key_weight
        read, checked = 0, limit
        for node in nodes:
            for block in self._blocks(node):
                groups.add(block)
            read += self._reader.weight(node, *self._range)
            if read > checked and not combines:
                checked = read + limit // _CHECKS_PER_LIMIT
                _check_fits(groups, limit)
        return groups.block()


def _reducer_class(job: Job) -> type[Reducer]:
    if not job.settings.tables:
        return Reducer
    from mr_cli.worker.reduce.table_reducer import TableReducer

    return TableReducer


@lru_cache(1)
def _node_reader(writer: SegmentWriter) -> NodeReader:
    """A reader for each task, so that its partitions share the nodes' directories."""
    return NodeReader(writer.segments)


def _check_fits(groups: Groups, limit: int) -> None:
    for key, weight in groups.weights():
        if weight > limit:
            raise MrunError(
                f"the values of the key {label(key)} need more than {size_text(limit)} of memory."
                " Define combine, so that they are folded as they come, or raise --memory."
            )
