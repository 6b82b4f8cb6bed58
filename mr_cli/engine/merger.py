"""Merging the leaves of a batch into nodes."""

from collections.abc import Set
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.engine.fold import fold
from mr_cli.engine.steps import MapStep
from mr_cli.job.loader import Job
from mr_cli.keys import Key
from mr_cli.store.groups import Groups, write_node
from mr_cli.store.leaves import Leaf
from mr_cli.store.records import Counters, Node, Skip, SplitName, add_counters
from mr_cli.store.segments import SegmentWriter
from mr_cli.values import any_frozen


class Merger:
    """Makes one node, or several if the leaves hold too much for one."""

    def __init__(
        self,
        step: MapStep,
        job: Job,
        writer: SegmentWriter,
        only: Set[Key] | None = None,
        kept: dict[Key, Any] | None = None,
    ) -> None:
        """With `only`, the entries of all other keys are given as `kept`."""
        self.records = 0
        self.counters: Counters = {}
        self.skips: list[Skip] = []
        self._step, self._job, self._writer = step, job, writer
        self._kept = kept or {}
        self._nodes: list[Node] = []
        self._groups = Groups(only)
        self._first: SplitName | None = None
        self._pairs = 0

    def add(self, name: SplitName, leaf: Leaf) -> None:
        keys, values, frozen, records, notes = leaf
        if self._pairs > self._step.node_values:
            self._close_node()
        self._first = self._first or name
        self._groups.add((keys, values), frozen)
        self._pairs += len(keys)
        self.records += records
        if notes:
            add_counters(self.counters, notes[0])
            self.skips += notes[1]

    def finish(self, content: bytes) -> tuple[Node, ...]:
        self._close_node()
        return tuple(
            node._replace(id=xxh3_128_digest(content, seed=number))
            for number, node in enumerate(self._nodes)
        )

    def _close_node(self) -> None:
        assert self._first
        groups = self._groups.values
        keys = [*self._kept, *groups]
        if self._job.settings.combines:
            entries = [*self._kept.values(), *fold(self._job, groups, self._groups.frozen)]
            values, frozen = len(keys), any_frozen(entries)
        else:
            entries, values, frozen = list(groups.values()), self._pairs, self._groups.frozen
        node = write_node(self._writer, self._first, (keys, entries), values, self._step.depth)
        self._nodes.append(node._replace(frozen=frozen))
        self._groups, self._first, self._pairs = Groups(), None, 0
