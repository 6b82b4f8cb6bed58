"""`@memo`, which keeps each answer of a function on disk."""

import inspect
from collections.abc import Callable
from functools import partial, wraps
from typing import Any, TypeVar, cast, overload

from mr_cli.base.errors import UsageError
from mr_cli.dependencies.values import Encoder
from mr_cli.memos.caller import Caller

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
    caller = Caller(function, inner, version, batch)
    waits = inspect.iscoroutinefunction(inner) or inspect.iscoroutinefunction(function)

    def plain(*given: Any, **named: Any) -> Any:
        return caller.call(given, named)

    async def waiting(*given: Any, **named: Any) -> Any:
        return await caller.call_async(given, named)

    return wraps(function)(cast(Any, waiting if waits else plain))
