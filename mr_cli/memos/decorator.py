"""`@memo`, which keeps each answer of a function on disk."""

import inspect
import time
from collections.abc import Callable, Iterable, Mapping
from functools import partial, wraps
from typing import Any, TypeVar, cast, overload

from mr_cli.base.errors import MrunError, UsageError
from mr_cli.dependencies.values import Encoder
from mr_cli.job import loader
from mr_cli.memos.arguments import Parameters
from mr_cli.memos.memo import Decorated
from mr_cli.memos.request import Request, checked
from mr_cli.memos.session import Session

F = TypeVar("F", bound=Callable[..., Any])


@overload
def memo(function: F, /) -> F: ...
@overload
def memo(*, version: object = None, batch: int | None = None) -> Callable[[F], F]: ...
def memo(function: Any = None, /, *, version: object = None, batch: int | None = None) -> Any:
    """Keep the function's answers in `fs/memo/`, so that no call is made twice.

    An answer is served while all the code, values and files that went into it are unchanged. With
    `version`, a change stops the run in place of calling again, and packages do not count. With
    `batch`, the function takes a list of at most so many items, and returns an answer for each.
    Outside a run, the function is simply called.
    """
    (plainness := Encoder(())).digest(version)
    if plainness.opaque or plainness.code:
        raise UsageError(
            f"a memo's version is a plain value such as 1 or (1, MODEL), not {version!r}"
        )
    if batch is not None and (type(batch) is not int or batch < 1):
        raise UsageError(f"a memo's batch is a whole number above 0, not {batch!r}")
    if function is None:
        return partial(memo, version=version, batch=batch)
    inner = inspect.unwrap(function)
    if not inspect.isroutine(inner) or inspect.ismethod(inner):
        advice = "Call it from a `def`." if callable(function) else "Write `@memo(version=1)`."
        raise UsageError(f"memo takes a function, not {function!r}. {advice}")
    if inspect.isgeneratorfunction(inner) or inspect.isasyncgenfunction(inner):
        raise UsageError(f"the memo {inner.__name__} yields. Let it return a list.")
    if version is not None and inner.__name__ == "<lambda>":
        raise UsageError("a memo with a version needs a name, so define it with `def`")
    caller = _Caller(function, inner, version, batch)
    waits = inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(function)

    def plain(*given: Any, **named: Any) -> Any:
        return caller.call(given, named)

    async def waiting(*given: Any, **named: Any) -> Any:
        return await caller.call_async(given, named)

    return wraps(function)(cast(Any, waiting if waits else plain))


class _Caller:
    def __init__(self, function: Any, inner: Any, version: object, batch: int | None) -> None:
        self._function, self._name, self._batch = function, inner.__name__, batch
        self._parameters = Parameters(function)
        self._memo = None
        if job := loader.current:
            self._session = Session.of(job)
            self._memo = self._session.add(Decorated(function, inner, version))

    def call(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        items, given, named = self._items(given, named)
        if not self._memo:
            calls = self._unkept(items, given)
            return self._joined(calls, [self._function(*one, **named) for one in calls])
        request = Request(self._session, self._memo, self._parameters, given, named, items)
        request.find()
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
        return request.answers() if self._batch else request.answers()[0]

    async def call_async(self, given: tuple[Any, ...], named: dict[str, Any]) -> Any:
        import asyncio

        items, given, named = self._items(given, named)
        if not self._memo:
            calls = self._unkept(items, given)
            return self._joined(calls, [await self._function(*one, **named) for one in calls])
        request = Request(self._session, self._memo, self._parameters, given, named, items)
        step = _in_thread if self._session.answers.remote else _here
        await step(request.find)
        while request.missing:
            with self._session.flight.joined():
                try:
                    if claimed := await step(request.claim, self._batch or 1):
                        with request.calling(bool(self._batch)) as returned:
                            arguments = self._with(claimed, given)
                            returned.append(await self._function(*arguments, **named))
                finally:
                    await step(request.release)
            if request.missing and not claimed:
                await asyncio.sleep(request.pause())
        return request.answers() if self._batch else request.answers()[0]

    def _items(
        self, given: tuple[Any, ...], named: dict[str, Any]
    ) -> tuple[list[Any] | None, tuple[Any, ...], dict[str, Any]]:
        """The items of a batch, and the arguments with the items in the first position."""
        if not self._batch:
            return None, given, named
        bound = self._parameters.signature.bind(*given, **named)
        items = bound.args[0] if bound.args else None
        if not isinstance(items, Iterable) or isinstance(items, str | bytes | Mapping):
            kind = type(items).__name__
            raise MrunError(f"the memo {self._name} takes a list of items first, not a {kind}")
        return list(items), bound.args, bound.kwargs

    def _with(self, items: list[Any], given: tuple[Any, ...]) -> tuple[Any, ...]:
        return (items, *given[1:]) if self._batch else given

    def _unkept(self, items: list[Any] | None, given: tuple[Any, ...]) -> list[tuple[Any, ...]]:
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


async def _here(step: Callable[..., Any], *arguments: Any) -> Any:
    return step(*arguments)


async def _in_thread(step: Callable[..., Any], *arguments: Any) -> Any:
    """Even a caller that is cancelled waits for the step, or a claim could be left behind."""
    import asyncio

    running = asyncio.ensure_future(asyncio.to_thread(step, *arguments))
    try:
        return await asyncio.shield(running)
    except asyncio.CancelledError:
        await asyncio.wait([running])
        raise
