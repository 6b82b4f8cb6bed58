"""Keeping many calls of `map` in flight, for a job with `CONCURRENCY`."""

import threading
import time
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from queue import SimpleQueue
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.dependencies.calls import MapCall, follow_into_pools, map_call
from mr_cli.job.loader import Job
from mr_cli.worker.map.slow import Call


def call_concurrently(job: Job, calls: Iterator[Call], width: int) -> None:
    """After an error no call begins, but those in flight end, since they may have been paid for."""
    follow_into_pools()
    flight = _Flight(job)
    errors: list[BaseException] = []
    failed: list[Call] = []
    running = 0
    while True:
        while running < width and not (errors or failed):
            try:
                call = next(calls, None)
            except MrunError as error:  # An input cannot be read.
                errors.append(error)
                break
            if call is None:
                break
            flight.begin(call)
            running += 1
        if not running:
            break
        call = flight.ended.get()
        running -= 1
        if call.error and not call.split.may_skip(call.error):
            failed.append(call)
        else:
            call.split.settle(call)
    if failed:
        first = min(failed, key=lambda call: call.started)
        first.split.settle(first)
    if errors:
        raise errors[0]


class _Flight:
    def __init__(self, job: Job) -> None:
        self.ended: SimpleQueue[Call] = SimpleQueue()
        self._job = job
        self._calls: dict[Call, None] = {}  # In the order in which they began.
        self._lock = threading.Lock()

    def begin(self, call: Call) -> None:
        with self._lock:
            self._calls[call] = None
            self._tell_oldest()
        if self._job.async_map:
            self._job.async_map.start(self._awaited(call))
        else:
            _threads(self._job).submit(self._called, call)

    def _called(self, call: Call) -> None:
        map_call.set(MapCall(call.counters, call.record))
        call.run(self._job.map)
        self._end(call)

    async def _awaited(self, call: Call) -> None:
        assert self._job.async_map
        map_call.set(MapCall(call.counters, call.record))  # Each task has a context of its own.
        try:
            call.take(await self._job.async_map.pairs(call.split.subject, call.record))
        except BaseException as error:
            call.error = error
        call.seconds = time.monotonic() - call.started
        self._end(call)

    def _end(self, call: Call) -> None:
        with self._lock:
            del self._calls[call]
            self._tell_oldest()
        self.ended.put(call)

    def _tell_oldest(self) -> None:
        """The beacon holds one call, and the oldest is the first that can outlast `TIMEOUT`."""
        if beacon := self._job.beacon:
            oldest = next(iter(self._calls), None)
            beacon.set_start(oldest.started if oldest else 0)
            beacon.tell(f"map on {oldest.split.where(oldest.at)}" if oldest else "")


@cache
def _threads(job: Any) -> ThreadPoolExecutor:
    """They last as long as the worker, and with them whatever the job keeps for each thread."""
    return ThreadPoolExecutor(job.settings.concurrency, "map")
