"""The coordinator's side of the phases that run on workers: split, map, reduce and sort."""

import os
import time
from collections import Counter, deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mr_cli import formats
from mr_cli.config import DEFAULT_MEMORY
from mr_cli.engine import plan
from mr_cli.engine.dispatch import dispatch, task_seconds
from mr_cli.engine.ledger import Ledger
from mr_cli.engine.stage import LoadedJob
from mr_cli.engine.tree import tree_change
from mr_cli.engine.verdict import Verdict
from mr_cli.errors import MrunError
from mr_cli.inputs import folder_at
from mr_cli.protocol import steps
from mr_cli.protocol.steps import Mapped, MapUnit, Reduced, StoredSplit
from mr_cli.stamps import Stamp
from mr_cli.store.records import Batch, KnownSplits, Page, Partition, Skip, State
from mr_cli.text import counted

_LEAST_DEPTH = 5  # 32 partitions, so that a few slow keys spread over the cores.
_PARTITIONS_PER_BUDGET = 6
_LEAST_KEY_WEIGHT = 32_000_000
_WEIGHT_PER_INPUT_BYTE = 8
_MUCH_BYTES = 16 << 20
_ALL_HASHES = 1 << 20  # The progress of the reduce phase is the share of this that is done.


class Phases:
    def __init__(
        self, job: LoadedJob, seconds: dict[str, float] | None = None, ledger: Ledger | None = None
    ) -> None:
        """`seconds` gains each phase's time. Only `split` can do without a `ledger`."""
        self.mapped_files: set[str] = set()
        self.segments = job.stage.store.segments  # Where workers write.
        self._mapped_results = 0
        self._job, self._stage, self._store = job, job.stage, job.stage.store
        self._listener, self._shape = job.stage.setup.listener, job.stage.setup.shape
        self._seconds = {} if seconds is None else seconds
        self._ledger = ledger
        self._memory = job.stage.options.memory or DEFAULT_MEMORY

    @property
    def mapped(self) -> int:
        return len(self.mapped_files) + self._mapped_results

    @contextmanager
    def timed(self, name: str) -> Iterator[None]:
        started = time.monotonic()
        yield
        self._seconds[name] = round(self._seconds.get(name, 0) + time.monotonic() - started, 4)

    def split(
        self, inputs: Mapping[str, Stamp], known: Mapping[str, KnownSplits], spool: bool = True
    ) -> plan.Splits:
        """Cut the inputs that are large or compressed, unless their stamps are the known ones."""
        kind, size = self._job.spec.settings.format, self._shape.split_bytes
        splits, units = {}, []
        for name, stamp in inputs.items() if kind in formats.MANY_RECORDS else ():
            if formats.needs_cutting(name, stamp[0], kind, size):
                old = known.get(name, KnownSplits((), []))
                if old.stamp == stamp:
                    splits[name] = [StoredSplit(split, None) for split in old.splits]
                else:
                    units.append(steps.CutUnit(name, stamp, old.splits))
        if units:
            units.sort(key=lambda unit: -unit.stamp[0])
            place = self._stage.options.input
            step = steps.CutStep(place, size, 1 if self._stage.setup.sample else None, spool)
            for unit, found in self._run("split", step, deque(units), len(units)):
                splits[unit.name] = found
                self._listener.advance(1)
            folder_at(place).confirm((unit.name, unit.stamp) for unit in units)
        return splits

    def map(self, planned: list[plan.Planned]) -> None:
        """Bring every planned batch into the catalog. Workers decide which old leaves serve."""
        bases = plan.bases_of(planned, self._store.batches)
        skips = [s for p in planned if p.id not in bases for s in self._store.get(p.id).skips]
        self._check_skips(skips)
        # The largest first, so that no core is left with a long one at the end.
        missing = sorted((p for p in planned if p.id in bases), key=lambda p: -p.size)
        if not missing:
            return
        size, executor = sum(batch.size for batch in planned), self._job.executor
        if size > _MUCH_BYTES:
            executor.prepare()  # For the reduce phase too.
        partitions = size * _WEIGHT_PER_INPUT_BYTE * _PARTITIONS_PER_BUDGET // self._memory
        depth = max(self._least_depth(), partitions.bit_length())
        step = steps.MapStep(self._shape.node_values, depth, task_seconds(executor.slots))
        queue = deque(MapUnit(p.id, p.splits, range(p.length), bases[p.id], True) for p in missing)
        left = Counter({batch.id: batch.length for batch in missing})
        parts: dict[bytes, list[Batch]] = {batch.id: [] for batch in missing}
        for unit, mapped in self._run("map", step, queue, left.total()):
            done = len(unit.positions) - len(mapped.rest)
            left[unit.id] -= done
            self._listener.advance(done)
            if mapped.batch and mapped.batch.content:
                skips += mapped.batch.skips
                self._check_skips(skips)
                continue
            # A slow batch comes back in parts, and is merged when the last one is in.
            parts[unit.id] += filter(None, [mapped.batch])
            if mapped.rest:
                queue.appendleft(MapUnit(unit.id, unit.splits, mapped.rest, unit.bases, False))
            elif not left[unit.id]:
                every = bases[unit.id] + parts[unit.id]
                queue.appendleft(MapUnit(unit.id, unit.splits, [], every, True))

    def reduce(self, verdict: Verdict, before: list[Batch], after: list[Batch]) -> list[Reduced]:
        """Every partition in hash order, brought from the old batches to the new. Or none."""
        settings, partitions = self._job.spec.settings, self._store.state.partitions
        if verdict.refold:
            before, partitions = [], []
        old, new = ([node for batch in side for node in batch.nodes] for side in (before, after))
        fan_out = self._shape.fan_out if settings.combines and not settings.unreduces else None
        tree = tree_change(old, new, fan_out)
        if not (verdict.rereduce or tree.node_hunks):
            return []
        budgets = (self._memory // _PARTITIONS_PER_BUDGET, self._key_weight())
        step = steps.ReduceStep(tree, verdict.rereduce, *budgets, self._shape.page_rows)
        depth = self._least_depth()
        empty = [Partition(depth, prefix, None, {}, {}, []) for prefix in range(1 << depth)]
        queue = deque(partitions or empty)
        done: list[Reduced] = []
        for partition, outcome in self._run("reduce", step, queue, _ALL_HASHES):
            if isinstance(outcome, Reduced):
                done.append(outcome)
                self._listener.advance(_ALL_HASHES >> partition.depth, outcome.keys)
            else:
                queue.extendleft(outcome)
        returned = sum(outcome.returned for outcome in done)
        if verdict.rereduce and returned and returned == sum(one.lookalikes for one in done):
            self._listener.warn(
                "every result of reduce looks like `return key, value`, so it repeats its key."
                " Return just the value, or `yield key, value`."
            )
        return sorted(done, key=lambda one: one.partition.prefix << 32 - one.partition.depth)

    def sort(self, state: State, reduced: list[Reduced], afresh: bool) -> State:
        """The state with the reduced partitions, and with their changes merged into its pages."""
        if not reduced:
            return state
        pages = {False: [] if afresh else state.results, True: [] if afresh else state.groups}
        slots = self._job.executor.slots
        units = plan.sort_units(False, pages[False], [one.results for one in reduced], slots)
        units += plan.sort_units(True, pages[True], [one.groups for one in reduced], slots)
        done: dict[tuple[bool, str], list[Page]] = {}
        step = steps.SortStep(self._shape)
        for unit, new in self._run("sort", step, deque(units), len(units)) if units else ():
            done[unit.of_groups, unit.after] = new
            self._listener.advance(1)
        for side in {unit.of_groups for unit in units}:
            pages[side] = [p for u in units if u.of_groups == side for p in done[side, u.after]]
        partitions = [one.partition for one in reduced]
        return state._replace(partitions=partitions, results=pages[False], groups=pages[True])

    def _run(
        self, name: str, step: steps.Step, queue: deque[Any], total: int
    ) -> Iterator[tuple[Any, Any]]:
        """Yield each unit with its outcome."""
        self._listener.phase(self._stage.name, name, total)
        mapping = isinstance(step, steps.MapStep)
        tasks = dispatch(self._job, self.segments, step, queue, _divided if mapping else None)
        with self.timed(name):
            for units, done in tasks:
                if self._ledger:
                    self._ledger.note(done.observations, steps.on_map_side(step))
                if mapping:  # Even a task that failed may have finished some splits.
                    self._keep(done.outcomes)
                if done.error:
                    raise done.error
                yield from zip(units, done.outcomes)

    def _keep(self, outcomes: list[Mapped]) -> None:
        assert self._ledger
        for mapped in outcomes:
            self.mapped_files.update(mapped.files)
            self._mapped_results += mapped.results
        batches = [mapped.batch for mapped in outcomes if mapped.batch]
        self._store.record_progress(batches, self._ledger.unsaved())

    def _check_skips(self, skips: list[Skip]) -> None:
        if len(skips) > (allowed := self._job.spec.settings.max_bad_records):
            headline = f"more than MAX_BAD_RECORDS = {allowed} records are bad:"
            raise MrunError("\n".join([headline, *skip_lines(skips)]))

    def _least_depth(self) -> int:
        return max(_LEAST_DEPTH, (8 * self._job.executor.slots - 1).bit_length())

    def _key_weight(self) -> int:
        """Without --memory, one key may take what the machine can spare."""
        if self._stage.options.memory:
            return max(self._memory, _LEAST_KEY_WEIGHT)
        machine = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")
        return max(machine // 4, self._memory)


def _divided(unit: MapUnit, parts: int) -> list[MapUnit]:
    """For idle workers. Each part takes every nth split, since slow ones tend to be neighbours."""
    parts = min(parts, len(unit.positions))
    if parts < 2:
        return [unit]
    if unit.whole and unit.bases:  # Which of its splits are stale is not known yet.
        return [unit._replace(share=True)]
    return [unit._replace(positions=unit.positions[at::parts], whole=False) for at in range(parts)]


def skip_lines(skips: list[Skip]) -> list[str]:
    more = [f"  and {counted(len(skips) - 10, 'more record')}"] if len(skips) > 10 else []
    return [*(f"  {where}: {reason}" for where, reason in skips[:10]), *more]
