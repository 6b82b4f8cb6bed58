"""The answers of a cluster's worker that cannot share the project's folder of memos."""

import os
import socket
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.memos.records import Answer, Basis, BasisUse, Definition, Found, Version1Answer
from mr_cli.protocol.pipes import receive, send

HOLD = "hold"  # Opens a connection whose end tells that the holder of some claims has gone.
GONE = "gone"


class RemoteAnswers:
    """It asks the coordinator, through a socket of the Dask worker that started this process."""

    remote = True

    def __init__(self, address: str) -> None:
        self._address, self._holder = address, os.urandom(8)
        self._unsynced = False
        self._lifeline = self._connect()
        send(self._lifeline.fileno(), (self._holder, HOLD))

    def find(self, name: str, keys: list[bytes]) -> Found:
        found: Found = self._ask("find", name, keys)
        return found

    def claim(self, name: str, keys: list[bytes], most: int) -> Found:
        found: Found = self._ask("claim", name, keys, most)
        return found

    def release(
        self, name: str, keys: list[bytes], answers: list[Answer], bases: list[Basis]
    ) -> None:
        self._ask("release", name, keys, answers, bases)
        self._unsynced |= bool(answers or bases)

    def sync(self) -> None:
        if self._unsynced:
            self._unsynced = False
            try:
                self._ask("sync")
            except BaseException:
                self._unsynced = True
                raise

    def basis(self, name: str, id: bytes) -> Basis | None:
        found: Basis | None = self._ask("basis", name, id)
        return found

    def bases(self, name: str, shared_only: bool) -> list[BasisUse]:
        return list(self._ask("bases", name, shared_only))

    def mark(self, name: str, current: dict[bytes, bool]) -> None:
        self._change("mark", name, current)

    def rewrite(self, name: str, bases: list[Basis]) -> None:
        self._ask("rewrite", name, bases)

    def remove(self, name: str, bases: list[bytes]) -> int:
        return int(self._ask("remove", name, bases))

    def definitions(self) -> dict[str, Definition | None]:
        return dict(self._ask("definitions"))

    def define(self, name: str, definition: Definition) -> None:
        self._change("define", name, definition)

    def rename(self, old: str, new: str) -> None:
        self._ask("rename", old, new)

    def count_version1(self, name: str) -> int:
        return int(self._ask("count_version1", name))

    def find_version1(self, name: str, keys: list[bytes]) -> dict[bytes, list[Version1Answer]]:
        return dict(self._ask("find_version1", name, keys))

    def remove_version1(self, name: str, keys: list[bytes]) -> None:
        self._change("remove_version1", name, keys)

    def pin_version1(self, name: str, identity: bytes, digest: bytes) -> bytes:
        return bytes(self._change("pin_version1", name, identity, digest))

    def spend(self, tally: str, calls: int) -> int:
        return int(self._ask("spend", tally, calls))

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self._address)
        return connection

    def _change(self, *request: object) -> Any:
        reply = self._ask(*request)
        self._unsynced = True
        return reply

    def _ask(self, *request: object) -> Any:
        with self._connect() as connection:
            send(connection.fileno(), (self._holder, *request))
            reply = receive(connection.fileno())
        if isinstance(reply, MrunError):
            raise reply
        return reply
