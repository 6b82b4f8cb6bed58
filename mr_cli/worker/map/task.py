"""A task of the map phase: its batches, and the calls on single records that slow splits need."""

import time
from collections.abc import Callable, Iterator

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.map.batch import BatchMapper
from mr_cli.worker.map.budget import Budget
from mr_cli.worker.map.partial import Call

_HAND_IN_SECONDS = 0.5

HandIn = Callable[[int, list[Mapped]], None]  # From the unit with this number on.


class MapTask:
    def __init__(
        self, step: MapStep, job: Job, writer: SegmentWriter, hand_in: HandIn | None
    ) -> None:
        """`hand_in` gives the coordinator what is done so far, while the task goes on."""
        self.budget = Budget(step, bool(hand_in))
        self._step, self._job, self._writer, self._hand_in = step, job, writer, hand_in
        self._outcomes: list[Mapped] = []  # Of the first units.
        self._open: list[BatchMapper] = []  # The units after those, which have begun.
        self._handed_in = 0  # How many of the outcomes the coordinator has had.

    def run(self, units: list[MapUnit]) -> tuple[list[Mapped], MrunError | None]:
        """The outcomes of the first units. After an error, the last hold what was done of them."""
        job, error = self._job, None
        with job.calling({}):
            # mrun's own reading is not the job's, but the job's other threads must stay observed.
            job.observer.mute(True)
            try:
                if self._step.width:
                    self._call_concurrently(self._calls(units))
                for call in self._calls(units) if not self._step.width else ():
                    with job.calling(call.counters):
                        call.run(job.map)
                    call.split.settle(call)
            except MrunError as failure:
                error = failure
            while self._open:
                try:
                    self._close_first(merge=error is None)
                except MrunError as failure:
                    error = error or failure
        return self._outcomes, error

    def _calls(self, units: list[MapUnit]) -> Iterator[Call]:
        """Quick splits are mapped on the way. A unit begins while another's calls are in flight."""
        step, budget = self._step, self.budget
        deadline = time.monotonic() + step.seconds
        for unit in units:
            self._open.append(BatchMapper(step, self._job, self._writer, unit, budget))
            yield from self._open[-1].calls()
            self._close_settled()
            if budget.spent() or (not step.width and time.monotonic() > deadline):
                return

    def _call_concurrently(self, calls: Iterator[Call]) -> None:
        """After an error no call begins. Those in flight end, since they may have been paid for."""
        from mr_cli.worker.map.concurrency import InFlight

        flight, running = InFlight(self._job, siblings := self.budget.siblings), 0
        errors: list[MrunError] = []
        failed: list[Call] = []
        due = time.monotonic() + _HAND_IN_SECONDS
        while True:
            try:
                while running < self._step.width and not (errors or failed):
                    if (call := next(calls, None)) is None:
                        break
                    flight.begin(call)
                    running += 1
                if running < self._step.width:
                    siblings.drain(running)
                if not running:
                    break
                if call := flight.next_ended(_HAND_IN_SECONDS):
                    running -= 1
                    if call.error and not call.split.bad.may_skip(call.error):
                        failed.append(call)
                    else:
                        call.split.settle(call)
                if time.monotonic() > due:
                    self._give_progress()
                    due = time.monotonic() + _HAND_IN_SECONDS
            except MrunError as error:  # An input cannot be read, or `combine` has raised.
                errors.append(error)
        if failed:
            first = min(failed, key=lambda call: call.started)
            first.split.settle(first)
        if errors:
            raise errors[0]

    def _give_progress(self) -> None:
        if self._hand_in:
            self._close_settled()
            closed = self._outcomes[self._handed_in :]
            self._hand_in(self._handed_in, [*closed, *(mapper.progress() for mapper in self._open)])
            self._outcomes[self._handed_in :] = [mapped.without_news() for mapped in closed]
            self._handed_in = len(self._outcomes)

    def _close_settled(self) -> None:
        while self._open and self._open[0].is_settled():
            self._close_first(merge=True)

    def _close_first(self, merge: bool) -> None:
        mapper = self._open.pop(0)
        try:
            self._outcomes.append(mapper.finish(merge))
        except MrunError:
            self._outcomes.append(mapper.hand_in())
            raise
