"""Telling from the clock whether a split is quick or slow to map."""

import time

SLOW_SECONDS = 0.0003  # For one record. Handling it by itself then adds only a few percent.
_SLOW_RANGES = 3  # In a row, since one may be slow for an import or a busy machine.
_LONG_CALL_SECONDS = 0.5  # One such call is enough to make a split slow.
_LONG_SPLIT_SECONDS = 2  # So is this, if its records are `worth_keeping` one by one.
_COSTLY_RANGE_SECONDS = 0.015  # A range that takes longer may hold a call that was paid for.


class Pace:
    """That of one split, as of its latest range. It may be neither quick nor slow."""

    def __init__(self) -> None:
        self.quick = False  # Nothing that has been mapped so far is worth keeping.
        self.slow = False  # The records that are left should be mapped one by one.
        self._began = self._last = time.monotonic()
        self._records = self._slow_ranges = 0
        self._longest = 0.0  # The seconds of any one range.

    def note(self, records: int) -> None:
        """So many have been mapped since the last call."""
        now = time.monotonic()
        seconds, total, self._last = now - self._last, now - self._began, now
        self._records += records
        self._slow_ranges = self._slow_ranges + 1 if seconds > records * SLOW_SECONDS else 0
        costly = worth_keeping(total, self._records)
        self._longest = max(self._longest, seconds)
        self.quick = not costly and self._longest < _COSTLY_RANGE_SECONDS
        self.slow = (
            self._slow_ranges >= _SLOW_RANGES
            or seconds > records * _LONG_CALL_SECONDS
            or (costly and total > _LONG_SPLIT_SECONDS)
        )


def worth_keeping(seconds: float, records: int) -> bool:
    """Whether mapping records takes longer than finding their ranges again would."""
    return seconds > records * SLOW_SECONDS / 5
