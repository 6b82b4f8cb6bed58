"""Filling a memo's batches with the unknown items of all the calls of `map` that overlap."""

import sys
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import islice
from typing import Any, Protocol

from mr_cli.dependencies.calls import MapCall, Siblings

# A call that has not come may be held up by one that has, as by a lock. So a batch goes as it is
# once nothing has joined it for this long. Each wait in vain halves the next.
_MOST_PATIENCE, _LEAST_PATIENCE = 0.05, 0.0005


class Asking(Protocol):
    kind: bytes  # Equal for requests that differ in nothing but their items.
    missing: dict[bytes, Any]

    def share(self, key: bytes, batch: Any) -> None: ...


# Begins a batch of these items, for calls with these records. The future gives what to `share`.
Begin = Callable[[list[Any], tuple[Any, ...]], Future[Any]]


class Waiter:
    """A request that waits for its items' batches."""

    def __init__(self, request: Asking, call: MapCall, begin: Begin) -> None:
        self.request, self.call, self.begin = request, call, begin
        self.wanted = set(request.missing)
        self.waiting = False
        # Whatever the request still lacks by then, it must ask for alone.
        self.done: Future[None] = Future()
        self.done.set_running_or_notify_cancel()


class _Group:
    """The waiters whose calls differ in nothing but their items."""

    def __init__(self, size: int) -> None:
        self.size = size
        self.waiters: set[Waiter] = set()
        self.owners: dict[bytes, list[Waiter]] = {}  # Of each item that is queued or running.
        self.queued: dict[bytes, Any] = {}
        self.running = 0  # Batches.
        self.stirred = 0.0  # When a waiter last joined, or a batch last ended.


class Gathering:
    """A batch goes when it is full, or when no call is left that could add to it."""

    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._groups: dict[bytes, _Group] = {}
        self._waiting: dict[int, int] = {}  # How many waiters wait, by the id of their call.
        self._siblings = Siblings(0)
        self._patience = _MOST_PATIENCE
        self.threads = ThreadPoolExecutor(sys.maxsize, "batch")  # `_is_due` limits their number.
        threading.Thread(target=self._dispatch, daemon=True).start()

    def join(self, request: Asking, call: MapCall, size: int, begin: Begin) -> Waiter:
        waiter = Waiter(request, call, begin)
        with self._changed:
            self._siblings, call.siblings.listener = call.siblings, self._wake
            group = self._groups.setdefault(request.kind, _Group(size))
            group.waiters.add(waiter)
            for key, item in request.missing.items():
                if key not in group.owners:
                    group.queued[key] = item
                group.owners.setdefault(key, []).append(waiter)
            group.stirred = time.monotonic()
        return waiter

    def wait(self, waiter: Waiter) -> Future[None]:
        """Tell that the waiter's call has nothing more to add."""
        with self._changed:
            if not waiter.done.done():
                waiter.waiting = True
                self._waiting[id(waiter.call)] = self._waiting.get(id(waiter.call), 0) + 1
                self._changed.notify()
        return waiter.done

    def leave(self, waiter: Waiter, error: BaseException | None = None) -> None:
        with self._changed:
            if waiter.done.done():
                return
            group, call = self._groups[waiter.request.kind], id(waiter.call)
            group.waiters.remove(waiter)
            if waiter.waiting and (others := self._waiting.pop(call) - 1):
                self._waiting[call] = others
            for key in waiter.wanted:
                group.owners[key].remove(waiter)
                if not group.owners[key] and key in group.queued:
                    del group.owners[key], group.queued[key]
            if error:
                waiter.done.set_exception(error)
            else:
                waiter.done.set_result(None)

    def _wake(self) -> None:
        with self._changed:
            self._changed.notify()

    def _dispatch(self) -> None:
        with self._changed:
            while True:
                for kind, group in list(self._groups.items()):
                    while self._is_due(group):
                        self._begin(group)
                    if not (group.waiters or group.running):
                        del self._groups[kind]
                idle = any(group.queued and not group.running for group in self._groups.values())
                self._changed.wait(self._patience if idle else None)

    def _is_due(self, group: _Group) -> bool:
        # Gathering must not put more calls in flight than the waiters would have made alone.
        if not group.queued or group.running >= len(group.waiters):
            return False
        # When a running batch ends, its records make way for new ones.
        complete = len(self._waiting) >= self._siblings.calls and not (
            group.running and self._siblings.refilled
        )
        if complete or len(group.queued) >= group.size:
            self._patience = _MOST_PATIENCE
            return True
        if group.running or time.monotonic() < group.stirred + self._patience:
            return False
        self._patience = max(self._patience / 2, _LEAST_PATIENCE)
        return True

    def _begin(self, group: _Group) -> None:
        keys = list(islice(group.queued, group.size))
        waiters = list(dict.fromkeys(waiter for key in keys for waiter in group.owners[key]))
        records = tuple(record for waiter in waiters for record in waiter.call.records)
        group.running += 1
        batch = waiters[0].begin([group.queued.pop(key) for key in keys], records)
        batch.add_done_callback(lambda _: self._end(group, keys, waiters, batch))

    def _end(
        self, group: _Group, keys: list[bytes], waiters: list[Waiter], batch: Future[Any]
    ) -> None:
        answered = None if (error := batch.exception()) else batch.result()
        with self._changed:
            group.running -= 1
            group.stirred = time.monotonic()
            owners = [(key, waiter) for key in keys for waiter in group.owners.pop(key)]
            for key, waiter in owners:
                waiter.wanted.remove(key)
                if answered:
                    waiter.request.share(key, answered)
            for _, waiter in owners:
                # Only by asking alone can each of several waiters learn whether it is at fault.
                if not (answered and waiter.wanted):
                    self.leave(waiter, error if waiters == [waiter] else None)
            self._changed.notify()
