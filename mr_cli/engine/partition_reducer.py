"""Bringing one partition up to date: find its changed keys, gather their values, reduce them."""

from collections.abc import Iterable, Iterator, Mapping
from heapq import nlargest
from typing import Any

from mr_cli.engine.reducer import Reducer
from mr_cli.engine.shares import LARGEST, TOTALS, Shares
from mr_cli.engine.steps import Reduced, ReduceStep
from mr_cli.engine.totals import Dirty, Totals
from mr_cli.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.keys import Key, label
from mr_cli.store.groups import Block, Groups, NodeReader, differing, weight_of
from mr_cli.store.records import Node, Partition
from mr_cli.store.segments import SegmentWriter
from mr_cli.text import size_text
from mr_cli.values import Stored, any_frozen

_LARGEST = 5
_DEEPEST = 20


class PartitionReducer:
    def __init__(self, step: ReduceStep, job: Job, writer: SegmentWriter) -> None:
        self._step, self._job, self._writer = step, job, writer
        self._tree = step.tree
        self._reader = NodeReader(writer.segments)

    def run(self, partition: Partition) -> Reduced | list[Partition]:
        step, tree = self._step, self._tree
        self._range = partition.depth, partition.prefix
        shares = Shares(self._writer, partition)
        weight = self._weight(partition)
        if weight > step.partition_weight and self._divisible(partition.depth):
            return shares.halves()
        groups: Mapping[Key, list[Stored]]
        if self._job.settings.combines:
            totals, dirty = Totals(self._job, tree, shares, self._blocks).update(self._dirty())
            if step.everything:
                totals, dirty = shares.load(TOTALS), None
            groups = {k: [total] for k, total in totals.items() if dirty is None or k in dirty}
            frozen = any_frozen(list(totals.values()))
        else:
            dirty = None if step.everything else self._dirty()
            groups = self._gather(tree.nodes.values(), dirty) if dirty != set() else {}
            frozen = any(node.frozen for node in tree.nodes.values())
            self._note_largest(shares, groups, dirty)
        reducer = Reducer(self._job, self._writer, shares, step.page_rows)
        outcome = reducer.run(groups, frozen, dirty)
        dropped = {b.id for level in tree.branch_hunks for old, _ in level for b in old}
        return Reduced(shares.partition(weight, dropped), *outcome)

    def _blocks(self, node: Node) -> Iterator[Block]:
        return self._reader.blocks(node, *self._range)

    def _weight(self, partition: Partition) -> int:
        def weigh(nodes: Iterable[Node]) -> int:
            weight, depth = self._reader.weight, partition.depth
            return sum(weight(node, *self._range) >> max(depth - node.depth, 0) for node in nodes)

        if partition.weight is None:
            return weigh(self._tree.nodes.values())
        return partition.weight + sum(weigh(new) - weigh(old) for old, new in self._tree.node_hunks)

    def _divisible(self, depth: int) -> bool:
        """One key cannot be split, so there is no use in parting a few beyond their blocks."""
        nodes = self._tree.nodes.values()
        return depth < _DEEPEST and any(n.depth > depth or n.keys >> depth > 1 for n in nodes)

    def _dirty(self) -> Dirty:
        if self._tree.fresh:
            return None
        dirty: set[Key] = set()
        for old, new in self._tree.node_hunks:
            marks = [[self._reader.signature(n, *self._range) for n in side] for side in (old, new)]
            if marks[0] != marks[1]:
                single = len(old) == len(new) == 1
                dirty |= differing(self._entries(old, single), self._entries(new, single))
        return dirty

    def _entries(self, nodes: list[Node], single: bool) -> Mapping[Key, Any]:
        """What the nodes hold for each key, in a form that both sides of a hunk share."""
        if not single:
            return self._gather(nodes, None)
        entries: dict[Key, Any] = {}
        for block in self._blocks(nodes[0]):
            entries.update(zip(*block))
        return entries

    def _gather(self, nodes: Iterable[Node], only: Dirty) -> dict[Key, list[Stored]]:
        groups = Groups(only)
        combines, limit = self._job.settings.combines, self._step.key_weight
        read, checked = 0, limit
        for node in nodes:
            for block in self._blocks(node):
                groups.add(block, node.frozen) if combines else groups.extend(block)
            read += self._reader.weight(node, *self._range)
            if read > checked and groups.values and not combines:
                checked = read + limit // 8
                _check_fits(groups.values, limit)
        return groups.values

    @staticmethod
    def _note_largest(shares: Shares, groups: Mapping[Key, list[Stored]], dirty: Dirty) -> None:
        if dirty == set():
            return
        old = shares.load(LARGEST) if dirty else {}
        sizes = {key: size for key, size in old.items() if key not in (dirty or ())}
        keys = list(groups)
        lengths = list(map(len, groups.values()))
        for at in nlargest(_LARGEST, range(len(keys)), key=lengths.__getitem__):
            sizes[keys[at]] = lengths[at]
        largest = {key: sizes[key] for key in nlargest(_LARGEST, sizes, key=sizes.__getitem__)}
        if largest != old or dirty is None:
            shares.save(LARGEST, largest)


def _check_fits(groups: Mapping[Key, list[Stored]], limit: int) -> None:
    for key in nlargest(3, groups, key=lambda key: len(groups[key])):
        if weight_of(groups[key]) > limit:
            raise MrunError(
                f"the values of the key {label(key)} need more than {size_text(limit)} of memory."
                " Define combine, so that they are folded as they come, or raise --memory."
            )
