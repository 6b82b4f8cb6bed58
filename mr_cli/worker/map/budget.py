"""How long a task of the map phase goes on, before it gives the rest of its work back."""

import time

from mr_cli.dependencies.calls import Siblings
from mr_cli.protocol.steps import MapStep
from mr_cli.worker.map.pace import SLOW_SECONDS

# A task ends with a wait for its slowest call, so one with many in flight must last a while.
_CALLS_PER_SLOT, _LEAST_CONCURRENT_SECONDS = 8, 0.5
_BUSY_SHARE = 0.7  # Of a core.


class Budget:
    def __init__(self, step: MapStep, can_hand_in: bool) -> None:
        """`can_hand_in` tells whether the task can hand work in without ending."""
        self.calls = 0  # Of single records.
        self.siblings = Siblings(step.width)
        self._step, self._can_hand_in = step, can_hand_in
        self._began, self._processed = time.monotonic(), time.process_time()

    def spent(self) -> bool:
        step, seconds = self._step, time.monotonic() - self._began
        if step.width:
            if self.calls < _CALLS_PER_SLOT * step.width or seconds < _LEAST_CONCURRENT_SECONDS:
                return False
            # Calls that only wait gain nothing from another worker, so they flow on in this one.
            return not self._can_hand_in or (step.has_others and self.busy())
        slow = seconds > max(step.least_seconds, self.calls * SLOW_SECONDS)
        spent = seconds > step.seconds or (slow and self.calls >= step.calls)
        return spent and self.calls > 0 and step.calls > 0

    def busy(self) -> bool:
        """Whether the task has kept its core busy for a while, and another worker would help."""
        if self.siblings.batched and self._can_hand_in:
            return False  # A second worker would load a second model, and halve the batches.
        seconds, processed = time.monotonic() - self._began, time.process_time() - self._processed
        return seconds >= _LEAST_CONCURRENT_SECONDS and processed > _BUSY_SHARE * seconds
