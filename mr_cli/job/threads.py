"""Following a call of `map`, or of a memo, into the thread pools that it uses."""

from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from functools import cache, wraps
from typing import Any

from mr_cli.job.context import map_call, memo_call


@cache
def follow_into_pools() -> None:
    """For good. Python gives a pool's work none of the context of the code that submits it.

    Copying all of that would change what the job's own context variables hold.
    """
    plain: Callable[..., Future[Any]] = ThreadPoolExecutor.submit

    @wraps(plain)
    def submit(pool: Any, work: Callable[..., Any], /, *rest: Any, **named: Any) -> Future[Any]:
        of_map, of_memo = map_call.get(), memo_call.get()

        def followed() -> Any:
            map_call.set(of_map)
            memo_call.set(of_memo)
            return work(*rest, **named)

        return plain(pool, followed)

    ThreadPoolExecutor.submit = submit  # type: ignore[method-assign]
