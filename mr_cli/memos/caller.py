"""What happens when a memo is called, from a thread or from a task."""

import time
from collections.abc import Callable, Coroutine, Iterable, Iterator, Mapping
from concurrent.futures import Future
from contextlib import contextmanager
from contextvars import copy_context
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.dependencies.calls import MapCall, map_call, memo_call
from mr_cli.job import loader
from mr_cli.memos.arguments import Parameters
from mr_cli.memos.gathering import Gathering, Waiter
from mr_cli.memos.memo import Decorated
from mr_cli.memos.request import Request, checked
from mr_cli.memos.session import JobMemos

Given = tuple[Any, ...]
Named = dict[str, Any]

_detached: set[Any] = set()  # An event loop holds its tasks only weakly.


class Caller:
    def __init__(self, function: Any, inner: Any, version: object, batch: int | None) -> None:
        self._function, self._name, self._batch = function, inner.__name__, batch
        self._parameters, self._paid = Parameters(function), version is not None
        self._memo = None
        if job := loader.current:
            self._session = JobMemos.of(job)
            self._memo = self._session.add(Decorated(function, inner, version))

    def call(self, given: Given, named: Named) -> Any:
        items, given, named = self._items(given, named)
        if not self._memo:
            calls = self._unkept(items, given)
            return self._joined(calls, [self._function(*one, **named) for one in calls])
        request = self._request(items, given, named)
        request.find()
        if (call := self._gatherable()) and request.missing:

            def batch(items: list[Any]) -> Request:
                return self._complete(self._request(items, given, named), given, named)

            def start(items: list[Any]) -> Future[Any]:
                return gathering.threads.submit(copy_context().run, batch, items)

            with self._waiter(
                gathering := self._session.gathering(), request, call, start
            ) as waiter:
                gathering.wait(waiter).result()
        self._complete(request, given, named)
        return request.answers() if self._batch else request.answers()[0]

    async def call_async(self, given: Given, named: Named) -> Any:
        import asyncio

        items, given, named = self._items(given, named)
        if not self._memo:
            calls = self._unkept(items, given)
            return self._joined(calls, [await self._function(*one, **named) for one in calls])
        request = self._request(items, given, named)
        await self._step(request.find)
        if (call := self._gatherable()) and request.missing:
            loop = asyncio.get_running_loop()

            async def batch(items: list[Any]) -> Request:
                return await self._complete_async(self._request(items, given, named), given, named)

            def start(items: list[Any]) -> Future[Any]:
                outcome: Future[Any] = Future()
                loop.call_soon_threadsafe(_detach, batch(items), outcome)
                return outcome

            with self._waiter(
                gathering := self._session.gathering(), request, call, start
            ) as waiter:
                await asyncio.sleep(0)  # The other tasks of a `gather` join in this turn.
                await asyncio.wrap_future(gathering.wait(waiter))
        if request.missing:
            await self._complete_async(request, given, named)
        return request.answers() if self._batch else request.answers()[0]

    def _request(self, items: list[Any] | None, given: Given, named: Named) -> Request:
        assert self._memo
        return Request(self._session, self._memo, self._parameters, given, named, items)

    def _gatherable(self) -> MapCall | None:
        """The call of `map`, if it overlaps with others. Inside a memo a request holds claims."""
        if not self._batch or not (call := map_call.get()) or memo_call.get():
            return None
        call.siblings.batched = True
        return call

    @contextmanager
    def _waiter(
        self,
        gathering: Gathering,
        request: Request,
        call: MapCall,
        start: Callable[[list[Any]], Future[Any]],
    ) -> Iterator[Waiter]:
        context = copy_context()

        def begin(items: list[Any], records: tuple[Any, ...]) -> Future[Any]:
            (own := context.copy()).run(map_call.set, call._replace(records=records))
            return own.run(start, items)

        with self._session.flight.joined():
            waiter = gathering.join(request, call, self._batch or 1, begin)
            try:
                yield waiter
            finally:
                gathering.leave(waiter)

    def _complete(self, request: Request, given: Given, named: Named) -> Request:
        while request.missing:
            with self._session.flight.joined():
                try:
                    if claimed := request.claim(self._batch or 1):
                        with request.calling(bool(self._batch)) as returned:
                            returned.append(self._function(*self._with(claimed, given), **named))
                finally:
                    request.release()
            if request.missing and not claimed:
                time.sleep(request.pause())
        return request

    async def _complete_async(self, request: Request, given: Given, named: Named) -> Request:
        import asyncio

        async def once() -> bool:
            with self._session.flight.joined():
                try:
                    if claimed := await self._step(request.claim, self._batch or 1):
                        with request.calling(bool(self._batch)) as returned:
                            arguments = self._with(claimed, given)
                            returned.append(await self._function(*arguments, **named))
                finally:
                    await self._step(request.release)
            return bool(claimed)

        while request.missing:
            if not await (self._finished(once()) if self._paid else once()) and request.missing:
                await asyncio.sleep(request.pause())
        return request

    async def _finished(self, call: Coroutine[Any, Any, Any]) -> Any:
        """A paid call goes on for a while if its caller is cancelled."""
        import asyncio

        task = _detach(call, outcome := Future[Any]())
        try:
            return await asyncio.wrap_future(outcome)
        except asyncio.CancelledError:
            task.get_loop().call_later(self._session.grace(), task.cancel)
            raise

    async def _step(self, step: Callable[..., Any], *arguments: Any) -> Any:
        """A store on the network is asked from a thread."""
        if not self._session.answers.remote:
            return step(*arguments)
        import asyncio

        running = asyncio.ensure_future(asyncio.to_thread(step, *arguments))
        try:
            return await asyncio.shield(running)
        except asyncio.CancelledError:
            await asyncio.wait([running])  # Or a claim could be left behind.
            raise

    def _items(self, given: Given, named: Named) -> tuple[list[Any] | None, Given, Named]:
        """The items of a batch, and the arguments with the items in the first position."""
        if not self._batch:
            return None, given, named
        bound = self._parameters.signature.bind(*given, **named)
        items = bound.args[0] if bound.args else None
        if not isinstance(items, Iterable) or isinstance(items, str | bytes | Mapping):
            kind = type(items).__name__
            raise MrunError(f"the memo {self._name} takes a list of items first, not a {kind}")
        return list(items), bound.args, bound.kwargs

    def _with(self, items: list[Any], given: Given) -> tuple[Any, ...]:
        return (items, *given[1:]) if self._batch else given

    def _unkept(self, items: list[Any] | None, given: Given) -> list[tuple[Any, ...]]:
        """The calls to make outside a run."""
        if items is None or not self._batch:
            return [given]
        starts = range(0, len(items), self._batch)
        return [self._with(items[start : start + self._batch], given) for start in starts]

    def _joined(self, calls: list[tuple[Any, ...]], returned: list[Any]) -> Any:
        if not self._batch:
            return returned[0]
        parts = (checked(self._name, one, len(call[0])) for call, one in zip(calls, returned))
        return [answer for part in parts for answer in part]


def _detach(work: Coroutine[Any, Any, Any], outcome: Future[Any]) -> Any:
    """A task that nobody's cancellation reaches, and in which `sys.exit` does not stop the loop."""
    import asyncio

    async def settle() -> None:
        try:
            outcome.set_result(await work)
        except BaseException as error:
            outcome.set_exception(error)

    outcome.set_running_or_notify_cancel()
    _detached.add(task := asyncio.ensure_future(settle()))
    task.add_done_callback(_detached.discard)
    return task
