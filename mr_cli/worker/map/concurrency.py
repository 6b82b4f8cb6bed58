"""The calls of `map` that are in flight, for a job with `CONCURRENCY`."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import cache
from queue import Empty, SimpleQueue
from typing import Any

from mr_cli.dependencies.calls import MapCall, Siblings, follow_into_pools, map_call
from mr_cli.job.loader import Job
from mr_cli.worker.map.partial import Call


class InFlight:
    def __init__(self, job: Job, siblings: Siblings) -> None:
        follow_into_pools()
        self._job, self._siblings = job, siblings
        self._calls: dict[Call, None] = {}  # In the order in which they began.
        self._ended: SimpleQueue[Call] = SimpleQueue()
        self._lock = threading.Lock()

    def begin(self, call: Call) -> None:
        with self._lock:
            self._calls[call] = None
            self._tell_oldest()
        if self._job.async_map:
            self._job.async_map.start(self._awaited(call))
        else:
            _threads(self._job).submit(self._called, call)

    def next_ended(self, seconds: float) -> Call | None:
        with suppress(Empty):
            return self._ended.get(timeout=seconds)
        return None

    def _called(self, call: Call) -> None:
        map_call.set(MapCall(call.counters, (call.record,), self._siblings))
        call.run(self._job.map)
        self._end(call)

    async def _awaited(self, call: Call) -> None:
        assert self._job.async_map
        map_call.set(MapCall(call.counters, (call.record,), self._siblings))
        try:
            returned = await self._job.async_map.pairs(call.split.subject, call.record)
        except BaseException as error:
            call.error, call.seconds = error, time.monotonic() - call.started
        else:
            call.run(lambda subject, record: returned)
        self._end(call)

    def _end(self, call: Call) -> None:
        with self._lock:
            del self._calls[call]
            self._tell_oldest()
        self._ended.put(call)

    def _tell_oldest(self) -> None:
        """The status tells of one call, and the oldest is the first that can outlast `TIMEOUT`."""
        if call_status := self._job.call_status:
            oldest = next(iter(self._calls), None)
            call_status.set_start(oldest.started if oldest else 0)
            call_status.tell(f"map on {oldest.split.where(oldest.at)}" if oldest else "")


@cache
def _threads(job: Any) -> ThreadPoolExecutor:
    """They last as long as the worker, and with them whatever the job keeps for each thread."""
    return ThreadPoolExecutor(job.settings.concurrency, "map")
