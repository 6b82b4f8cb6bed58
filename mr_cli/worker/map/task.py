"""A task of the map phase: its batches, their calls of `map`, and when to hand in."""

import time
from collections.abc import Iterator

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.map.batch import BatchMapper, Budget
from mr_cli.worker.map.slow import Call


def map_batches(
    step: MapStep, job: Job, writer: SegmentWriter, units: list[MapUnit]
) -> tuple[list[Mapped], MrunError | None]:
    """The outcomes of the first units. After an error, the last holds what was done of it."""
    budget, outcomes, error = Budget(step), [], None
    deadline = time.monotonic() + step.seconds

    def calls(together: list[MapUnit], begun: list[BatchMapper]) -> Iterator[Call]:
        for unit in together:
            if not (begun and budget.spent()):
                begun.append(BatchMapper(step, job, writer, unit, budget))
                yield from begun[-1].calls()

    # With many calls in flight, those of the next batch must begin before this one's have ended.
    for together in [units] if step.width else ([unit] for unit in units):
        begun: list[BatchMapper] = []
        try:
            _make(job, calls(together, begun), step.width)
        except MrunError as failure:
            error = failure
        for mapper in begun:
            try:
                outcomes.append(mapper.finish(merge=error is None))
            except MrunError as failure:
                error = error or failure
                outcomes.append(mapper.hand_in())
        if error or budget.spent() or time.monotonic() > deadline:
            break
    return outcomes, error


def _make(job: Job, calls: Iterator[Call], width: int) -> None:
    with job.calling({}):
        # mrun's own reading is not the job's, but the job's other threads must stay observed.
        job.observer.mute(True)
        if width:
            from mr_cli.worker.map.in_flight import call_concurrently

            return call_concurrently(job, calls, width)
        for call in calls:
            with job.calling(call.counters):
                call.run(job.map)
            call.split.settle(call)
