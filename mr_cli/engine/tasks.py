"""Tasks, and the loop that keeps an executor busy with them.

A phase is a *step* applied to a queue of *units*. A task takes several units and gives back
those that it did not reach in time, so tasks size themselves to whatever the job costs.
"""

from __future__ import annotations

import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from mr_cli.errors import MrunError
from mr_cli.store.segments import Segments, SegmentWriter

if TYPE_CHECKING:
    from mr_cli.executors.base import Executor
    from mr_cli.job.loader import Job
    from mr_cli.job.recorder import Observations

_TASK_SECONDS = 0.1
_TASKS_PER_SECOND = 200  # What one coordinator passes with ease, even through Dask.
_FIRST_UNITS = 16


class Step(Protocol):
    def start(self, job: Job, writer: SegmentWriter) -> Callable[[Any], Any]:
        """The function that turns a unit into its outcome."""


class PartlyDone(Exception):
    """A unit failed after work that is worth keeping."""

    def __init__(self, outcome: object, error: MrunError) -> None:
        self.outcome = outcome
        self.error = error


class Done(NamedTuple):
    outcomes: list[Any]  # For the first units of the task.
    error: MrunError | None
    observations: Observations


class Task(NamedTuple):
    phase: str  # Unique to one phase of one run.
    segments: Segments
    modules: dict[str, str]  # Earlier jobs, whose classes may turn up in values.
    step: Step
    units: list[Any]
    mapping: bool = True  # Whether what the job reads belongs to its map side.
    seconds: float = _TASK_SECONDS

    def run(self, job: Job) -> Done:
        job.add_jobs(self.modules)
        job.observer.begin_task()
        writer = SegmentWriter(self.segments)
        work = self.step.start(job, writer)
        deadline = time.monotonic() + self.seconds
        outcomes, error = [], None
        try:
            for unit in self.units:
                outcomes.append(work(unit))
                if time.monotonic() > deadline:
                    break
        except PartlyDone as partly:
            outcomes.append(partly.outcome)
            error = partly.error
        except MrunError as failure:
            error = failure
        writer.flush()
        return Done(outcomes, error, job.observer.news(self.phase, self.mapping))


def task_seconds(slots: int) -> float:
    """After this long, a task begins no further unit."""
    return max(_TASK_SECONDS, slots / _TASKS_PER_SECOND)


def drive(
    executor: Executor,
    template: Task,
    queue: deque[Any],
    divide: Callable[[Any, int], list[Any]] | None = None,
) -> Iterator[tuple[list[Any], Done]]:
    """Yield each task's finished units with its answer. The caller may add to the queue.

    `divide` cuts a unit into at most so many, for when workers would be left idle.
    """
    running, most = 0, _FIRST_UNITS
    while queue or running:
        idle = executor.slots - running
        if divide and 0 < len(queue) < idle:
            parts = -(-idle // len(queue))
            for _ in range(len(queue)):
                queue.extend(divide(queue.popleft(), parts))
        share = min(most, -(-len(queue) // executor.slots))
        while queue and running < executor.slots:
            units = [queue.popleft() for _ in range(min(share, len(queue)))]
            executor.submit(template._replace(units=units, seconds=task_seconds(executor.slots)))
            running += 1
        task, done = executor.wait()
        running -= 1
        reached = len(done.outcomes)
        queue.extendleft(reversed(task.units[reached:]))
        most = max(most, 2 * reached) if reached == len(task.units) else reached + 1
        yield task.units[:reached], done
