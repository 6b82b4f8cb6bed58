"""The calls of `map` and of memos that are under way, and following them into thread pools."""

from _thread import get_ident
from collections.abc import Callable, Collection
from contextvars import ContextVar
from functools import cache, wraps
from typing import Any, NamedTuple

from mr_cli.store.records import Counters, Dependencies

Line = tuple[str, int]  # In one of the job's own files.


class Siblings:
    """The calls of `map` that one task has in flight, as far as a memo's batches need to know."""

    def __init__(self, width: int) -> None:
        self.calls = width  # A slot that is about to be refilled counts as one.
        self.refilled = True  # Whether further records wait for a slot.
        self.batched = False  # Whether one of them has asked a memo that takes batches.
        self.listener: Callable[[], None] = lambda: None

    def drain(self, calls: int) -> None:
        """No call is left to begin, and so many are still in flight."""
        self.calls, self.refilled = calls, False
        self.listener()


class MapCall(NamedTuple):
    """What belongs to one call of `map`, and not to those that overlap with it."""

    counters: Counters
    records: tuple[Any, ...]  # Its own. A gathered batch works for those of several calls.
    siblings: Siblings


class MemoCall:
    def __init__(self, outer: "MemoCall | None", keys: set[tuple[str, bytes]]) -> None:
        self.outer, self.keys = outer, keys
        self.ran: set[Line] = set()  # Where the job's functions that it has run are defined.
        self.words: set[str] = set()  # The strings among its arguments, which may name files.
        self.folders: tuple[str, ...] = ()  # Each `Path` among them, with a slash at its end.
        self.read: Dependencies = {}
        self.named: Dependencies = {}  # The files that it has read, and that its arguments name.
        # What the memos that it has called rest on for all their calls, with the ids of those
        # bases. The ones that earlier calls have `absorbed` are not gone through again.
        self.shared: Dependencies = {}
        self.absorbing: set[bytes] = set()
        self.absorbed: Collection[bytes] = ()
        self.counts: Counters = {}  # They are kept with the answer, and counted at each use.


map_call: ContextVar[MapCall | None] = ContextVar("map_call", default=None)  # With CONCURRENCY.
memo_call: ContextVar[MemoCall | None] = ContextVar("memo_call", default=None)
in_flight: set[MemoCall] = set()
_main_thread = get_ident()


def memo_calls() -> Collection[MemoCall]:
    """Those that this thread may be working for. One that the job has started has no context."""
    if call := memo_call.get():
        return (call,)
    if not in_flight or map_call.get() or get_ident() == _main_thread:
        return ()
    return list(in_flight)


@cache
def follow_into_pools() -> None:
    """For good. Python gives a pool's work none of the context of the code that submits it.

    Copying all of that would change what the job's own context variables hold.
    """
    from concurrent import futures
    from concurrent.futures import Future, ThreadPoolExecutor

    plain: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(plain)
    def submit(pool: Any, work: Callable[..., Any], /, *rest: Any, **named: Any) -> Future[Any]:
        # Another interpreter shares no objects with this one, so its work must be picklable.
        if isinstance(pool, getattr(futures, "InterpreterPoolExecutor", ())):
            return plain(pool, work, *rest, **named)
        of_map, of_memo = map_call.get(), memo_call.get()

        def followed() -> Any:
            map_call.set(of_map)
            memo_call.set(of_memo)
            return work(*rest, **named)

        return plain(pool, followed)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
