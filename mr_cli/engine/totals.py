"""Updating one partition's totals for a job with `combine`: by tree, or by `unreduce`."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

from mr_cli.engine.fold import fold
from mr_cli.engine.shape import TreeChange
from mr_cli.engine.shares import COUNTS, TOTALS, Shares
from mr_cli.job.loader import Job
from mr_cli.keys import Key, label, plain
from mr_cli.store.groups import Block, Groups, differing
from mr_cli.store.records import Node
from mr_cli.values import ATOMS, Stored, freeze

Dirty = set[Key] | None  # The keys whose values may have changed. None stands for all.


class Totals:
    def __init__(
        self, job: Job, tree: TreeChange, shares: Shares, blocks: Callable[[Node], Iterator[Block]]
    ) -> None:
        self._job, self._tree, self._shares, self._node_blocks = job, tree, shares, blocks

    def update(self, dirty: Dirty) -> tuple[dict[Key, Stored], Dirty]:
        """The totals of the dirty keys, and those keys whose totals have changed or gone."""
        dirty = self._update_branches(dirty)
        if dirty is not None and not dirty:
            return {}, dirty
        totals = self._shares.load(TOTALS)
        old = _take(totals, dirty)
        if self._job.settings.unreduces:
            new = self._with_unreduce(old, dirty)
        else:
            new = self._folded(self._gather(self._tree.top, dirty), root=True)
        totals.update(new)
        self._shares.save(TOTALS, totals)
        return new, None if dirty is None else differing(old, new)

    def _update_branches(self, dirty: Dirty) -> Dirty:
        shares = self._shares
        for level in self._tree.branch_hunks:
            regrouped: set[Key] = set()
            for old, new in level:
                if len(old) != 1 or len(new) != 1:
                    for branch in new:
                        shares.save(branch.id, self._folded(self._gather(branch.children)))
                    if dirty is not None:
                        # Float sums change with their grouping, even if no value does.
                        sides = ([branch.id for branch in side] for side in (old, new))
                        regrouped |= differing(*(self._gather(side).values for side in sides))
                elif dirty:
                    entries = shares.load(old[0].id)
                    _take(entries, dirty)
                    entries.update(self._folded(self._gather(new[0].children, dirty)))
                    shares.save(new[0].id, entries)
                else:
                    shares.alias(new[0].id, old[0].id)
            if dirty is not None:
                dirty = dirty | regrouped
        return dirty

    def _with_unreduce(self, old: dict[Key, Stored], dirty: Dirty) -> dict[Key, Stored]:
        """Exact keys take in the changed nodes alone. The others are folded as in a first run."""
        counts = self._shares.load(COUNTS)
        counted = _take(counts, dirty)
        hunks = self._tree.node_hunks
        went, _ = self._exact_values([node for nodes, _ in hunks for node in nodes], dirty)
        came, inexact = self._exact_values([node for _, nodes in hunks for node in nodes], dirty)
        new = {}
        unknown = {key for key in old if key not in counted or key in inexact}
        for key in old.keys() - unknown:
            added, removed = came.values.get(key, []), went.values.get(key, [])
            if count := counted[key] + len(added) - len(removed):
                new[key] = self._adjusted(key, old[key], added, removed)
                if _integers(new[key]):
                    counts[key] = count
        for key in old:
            came.values.pop(key, None)
        gathered = [(came, inexact)]
        if unknown:
            gathered.append(self._exact_values(self._tree.nodes.values(), unknown))
        for groups, inexact in gathered:
            sizes = {key: len(values) for key, values in groups.values.items()}
            for key, total in self._folded(groups, root=True).items():
                new[key] = total
                if key not in inexact and _integers(total):
                    counts[key] = sizes[key]
        self._shares.save(COUNTS, counts)
        return new

    def _exact_values(self, nodes: Iterable[Node], only: Dirty) -> tuple[Groups, set[Key]]:
        """The values, and the keys for which `unreduce` would let history show."""
        groups = Groups(only)
        inexact: set[Key] = set()
        for keys, values in (block for node in nodes for block in self._node_blocks(node)):
            groups.add((keys, values))
            if not (plain(keys) and set(map(type, values)) == {int}):
                pairs = zip(keys, values)
                inexact.update(k for k, value in pairs if not (plain([k]) and _integers(value)))
        return groups, inexact

    def _adjusted(self, key: Key, total: Any, added: list[Stored], removed: list[Stored]) -> Stored:
        job = self._job
        if added:
            (total,) = fold(job, {key: [total, *added]}, frozen=False)
        try:
            with job.calling(None):
                for value in removed:
                    total = job.unreduce(key, total, value)
            return total if type(total) in ATOMS else freeze(total)
        except BaseException as error:
            raise job.failure(error, "unreduce", f"the key {label(key)}") from error

    def _gather(self, children: Iterable[bytes], only: Dirty = None) -> Groups:
        groups = Groups(only)
        for child in children:
            if node := self._tree.nodes.get(child):
                for block in self._node_blocks(node):
                    groups.add(block, node.frozen)
            else:
                groups.add(self._shares.block(child))
        return groups

    def _folded(self, groups: Groups, root: bool = False) -> dict[Key, Stored]:
        return dict(zip(groups.values, fold(self._job, groups.values, groups.frozen, root)))


def _take(entries: dict[Key, Any], keys: Dirty) -> dict[Key, Any]:
    """Remove the keys, so that they can come back in another spelling. Return what they held."""
    if keys is None:
        entries.clear()
        return {}
    taken = {key: entries[key] for key in filter(keys.__contains__, entries)}
    for key in taken:
        del entries[key]
    return taken


def _integers(value: Stored) -> bool:
    return type(value) is int or (type(value) is tuple and all(type(n) is int for n in value))
