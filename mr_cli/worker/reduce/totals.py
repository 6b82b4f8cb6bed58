"""Updating one partition's totals for a job with `combine`: by tree, or by `unreduce`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mr_cli.job.loader import Job
from mr_cli.protocol.shape import TreeChange
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.groups import Groups
from mr_cli.store.keys import Key, label, plain
from mr_cli.store.records import Node
from mr_cli.store.values import ATOMS, Stored, freeze
from mr_cli.worker.block_ops import block_ops
from mr_cli.worker.fold import fold
from mr_cli.worker.reduce.state import COUNTS, TOTALS, PartitionState

NodeBlocks = Callable[[Node], Iterator[Block]]  # Gives the partition's part of a node.


class Totals:
    """Keeps what `combine` makes of each key. A key is *dirty* if its values may have changed."""

    def __init__(
        self, job: Job, tree: TreeChange, state: PartitionState, blocks: NodeBlocks
    ) -> None:
        self._job, self._tree, self._state, self._node_blocks = job, tree, state, blocks
        ops = block_ops(job, tree.schemas)
        self._fold, self._groups = ops.fold, ops.groups

    def update(self, dirty: Keys, afresh: bool) -> tuple[Block, Keys]:
        """The totals of the dirty keys, and those keys whose totals have changed or gone.

        With `afresh`, the results start over anyway, so all keys count as changed.
        """
        dirty = self._update_branches(dirty)
        if dirty is not None and not dirty:
            return Block([], []), None if afresh else dirty
        totals = self._state.load(TOTALS)
        old = totals.select(dirty)
        if self._job.settings.unreduces:
            new = Block.of(self._with_unreduce({} if dirty is None else old.as_dict(), dirty))
        else:
            new = self._fold(self._job, self._gather(self._tree.top, dirty), at_root=True)
        # The dirty keys are removed and added again, since a key may now be 1.0 where it was 1.
        self._state.save(TOTALS, totals.without(dirty) + new)
        return new, None if afresh else old.differing(new)

    def _update_branches(self, dirty: Keys) -> Keys:
        job, state = self._job, self._state
        for level in self._tree.branch_hunks:
            regrouped: set[Key] = set()
            for old, new in level:
                if len(old) != 1 or len(new) != 1:
                    for branch in new:
                        state.save(branch.id, self._fold(job, self._gather(branch.children)))
                    if dirty is not None:
                        # Float sums change with their grouping, even if no value does.
                        was, now = (self._gather(b.id for b in side) for side in (old, new))
                        regrouped |= was.block().differing(now.block())
                elif dirty:
                    folded = self._fold(job, self._gather(new[0].children, dirty))
                    state.save(new[0].id, state.load(old[0].id).without(dirty) + folded)
                else:
                    state.alias(new[0].id, old[0].id)
            if dirty is not None:
                dirty = dirty | regrouped
        return dirty

    def _with_unreduce(self, old: dict[Key, Stored], dirty: Keys) -> dict[Key, Stored]:
        """The new totals of the dirty keys.

        Where a key's values are all integers, its total is adjusted by the nodes that changed. Any
        other key is folded from all nodes, since subtracting would round otherwise than a first
        run.
        """
        stored = self._state.load(COUNTS)
        counted, counts = stored.select(dirty).as_dict(), stored.without(dirty).as_dict()
        hunks = self._tree.node_hunks
        went, _ = self._exact_values([node for nodes, _ in hunks for node in nodes], dirty)
        came, inexact = self._exact_values([node for _, nodes in hunks for node in nodes], dirty)
        new = {}
        unknown = {key for key in old if key not in counted or key in inexact}
        for key in old.keys() - unknown:
            added, removed = came.values.get(key, []), went.values.get(key, [])
            if count := counted[key] + len(added) - len(removed):
                new[key] = self._adjusted(key, old[key], added, removed)
                if integers(new[key]):
                    counts[key] = count
        for key in old:
            came.values.pop(key, None)
        gathered = [(came, inexact)]
        if unknown:
            gathered.append(self._exact_values(self._tree.nodes.values(), unknown))
        for groups, inexact in gathered:
            sizes = {key: len(values) for key, values in groups.values.items()}
            for key, total in fold(self._job, groups, at_root=True).as_dict().items():
                new[key] = total
                if key not in inexact and integers(total):
                    counts[key] = sizes[key]
        self._state.save(COUNTS, Block.of(counts))
        return new

    def _exact_values(self, nodes: Iterable[Node], only: Keys) -> tuple[Groups, set[Key]]:
        """The nodes' values by key, and the keys for which `unreduce` would not be exact."""
        groups = Groups(only)
        inexact: set[Key] = set()
        for block in (block for node in nodes for block in self._node_blocks(node)):
            groups.add(block)
            if not (plain(block.keys) and set(map(type, block.entries)) == {int}):
                pairs = zip(block.keys, block.entries)
                inexact.update(k for k, value in pairs if not (plain([k]) and integers(value)))
        return groups, inexact

    def _adjusted(self, key: Key, total: Any, added: list[Stored], removed: list[Stored]) -> Stored:
        job = self._job
        if added:
            groups = Groups()
            groups.add(Block([key] * (1 + len(added)), [total, *added]))
            (total,) = fold(job, groups).entries
        try:
            with job.calling(None):
                for value in removed:
                    total = job.unreduce(key, total, value)
            return total if type(total) in ATOMS else freeze(total)
        except BaseException as error:
            raise job.failure(error, "unreduce", f"the key {label(key)}") from error

    def _gather(self, children: Iterable[bytes], only: Keys = None) -> Groups:
        groups = self._groups(only)
        for child in children:
            node = self._tree.nodes.get(child)
            for block in self._node_blocks(node) if node else [self._state.load(child)]:
                groups.add(block)
        return groups


def integers(value: Stored) -> bool:
    return type(value) is int or (type(value) is tuple and all(type(n) is int for n in value))
