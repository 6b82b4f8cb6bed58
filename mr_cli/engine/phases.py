"""The coordinator's side of the phases that run on workers, from split to sort."""

import time
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import chain
from typing import Any

from mr_cli.base import machine
from mr_cli.base.config import DEFAULT_MEMORY
from mr_cli.base.stamps import Stamp
from mr_cli.dependencies.tracker import Tracker
from mr_cli.engine import plan
from mr_cli.engine.dispatch import Work, dispatch
from mr_cli.engine.mapping import PARTITIONS_PER_BUDGET, Mapping
from mr_cli.engine.planner import Plan, Planner
from mr_cli.engine.report import Count
from mr_cli.engine.reuse import Reuse
from mr_cli.engine.scan import Inputs
from mr_cli.engine.stage import LoadedJob
from mr_cli.engine.tree import tree_change
from mr_cli.engine.verdict import Verdict
from mr_cli.protocol import steps
from mr_cli.protocol.batches import Planned, Splits
from mr_cli.protocol.steps import Reduced
from mr_cli.store.records import Batch, KnownSplits, Partition, State

_LEAST_DEPTH = 5  # 32 partitions, so that a few slow keys spread over the cores.
_LEAST_KEY_WEIGHT = 32_000_000  # A key of this size is never refused, whatever --memory says.
_FEW_NODES = 8  # A tree this small is always updated, so that only changed keys are reduced.
_ALL_HASHES = 1 << 20  # The progress of the reduce phase is the share of this that is done.


class Phases:
    def __init__(
        self,
        job: LoadedJob,
        seconds: dict[str, float] | None = None,
        tracker: Tracker | None = None,
    ) -> None:
        """`seconds` gains each phase's time. Only `plan` can do without a `tracker`."""
        self.mapped_files: set[str] = set()
        self.segments = job.stage.store.segments  # Where workers write.
        self._mapped_results = 0
        self._job, self._stage, self._store = job, job.stage, job.stage.store
        self._listener, self._shape = job.stage.setup.listener, job.shape
        self._seconds = {} if seconds is None else seconds
        self._tracker = tracker

    @property
    def _memory(self) -> int:
        share = self._job.executor.memory or DEFAULT_MEMORY
        return self._stage.options.memory or min(share, DEFAULT_MEMORY)

    @property
    def mapped(self) -> int:
        return len(self.mapped_files) + self._mapped_results

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds[name] = round(self._seconds.get(name, 0) + time.monotonic() - started, 4)

    def plan(self, planner: Planner) -> list[Planned]:
        """Go on until the plan is complete or, if it is `early`, until some batches are settled."""
        for name, work in (("scan", planner.surveys), ("split", planner.cuts)):
            if not work:
                continue
            if work is planner.cuts:
                self._listener.phase(self._stage.name, name, planner.cut_so_far()[1])
            with self.timed(name):
                for _, units, done in dispatch(self._job, self.segments, work):
                    before = planner.cut_so_far()[0]
                    planner.take(work, units, done, self._tracker)
                    if work is planner.cuts:
                        cut, total = planner.cut_so_far()
                        self._listener.advance(cut - before, [Count(cut, total, "input")])
                    if planner.early and (settled := planner.settled()):
                        return settled
        return []

    def planned(self, inputs: Inputs, known: dict[str, KnownSplits], spool: bool) -> Plan:
        """For a caller that maps nothing."""
        self.plan(planner := Planner(self._job, inputs, known, spool=spool))
        return planner.plan

    def map(self, planner: Planner, settled: list[Planned], reuse: Reuse) -> list[Batch]:
        """The batch for each planned one. Workers decide which old leaves serve."""
        assert self._tracker
        mapping = Mapping(
            self._job, planner, reuse, self._tracker, self._least_depth(), self._memory
        )
        mapping.add(settled)
        try:
            if mapping.has_work():
                with self.timed("map"):
                    mapping.run(self.segments)
        finally:
            self.mapped_files.update(chain.from_iterable(mapping.files))
            self._mapped_results += mapping.results
        return mapping.batches()

    def first_split(self, name: str, stamp: Stamp) -> Splits:
        """Cut the beginning of a file again, so that its unpacked bytes are in the store."""
        step = steps.CutStep(self._stage.options.input, self._shape.split_bytes, 1, True)
        ((_, cuts),) = self._run("check", step, deque([steps.CutUnit(name, stamp, [], {})]), 1)
        return dict(cuts)

    def check(self, unit: steps.CheckUnit) -> bool:
        ((_, shown),) = self._run("check", steps.CheckStep(), deque([unit]), 1)
        return bool(shown)

    def reduce(self, verdict: Verdict, before: list[Batch], after: list[Batch]) -> list[Reduced]:
        """Every partition in hash order, brought from the old batches to the new. Or none."""
        settings, partitions = self._job.spec.settings, self._store.state.partitions
        if verdict.refold:
            before, partitions = [], []
        old, new = (
            [node for batch in side for node in batch.merged.nodes] for side in (before, after)
        )
        fan_out = self._shape.fan_out if settings.combines and not settings.unreduces else None
        kept = len({node.id for node in old} & {node.id for node in new})
        if not verdict.rereduce and kept == len(old) == len(new):
            return []
        # When most nodes are new, as after a rotation, comparing them costs more than folding them.
        anew = settings.combines and len(new) > _FEW_NODES and kept < len(new) // 2
        tree = tree_change([] if anew else old, new, fan_out)
        budgets = (self._memory // PARTITIONS_PER_BUDGET, self._key_weight())
        step = steps.ReduceStep(tree, verdict.rereduce, *budgets, self._shape.page_rows)
        depth = self._least_depth()
        empty = [Partition(depth, prefix, None, {}, {}, []) for prefix in range(1 << depth)]
        queue = deque(partitions or empty)
        done: list[Reduced] = []
        keys = hashes = 0
        for partition, outcome in self._run("reduce", step, queue, _ALL_HASHES):
            if isinstance(outcome, Reduced):
                done.append(outcome)
                keys, hashes = keys + outcome.keys, hashes + (_ALL_HASHES >> partition.depth)
                # Hashes spread keys evenly, so those done so far tell about how many there are.
                count = Count(keys, keys * _ALL_HASHES // hashes, "key", hashes < _ALL_HASHES)
                self._listener.advance(_ALL_HASHES >> partition.depth, [count])
            else:
                queue.extendleft(outcome)
        returned = sum(outcome.returned for outcome in done)
        if verdict.rereduce and returned and returned == sum(one.lookalikes for one in done):
            self._listener.warn(
                "every result of reduce looks like `return key, value`, so it repeats its key."
                " Return just the value, or `yield key, value`."
            )
        return sorted(done, key=lambda one: one.partition.prefix << 32 - one.partition.depth)

    def sort(self, state: State, reduced: list[Reduced], afresh: bool) -> tuple[State, int]:
        """The state with the reduced partitions, and with their changes merged into its pages.

        The number is of the results that this has changed.
        """
        if not reduced:
            return state, 0
        pages = {False: [] if afresh else state.results, True: [] if afresh else state.groups}
        sizes = self._job.executor.slots, self._shape.page_rows
        units = plan.sort_units(False, pages[False], [one.results for one in reduced], *sizes)
        units += plan.sort_units(True, pages[True], [one.groups for one in reduced], *sizes)
        done: dict[tuple[bool, str], steps.Sorted] = {}
        step = steps.SortStep(self._shape)
        for unit, new in self._run("sort", step, deque(units), len(units)) if units else ():
            done[unit.of_groups, unit.after] = new
            self._listener.advance(1)
        for side in {unit.of_groups for unit in units}:
            pages[side] = [
                p for u in units if u.of_groups == side for p in done[side, u.after].pages
            ]
        partitions = [one.partition for one in reduced]
        state = state._replace(partitions=partitions, results=pages[False], groups=pages[True])
        state = state._replace(columns=reduced[0].columns or {})
        return state, sum(one.changed for (of_groups, _), one in done.items() if not of_groups)

    def _run(
        self, name: str, step: steps.Step, queue: deque[Any], total: int
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each unit with its outcome."""
        self._listener.phase(self._stage.name, name, total)
        with self.timed(name):
            for _, units, done in dispatch(self._job, self.segments, Work(lambda: step, queue)):
                if self._tracker:
                    self._tracker.note(done.observations, steps.on_map_side(step))
                if done.error:
                    raise done.error
                yield from zip(units, done.outcomes)

    def _least_depth(self) -> int:
        if self._job.spec.settings.parts:  # Few keys, each of which takes long.
            return (4 * self._job.executor.slots - 1).bit_length()
        if self._job.spec.settings.tables:  # Every block costs some calls of Polars.
            return (2 * self._job.executor.slots - 1).bit_length()
        return max(_LEAST_DEPTH, (8 * self._job.executor.slots - 1).bit_length())

    def _key_weight(self) -> int:
        """Without --memory, one key may take what the machine can spare."""
        options = self._stage.options
        if limit := options.memory or (self._job.executor.memory if options.cluster else None):
            return max(limit, _LEAST_KEY_WEIGHT)
        return max(machine.memory() // 4, self._memory)
