"""The coordinator's side of the phases that run on workers, from split to sort."""

import time
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from mr_cli import formats
from mr_cli.base import machine
from mr_cli.base.config import DEFAULT_MEMORY
from mr_cli.base.stamps import Stamp
from mr_cli.dependencies.tracker import Tracker
from mr_cli.engine import plan, skips
from mr_cli.engine.dispatch import Lanes, dispatch, task_seconds
from mr_cli.engine.map_phase import MapQueue, divided
from mr_cli.engine.members import EarlierCuts
from mr_cli.engine.report import Count
from mr_cli.engine.reuse import Reuse
from mr_cli.engine.stage import LoadedJob
from mr_cli.engine.tally import MapTally
from mr_cli.engine.tree import tree_change
from mr_cli.engine.verdict import Verdict
from mr_cli.inputs import folder_at
from mr_cli.protocol import steps
from mr_cli.protocol.batches import Planned, Splits
from mr_cli.protocol.steps import Mapped, MapUnit, Reduced
from mr_cli.store.records import Batch, KnownSplits, Partition, State

_LEAST_DEPTH = 5  # 32 partitions, so that a few slow keys spread over the cores.
_PARTITIONS_PER_BUDGET = 6  # Reducing a partition holds several copies of its values.
_LEAST_KEY_WEIGHT = 32_000_000  # A key of this size is never refused, whatever --memory says.
_HEADROOM = 1.5  # Nodes are cut finely enough for the partitions of so many times the inputs.
_FEW_NODES = 8  # A tree this small is always updated, so that only changed keys are reduced.
_MOST_TWINS = 16  # Only small files share their size with more, and those are quick to unpack.
_MUCH_BYTES = 16 << 20  # Of all inputs.
_ALL_HASHES = 1 << 20  # The progress of the reduce phase is the share of this that is done.


class Phases:
    def __init__(
        self,
        job: LoadedJob,
        seconds: dict[str, float] | None = None,
        tracker: Tracker | None = None,
    ) -> None:
        """`seconds` gains each phase's time. Only `split` can do without a `tracker`."""
        self.mapped_files: set[str] = set()
        self.segments = job.stage.store.segments  # Where workers write.
        self.retry_skipped = False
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

    def split(
        self, inputs: dict[str, Stamp], known: Mapping[str, KnownSplits], spool: bool = True
    ) -> Splits:
        """Cut the inputs that are large or packed, unless their stamps are the known ones.

        `inputs` gains the members of archives. An archive itself has an empty list of splits.
        """
        settings, size = self._job.spec.settings, self._shape.split_bytes
        kind = settings.format
        if kind in ("bytes", "path"):
            return {}
        suspects = inputs.keys() if self._stage.inspects_inputs else known.keys()
        earlier, cuts, units = EarlierCuts(known, settings.input), {}, []
        for name in sorted(formats.needing_cuts(inputs, kind, size) | (inputs.keys() & suspects)):
            if found := earlier.found(name, inputs[name]):
                cuts[name] = found
            else:
                old = known[name].splits if name in known else []
                units.append(steps.CutUnit(name, inputs[name], old, {}))
        if units:
            # Hashing a large file takes as long as starting the workers that come next.
            self._job.executor.expect(len(units), sum(unit.stamp[0] for unit in units))
            self._add_twins(units, known)
            unchanged = len(cuts)
            units.sort(key=lambda unit: -unit.stamp[0])
            place = self._stage.options.input
            step = steps.CutStep(place, size, 1 if self._stage.setup.sample else None, spool)
            if known and not self.retry_skipped:
                step = step._replace(mapped=b"".join(b.keys for b in self._store.committed()))
            for unit, found in self._run("split", step, deque(units), len(units)):
                cuts[unit.name] = found
                self._listener.advance(1, [Count(len(cuts) - unchanged, len(units), "input")])
            folder_at(place).confirm((unit.name, unit.stamp) for unit in units)
        for name, found in cuts.items():
            if name in found and not found[name].splits:
                inputs.update(dict.fromkeys(found, earlier.archive_stamp(inputs[name])))
        return {name: cut for found in cuts.values() for name, cut in found.items()}

    def _add_twins(self, units: list[steps.CutUnit], known: Mapping[str, KnownSplits]) -> None:
        by_size: dict[int, list[str]] = {}
        for name, old in known.items():
            if old.digest:
                by_size.setdefault(old.stamp[0], []).append(name)
        spec = self._job.spec
        for unit in units:
            alike = by_size.get(unit.stamp[0], [])[:_MOST_TWINS]
            for name in [*alike, unit.name] if unit.name in known else alike:
                serves = name == unit.name or not (spec.sees_name or spec.reads_by_name)
                if serves and (digest := known[name].digest):
                    unit.twins[digest] = known[name].splits

    def map(self, planned: list[Planned], reuse: Reuse, splits: skips.Splits) -> list[Batch]:
        """The batch for each planned one. Workers decide which old leaves serve."""
        settings, executor = self._job.spec.settings, self._job.executor
        batches = MapQueue(planned, reuse)
        skipped = skips.skips_of(batches.done.values())
        skips.check_number(settings, skipped, splits)
        if batches.missing:
            size = sum(batch.size for batch in planned)
            # Even if little of it is mapped, its reduce phase needs all workers.
            if size > _MUCH_BYTES:
                executor.expect(len(batches.missing), size)
            step = batches.step(self._shape, task_seconds(executor.slots))
            queue = batches.begin()
            for unit, mapped in self._map_tasks(batches, step, queue):
                queue.extendleft(batches.follow_up(unit, mapped))
                if mapped.batch and mapped.batch.merged.skips:
                    skipped += mapped.batch.merged.skips
                    skips.check_number(settings, skipped, splits)
        after = [batches.done[batch.listing] for batch in planned]
        skips.check_share(settings, after, splits)
        return after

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
        budgets = (self._memory // _PARTITIONS_PER_BUDGET, self._key_weight())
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
        slots = self._job.executor.slots
        units = plan.sort_units(False, pages[False], [one.results for one in reduced], slots)
        units += plan.sort_units(True, pages[True], [one.groups for one in reduced], slots)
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
            for units, done in dispatch(self._job, self.segments, lambda: step, queue):
                if self._tracker:
                    self._tracker.note(done.observations, steps.on_map_side(step))
                if done.error:
                    raise done.error
                yield from zip(units, done.outcomes)

    def _map_tasks(
        self, batches: MapQueue, step: steps.MapStep, queue: deque[MapUnit]
    ) -> Iterator[tuple[MapUnit, Mapped]]:
        """As `_run`, but all that a task has mapped is kept, even if the task then failed."""
        assert self._tracker
        job, tally, memory = self._job, MapTally(batches.missing), self._memory
        # `try` shows one call after another, and never needs to resume.
        trying, concurrency = self._stage.setup.sample, job.spec.settings.concurrency
        lanes = Lanes(concurrency) if concurrency and not trying else None

        def paced() -> steps.MapStep:
            # Each partition should find its keys in blocks of their own, or it must pick them out.
            partitions = batches.weight() * _HEADROOM * _PARTITIONS_PER_BUDGET // memory
            cut = step._replace(depth=max(self._least_depth(), int(partitions).bit_length()))
            return cut if trying else batches.paced(cut, job.executor.slots)

        self._listener.phase(self._stage.name, "map", tally.splits)
        self._listener.advance(0, tally.counts(self._tracker.memos))
        with self.timed("map"):
            for units, done in dispatch(job, self.segments, paced, queue, divided, lanes):
                self._tracker.note(done.observations, mapping=True)
                new = [mapped.batch for mapped in done.outcomes if mapped.batch]
                if new or done.observations.written:
                    self._store.record_progress(step.generation, new, self._tracker.unsaved())
                for mapped in done.outcomes:
                    self.mapped_files.update(mapped.files)
                    self._mapped_results += mapped.results
                if done.error:
                    raise done.error
                for unit, mapped in zip(units, done.outcomes):
                    ended = done.ongoing_from is None
                    splits = tally.advance(unit, mapped, ended)
                    self._listener.advance(splits, tally.counts(self._tracker.memos))
                    if ended:
                        yield unit, mapped
                    else:
                        batches.note_progress(unit, mapped)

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
