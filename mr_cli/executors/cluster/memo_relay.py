"""Keeping the memos of workers that cannot share `fs/memo/` on the coordinator's disk.

A job's process asks its Dask worker through a Unix socket. The coordinator listens on no port, so
it fetches each worker's requests through the scheduler, and brings the replies on its next visit.
"""

import asyncio
import os
import pickle
import shutil
import tempfile
import threading
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from queue import Empty, SimpleQueue
from socketserver import BaseRequestHandler, ThreadingUnixStreamServer
from typing import Any

from mr_cli.base.errors import MrunError, as_mrun_error
from mr_cli.base.layout import MemoPaths
from mr_cli.memos.local import identity_of, local_answers
from mr_cli.memos.remote import GONE, HOLD
from mr_cli.protocol.pipes import receive, send

_VISIT_SECONDS = 0.5  # How long a visit waits for a request.
_REPLY_SECONDS = 120

_Request = tuple[Any, ...]  # The holder, the name of a method of `Answers`, and its arguments.


class Keeper:
    """The coordinator's end. It holds claims on behalf of the workers' processes."""

    def __init__(self, client: Any, deployment: str, folder: str) -> None:
        self._client, self._deployment = client, deployment
        self._answers = local_answers(MemoPaths(folder))
        self.identity = self._answers.identity()
        self._visited: set[str] = set()
        self._closed = False

    def serve(self, workers: Iterable[str]) -> None:
        for worker in set(workers) - self._visited:
            self._visited.add(worker)
            threading.Thread(target=self._keep_visiting, args=[worker], daemon=True).start()

    def close(self) -> None:
        self._closed = True

    def _keep_visiting(self, worker: str) -> None:
        claims: defaultdict[bytes, set[tuple[str, bytes]]] = defaultdict(set)  # By holder.
        replies: dict[int, object] = {}
        try:
            while not self._closed:
                try:
                    sealed = pickle.dumps(replies, 5)
                    fetched = self._client.run(_visit, self._deployment, sealed, workers=[worker])
                except Exception:  # The worker has died, or the scheduler has.
                    self._visited.discard(worker)
                    return
                if fetched[worker] is None:  # It uses the folder itself.
                    return
                requests: dict[int, _Request] = pickle.loads(fetched[worker])
                replies = {n: self._reply(claims[one[0]], *one[1:]) for n, one in requests.items()}
        finally:
            for held in claims.values():
                self._reply(held, GONE)

    def _reply(self, held: set[tuple[str, bytes]], method: str, *arguments: Any) -> object:
        try:
            with as_mrun_error():
                if method == GONE:
                    while held:
                        name, key = held.pop()
                        self._answers.release(name, [key], [], [])
                    return None
                if method == "release":
                    # After a lost connection, some of these may be another's by now.
                    name, keys, *kept = arguments
                    arguments = name, [key for key in keys if (name, key) in held], *kept
                    held -= {(name, key) for key in keys}
                self._answers.drop_removed()
                reply = getattr(self._answers, method)(*arguments)
                if method == "claim":
                    held |= {(arguments[0], key) for key in reply}
                return reply
        except MrunError as error:
            return error


class Desk(ThreadingUnixStreamServer):
    """A Dask worker's end, where requests wait for the coordinator's visit."""

    daemon_threads = True
    request_queue_size = 1024

    def __init__(self) -> None:
        self._folder = tempfile.mkdtemp(prefix="mrun-")  # Only this user can enter it.
        self.address = f"{self._folder}/memos"
        super().__init__(self.address, _Handler)
        self._requests: SimpleQueue[tuple[_Request, SimpleQueue[object]]] = SimpleQueue()
        self._waiting: dict[int, SimpleQueue[object]] = {}
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def ask(self, request: _Request) -> object:
        reply: SimpleQueue[object] = SimpleQueue()
        self._requests.put((request, reply))
        try:
            return reply.get(timeout=_REPLY_SECONDS)
        except Empty:
            return MrunError("the coordinator, which keeps the memos, does not answer")

    def exchange(self, replies: dict[int, object]) -> dict[int, _Request]:
        for number, reply in replies.items():
            self._waiting.pop(number).put(reply)
        requests: dict[int, _Request] = {}
        with suppress(Empty):
            while True:
                request, waiting = self._requests.get(not requests, _VISIT_SECONDS)
                requests[id(waiting)], self._waiting[id(waiting)] = request, waiting
        return requests

    def close(self) -> None:
        self.shutdown()
        self.server_close()
        shutil.rmtree(self._folder, ignore_errors=True)


class _Handler(BaseRequestHandler):
    server: Desk

    def handle(self) -> None:
        with suppress(EOFError, OSError):  # The job's process has ended.
            request = receive(self.request.fileno())
            if request[1] == HOLD:
                os.read(self.request.fileno(), 1)
                self.server.ask((request[0], GONE))
            else:
                send(self.request.fileno(), self.server.ask(request))


# On a Dask worker, by deployment. None stands for one whose folder this worker shares.
_desks: dict[str, Desk | None] = {}


def open_desk(deployment: str, folder: str, identity: tuple[int, ...]) -> str:
    """The address for the job's processes, or nothing if the folder has this identity here."""
    with suppress(OSError):
        if identity_of(MemoPaths(folder)) == identity:
            _desks[deployment] = None
            return ""
    desk = _desks[deployment] = Desk()
    return desk.address


def close_desk(deployment: str) -> None:
    if desk := _desks.pop(deployment, None):
        desk.close()


async def _visit(deployment: str, replies: bytes) -> bytes | None:
    if deployment not in _desks:  # Its first task has not arrived yet.
        await asyncio.sleep(_VISIT_SECONDS / 5)
        return pickle.dumps({})
    if not (desk := _desks[deployment]):
        return None
    return pickle.dumps(await asyncio.to_thread(desk.exchange, pickle.loads(replies)), 5)
