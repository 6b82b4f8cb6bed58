"""Letting a worker's paid calls end, though their record or their run has ended."""

import select
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mr_cli.base.errors import MrunError
from mr_cli.base.worker_environment import REPLIES, REQUESTS
from mr_cli.dependencies.calls import memo_call
from mr_cli.protocol.pipes import send


class Flight:
    """Counts the requests that hold claims, or wait for a batch."""

    def __init__(self, supervised: bool) -> None:
        self.busy = True  # Whether the coordinator is waiting for this worker's answer.
        self._requests = 0
        self._dismissed = False
        self._changed = threading.Condition()
        if supervised:
            threading.Thread(target=self._await_dismissal, daemon=True).start()

    @contextmanager
    def joined(self) -> Iterator[None]:
        with self._changed:
            if self._dismissed and not memo_call.get():  # A call in flight may need another.
                raise MrunError("the run has ended")
            self._requests += 1
        try:
            yield
        finally:
            with self._changed:
                self._requests -= 1
                self._changed.notify_all()

    def await_landing(self, seconds: float | None) -> None:
        with self._changed:
            self._changed.wait_for(lambda: not self._requests, seconds)

    def _await_dismissal(self) -> None:
        """The coordinator closes the one pipe, and kills the worker after its next answer."""
        poll = select.poll()
        poll.register(REQUESTS, select.POLLHUP)  # Linux reports it unasked, but macOS does not.
        poll.poll()
        with self._changed:
            self._dismissed = True
        self.await_landing(None)
        if self.busy:
            with suppress(OSError):
                send(REPLIES, None)
