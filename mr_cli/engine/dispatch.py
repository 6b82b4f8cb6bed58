"""The loop that keeps an executor busy with the tasks of one phase, or of several at once."""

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


class Work:
    """The units of one phase. It is true while any waits or runs, and more may be added."""

    def __init__(
        self,
        step: Callable[[], Step],
        queue: deque[Any],
        lanes: Lanes | None = None,
        goes_on: bool = False,
    ) -> None:
        """With `goes_on` or `lanes`, its tasks may answer before they end."""
        self.queue, self.running, self.phase = queue, 0, os.urandom(8).hex()
        self.divide: Divide | None = None  # For when there are fewer units than idle workers.
        self.paused = False
        self._step, self._lanes, self._goes_on = step, lanes, goes_on or bool(lanes)
        self._most = _FIRST_UNITS

    def __bool__(self) -> bool:
        return bool(self.running or (self.queue and not self.paused))

    def submit(self, job: LoadedJob, segments: Segments, taken: int) -> None:
        """Give a task to each idle worker. Other phases have `taken` some."""
        executor, queue, lanes = job.executor, self.queue, self._lanes
        slots = lanes.number if lanes else executor.slots
        idle = slots - taken - self.running
        if self.paused or not queue or idle <= 0:
            return
        if self.divide and len(queue) < idle:
            parts = -(-idle // len(queue))
            for _ in range(len(queue)):
                queue.extend(self.divide(queue.popleft(), parts))
        share = -(-len(queue) // slots)
        # A task with many calls in flight must not run out of units. One that can go on gets all.
        goes_on = self._goes_on and executor.takes_early_answers
        if not (lanes and goes_on and slots == 1):
            share = min(max(self._most, _FIRST_UNITS + lanes.free) if lanes else self._most, share)
        while queue and self.running + taken < slots and (not lanes or lanes.free):
            units = [queue.popleft() for _ in range(min(share, len(queue)))]
            seconds = task_seconds(executor.slots)
            task = Task(self.phase, segments, job.modules(), self._step(), units, seconds, goes_on)
            if lanes and isinstance(task.step, MapStep):
                task = task._replace(step=task.step._replace(width=lanes.take(self.running)))
            executor.submit(task)
            self.running += 1

    def answered(self, task: Task, done: Done, slots: int) -> list[Any]:
        """The units that the answer tells of. Those that the task has not reached wait again."""
        if done.ongoing_from is not None:
            return task.units[done.ongoing_from :]
        self.running -= 1
        if self._lanes and isinstance(task.step, MapStep):
            self._lanes.give_back(task.step.width, done.busy, slots)
        reached = len(done.outcomes)
        self.queue.extendleft(reversed(task.units[reached:]))
        self._most = max(self._most, 2 * reached) if reached == len(task.units) else reached + 1
        return task.units[:reached]


def dispatch(
    job: LoadedJob, segments: Segments, *works: Work
) -> Iterator[tuple[Work, list[Any], Done]]:
    """Yield each answer with its work and its units. Earlier works get idle workers first."""
    while any(works):
        for work in works:
            work.submit(job, segments, sum(other.running for other in works) - work.running)
        task, done = job.executor.wait()
        work = next(work for work in works if work.phase == task.phase)
        yield work, work.answered(task, done, job.executor.slots), done


def in_order(job: LoadedJob, segments: Segments, step: Step, units: list[Any]) -> Iterator[Any]:
    """Each unit's outcome, as soon as those before it are done."""
    waiting = deque(units)
    early: dict[int, Any] = {}
    for _, finished, done in dispatch(job, segments, Work(lambda: step, deque(units))):
        if done.error:
            raise done.error
        early.update(zip(map(id, finished), done.outcomes))
        while waiting and id(waiting[0]) in early:
            yield early.pop(id(waiting.popleft()))
