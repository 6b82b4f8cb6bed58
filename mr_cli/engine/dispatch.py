"""The loop that keeps an executor busy with the tasks of one phase."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from mr_cli.engine.stage import LoadedJob
from mr_cli.protocol.steps import Step
from mr_cli.protocol.tasks import Done, Task
from mr_cli.store.segments import Segments

Divide = Callable[[Any, int], list[Any]]  # Cuts a unit into at most so many.

_TASK_SECONDS = 0.1
_TASKS_PER_SECOND = 200  # What one coordinator passes with ease, even through Dask.
_FIRST_UNITS = 16


def task_seconds(slots: int) -> float:
    return max(_TASK_SECONDS, slots / _TASKS_PER_SECOND)


def dispatch(
    job: LoadedJob, segments: Segments, step: Step, queue: deque[Any], divide: Divide | None = None
) -> Iterator[tuple[list[Any], Done]]:
    """Yield each task's finished units with its answer. The caller may add to the queue."""
    executor, phase, modules = job.executor, os.urandom(8).hex(), job.modules()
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
            seconds = task_seconds(executor.slots)
            executor.submit(Task(phase, segments, modules, step, units, seconds))
            running += 1
        task, done = executor.wait()
        running -= 1
        reached = len(done.outcomes)
        queue.extendleft(reversed(task.units[reached:]))
        most = max(most, 2 * reached) if reached == len(task.units) else reached + 1
        yield task.units[:reached], done


def in_order(job: LoadedJob, segments: Segments, step: Step, units: list[Any]) -> Iterator[Any]:
    """Each unit's outcome, as soon as those before it are done."""
    waiting = deque(units)
    early: dict[int, Any] = {}
    for finished, done in dispatch(job, segments, step, deque(units)):
        if done.error:
            raise done.error
        early.update(zip(map(id, finished), done.outcomes))
        while waiting and id(waiting[0]) in early:
            yield early.pop(id(waiting.popleft()))
