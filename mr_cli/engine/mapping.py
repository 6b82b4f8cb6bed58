"""The coordinator's loop of the map phase. It may begin while the plan is still being made."""

import os

from mr_cli.base.errors import MrunError
from mr_cli.dependencies.tracker import Tracker
from mr_cli.engine import skips
from mr_cli.engine.dispatch import Lanes, Work, dispatch, task_seconds
from mr_cli.engine.guards import check_members
from mr_cli.engine.map_queue import MapQueue, divided
from mr_cli.engine.planner import Planner
from mr_cli.engine.reuse import Reuse
from mr_cli.engine.stage import LoadedJob
from mr_cli.engine.tally import MapTally
from mr_cli.protocol.batches import Planned
from mr_cli.protocol.steps import MapStep, MapUnit
from mr_cli.protocol.tasks import Done
from mr_cli.store.records import Batch, Skip
from mr_cli.store.segments import Segments

PARTITIONS_PER_BUDGET = 6  # Reducing a partition holds several copies of its values.
_HEADROOM = 1.5  # Nodes are cut finely enough for the partitions of so many times the inputs.
_MUCH_BYTES = 16 << 20  # Of all inputs.


class Mapping:
    """Mapping goes before planning, so that what was just cut is still in the kernel's cache.

    It waits for the whole plan once it fails or proves slow. So a fault in cutting is told first,
    whatever the timing, and a long run knows how much it has to do.
    """

    def __init__(
        self,
        job: LoadedJob,
        planner: Planner,
        reuse: Reuse,
        tracker: Tracker,
        least_depth: int,
        memory: int,
    ) -> None:
        self.files: list[list[str]] = []  # The inputs that it has mapped, if they are files.
        self.results = 0  # Their number, if they are results of an earlier job.
        self._job, self._planner, self._reuse, self._tracker = job, planner, reuse, tracker
        self._least_depth, self._memory = least_depth, memory
        self._listener, self._id = job.stage.setup.listener, os.urandom(8)
        self._queue, self._tally = MapQueue(reuse), MapTally()
        self._skips: list[Skip] = []
        self._error: MrunError | None = None
        self._done_splits = self._shown = 0.0
        # `try` shows one call after another, and never needs to resume.
        self._trying, concurrency = job.stage.setup.sample, job.spec.settings.concurrency
        lanes = Lanes(concurrency) if concurrency and not self._trying else None
        self._work = Work(self._step, self._queue.units, lanes)

    def add(self, settled: list[Planned]) -> None:
        """Take these batches or, once the plan is complete, all of them."""
        job, queue, planner = self._job, self._queue, self._planner
        if planner.is_complete():
            check_members(job, planner.plan.inputs)
            settled, self._work.paused, self._work.divide = planner.plan.batches, False, divided
        self._tally.add(missing := queue.add(settled))
        if planner.is_complete():
            self._skips = skips.skips_of(queue.done.values())
            self._check()
        # Even if little of it is mapped, its reduce phase needs all workers.
        if missing and queue.size > _MUCH_BYTES:
            job.executor.expect(len(missing), queue.size)

    def has_work(self) -> bool:
        return bool(self._work) or not self._planner.is_complete()

    def run(self, segments: Segments) -> None:
        planner = self._planner
        self._total = self._tally.splits if planner.is_complete() else planner.inputs.number
        self._listener.phase(self._job.stage.name, "map", self._total)
        self._advance(0)
        works = self._work, planner.surveys, planner.cuts
        for work, units, done in dispatch(self._job, segments, *works):
            if work is self._work:
                self._take(units, done)
            else:
                planner.take(work, units, done, self._tracker)
                self.add(planner.settled())

    def batches(self) -> list[Batch]:
        """In the order of the plan."""
        plan = self._planner.plan
        after = [self._queue.done[batch.listing] for batch in plan.batches]
        skips.check_share(self._job.spec.settings, after, plan.splits)
        return after

    def _step(self) -> MapStep:
        job, queue = self._job, self._queue
        step = queue.step(job.shape, self._id, task_seconds(job.executor.slots))
        # Each partition should find its keys in blocks of their own, or it must pick them out.
        weight = queue.weight() / self._share() * _HEADROOM
        partitions = int(weight * PARTITIONS_PER_BUDGET // self._memory)
        step = step._replace(depth=max(self._least_depth, partitions.bit_length()))
        return step if self._trying else queue.paced(step, job.executor.slots)

    def _take(self, units: list[MapUnit], done: Done) -> None:
        """All that a task has mapped is kept, even if the task then failed."""
        queue, tracker, ended = self._queue, self._tracker, done.ongoing_from is None
        tracker.note(done.observations, mapping=True)
        new = [mapped.batch for mapped in done.outcomes if mapped.batch]
        if new or done.observations.written:
            self._job.stage.store.record_progress(self._reuse.generation, new, tracker.unsaved())
        self.files += [mapped.files for mapped in done.outcomes]
        self.results += sum(mapped.results for mapped in done.outcomes)
        self._error, more = self._error or done.error, False
        for unit, mapped in zip(units, () if done.error else done.outcomes):
            self._advance(self._tally.advance(unit, mapped, ended))
            if not ended:
                queue.note_progress(unit, mapped)
            elif follow_ups := queue.follow_up(unit, mapped):
                queue.units.extendleft(follow_ups)
                more = True
            elif mapped.batch:
                self._skips += mapped.batch.merged.skips
        if self._planner.is_complete():
            self._check()
        elif more or self._error or len(self._skips) > self._job.spec.settings.max_bad_records:
            self._work.paused = True

    def _check(self) -> None:
        if self._error:
            raise self._error
        skips.check_number(self._job.spec.settings, self._skips, self._planner.plan.splits)

    def _share(self) -> float:
        """Of all batches, about so many are known."""
        return 1 if self._planner.is_complete() else self._planner.share or 1

    def _advance(self, splits: float) -> None:
        tally, planner = self._tally, self._planner
        self._done_splits += splits
        done = self._total * self._share() * self._done_splits / max(tally.splits, 1)
        step, self._shown = max(done - self._shown, 0), max(done, self._shown)
        expected = None if planner.is_complete() else planner.inputs.number
        self._listener.advance(step, tally.counts(self._tracker.memos, expected))
