"""The loop that keeps an executor busy with the tasks of one phase."""

import os
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from mr_cli.engine.stage import LoadedJob
from mr_cli.protocol.steps import MapStep, Step
from mr_cli.protocol.tasks import Done, Task
from mr_cli.store.segments import Segments

Divide = Callable[[Any, int], list[Any]]  # Cuts a unit into at most so many.

_TASK_SECONDS = 0.1  # Short enough to share work evenly, and long enough to hide a round trip.
_TASKS_PER_SECOND = 200  # What one coordinator passes with ease, even through Dask.
_FIRST_UNITS = 16  # In a task, until tasks have shown how many units they get through.


def task_seconds(slots: int) -> float:
    return max(_TASK_SECONDS, slots / _TASKS_PER_SECOND)


class Lanes:
    """Shares a job's CONCURRENCY among tasks.

    Calls that only wait are best made from one process. More are used if it proves busy.
    """

    def __init__(self, concurrency: int) -> None:
        self.number = 1
        self.free = self._concurrency = concurrency

    def take(self, running: int) -> int:
        """The width of a task that begins beside so many others."""
        width = -(-self.free // (self.number - running))
        self.free -= width
        return width

    def give_back(self, width: int, busy: bool, slots: int) -> None:
        self.free += width
        self.number = min(self.number * (1 + busy), self._concurrency, max(slots, self.number))


def dispatch(
    job: LoadedJob,
    segments: Segments,
    step: Callable[[], Step],
    queue: deque[Any],
    divide: Divide | None = None,
    lanes: Lanes | None = None,
) -> Iterator[tuple[list[Any], Done]]:
    """Yield each answer with the units that it tells of. The caller may add to the queue."""
    executor, phase, modules = job.executor, os.urandom(8).hex(), job.modules()
    running, most = 0, _FIRST_UNITS
    while queue or running:
        slots = lanes.number if lanes else executor.slots
        idle = slots - running
        if divide and 0 < len(queue) < idle:
            parts = -(-idle // len(queue))
            for _ in range(len(queue)):
                queue.extend(divide(queue.popleft(), parts))
        share = -(-len(queue) // slots)
        # A task with many calls in flight must not run out of units. One that can go on gets all.
        goes_on = bool(lanes) and executor.takes_early_answers
        if not (goes_on and slots == 1):
            share = min(max(most, _FIRST_UNITS + lanes.free) if lanes else most, share)
        while queue and running < slots and (not lanes or lanes.free):
            units = [queue.popleft() for _ in range(min(share, len(queue)))]
            seconds = task_seconds(executor.slots)
            task = Task(phase, segments, modules, step(), units, seconds, goes_on)
            if lanes and isinstance(task.step, MapStep):
                task = task._replace(step=task.step._replace(width=lanes.take(running)))
            executor.submit(task)
            running += 1
        task, done = executor.wait()
        if done.ongoing_from is not None:
            yield task.units[done.ongoing_from :], done
            continue
        running -= 1
        if lanes and isinstance(task.step, MapStep):
            lanes.give_back(task.step.width, done.busy, executor.slots)
        reached = len(done.outcomes)
        queue.extendleft(reversed(task.units[reached:]))
        most = max(most, 2 * reached) if reached == len(task.units) else reached + 1
        yield task.units[:reached], done


def in_order(job: LoadedJob, segments: Segments, step: Step, units: list[Any]) -> Iterator[Any]:
    """Each unit's outcome, as soon as those before it are done."""
    waiting = deque(units)
    early: dict[int, Any] = {}
    for finished, done in dispatch(job, segments, lambda: step, deque(units)):
        if done.error:
            raise done.error
        early.update(zip(map(id, finished), done.outcomes))
        while waiting and id(waiting[0]) in early:
            yield early.pop(id(waiting.popleft()))
