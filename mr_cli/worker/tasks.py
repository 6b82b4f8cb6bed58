"""Carrying out a task. Each step's code is imported when it is first needed."""

import time
from collections.abc import Callable, Iterable
from functools import partial
from importlib import import_module
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.protocol import steps
from mr_cli.protocol.tasks import Done, Task
from mr_cli.store.segments import Pack, Segments, SegmentWriter, Verbatim
from mr_cli.worker.secrets import without_secrets

# For each step, the function that turns a unit into its outcome.
_FUNCTIONS = {
    steps.SurveyStep: ("surveying", "survey"),
    steps.CutStep: ("cutting", "cut"),
    steps.CheckStep: ("rules.step", "check"),
    steps.ReduceStep: ("reduce.partition", "reduce_partition"),
    steps.SortStep: ("reduce.sorter", "sort"),
    steps.DraftStep: ("drafting", "draft"),
    steps.ValuesStep: ("origins", "values"),
    steps.RecordsStep: ("origins", "records"),
}


class _Writer(SegmentWriter):
    """Refuses to store a secret."""

    def __init__(self, segments: Segments, job: Job) -> None:
        super().__init__(segments)
        self._secrets = job.observer.recorder.secrets

    def add(self, blobs: Iterable[bytes | Verbatim], compress: bool = True) -> Pack:
        return super().add(map(without_secrets, blobs) if self._secrets else blobs, compress)


def run_task(task: Task, job: Job, answer_early: Callable[[Done], None] | None = None) -> Done:
    job.add_jobs(task.modules)
    writer = _Writer(task.segments, job)
    job.begin_task(task.phase)

    def done(outcomes: list[Any], error: MrunError | None, ongoing_from: int | None = None) -> Done:
        if job.memos and job.memos.refusal:  # The job may have caught it, and gone on without.
            outcomes, error = [], job.memos.refusal
        writer.flush()
        observations = job.end_task(task.phase, steps.on_map_side(task.step), error)
        return Done(outcomes, error, observations, ongoing_from=ongoing_from)

    def last(outcomes: list[Any], error: MrunError | None) -> Done:
        if job.memos:
            job.memos.await_calls()
        return done(outcomes, error)

    def hand_in(first: int, outcomes: list[Any]) -> None:
        assert answer_early
        answer_early(done(outcomes, None, first))
        job.begin_task(task.phase)

    early = hand_in if answer_early and task.may_go_on else None
    if not isinstance(task.step, steps.MapStep):
        return last(*_each_unit(task, job, writer, early))
    from mr_cli.worker.map.task import MapTask

    # It may have several units under way at once.
    mapping = MapTask(task.step, job, writer, early)
    return last(*mapping.run(task.units))._replace(busy=mapping.budget.busy())


def _each_unit(
    task: Task, job: Job, writer: SegmentWriter, hand_in: Callable[[int, list[Any]], None] | None
) -> tuple[list[Any], MrunError | None]:
    module, name = _FUNCTIONS[type(task.step)]
    function = getattr(import_module(f"mr_cli.worker.{module}"), name)
    outcomes, deadline = list[Any](), time.monotonic() + task.seconds
    if hand_in:  # The step can tell of a unit that it has only begun.
        function = partial(function, tell=lambda begun: hand_in(0, [*outcomes, begun]))
    try:
        for unit in task.units:
            outcomes.append(function(task.step, job, writer, unit))
            if time.monotonic() > deadline:
                break
    except MrunError as error:
        return outcomes, error
    return outcomes, None
