"""The shelf of a cluster's worker that cannot see the project's folder of memos."""

import os
import socket
from typing import Any

from mr_cli.errors import MrunError
from mr_cli.memos.log import Record
from mr_cli.memos.shelf import Found
from mr_cli.protocol.pipes import receive, send

HOLD = "hold"  # Opens a connection whose end tells that the holder of some claims has gone.
GONE = "gone"


class DistantShelf:
    """It asks the coordinator, through a socket of the Dask worker that started this process."""

    distant = True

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

    def release(self, name: str, keys: list[bytes], records: list[Record]) -> None:
        self._ask("release", name, keys, records)
        self._unsynced |= bool(records)

    def settle(self) -> None:
        if self._unsynced:
            self._unsynced = False
            self._ask("settle")

    def _connect(self) -> socket.socket:
        connection = socket.socket(socket.AF_UNIX)
        connection.connect(self._address)
        return connection

    def _ask(self, *request: object) -> Any:
        with self._connect() as connection:
            send(connection.fileno(), (self._holder, *request))
            reply = receive(connection.fileno())
        if isinstance(reply, MrunError):
            raise reply
        return reply
