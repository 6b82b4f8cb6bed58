"""Running an `async def map` on one event loop, which lasts as long as the job's clients do."""

import asyncio
import threading
from collections.abc import AsyncIterator, Callable, Coroutine
from concurrent.futures import Future
from typing import Any

from mr_cli.store.values import ATOMS, freeze, thaw


class AsyncMap:
    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self._function = function
        self._loop: asyncio.AbstractEventLoop | None = None

    def __call__(self, subject: Any, record: Any) -> Any:
        """One call from start to end, like a plain `map`."""

        async def outcome() -> tuple[Any, BaseException | None]:
            try:
                return await self.pairs(subject, record), None
            except BaseException as error:  # `sys.exit` would otherwise stop the loop.
                return None, error

        pairs, error = self.start(outcome()).result()
        if error:
            raise error
        return pairs

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        if self._loop is None:
            self._loop = asyncio.new_event_loop()
            threading.Thread(target=self._loop.run_forever, daemon=True).start()
        return asyncio.run_coroutine_threadsafe(coroutine, self._loop)

    async def pairs(self, subject: Any, record: Any) -> Any:
        """What a plain `map` would return."""
        returned = self._function(subject, record)
        if not isinstance(returned, AsyncIterator):
            return await returned
        return [_captured(pair) async for pair in returned]


def _captured(pair: Any) -> Any:
    """The value as it is now, since the generator may go on to change it."""
    if isinstance(pair, tuple | list) and len(pair) == 2:
        key, value = pair
        return key, value if type(value) in ATOMS else thaw(freeze(value))
    return pair
