"""Sending records through the pipes between the coordinator and a worker."""

import os
import pickle
from typing import Any


def send(descriptor: int, message: object) -> None:
    data = pickle.dumps(message, 5)
    view = memoryview(len(data).to_bytes(8) + data)
    while view:
        view = view[os.write(descriptor, view) :]


def receive(descriptor: int) -> Any:
    """Raises `EOFError` if the other side has gone."""
    return pickle.loads(_read(descriptor, int.from_bytes(_read(descriptor, 8))))


def _read(descriptor: int, size: int) -> bytes:
    chunks = []
    while size:
        chunks.append(os.read(descriptor, size))
        if not chunks[-1]:
            raise EOFError
        size -= len(chunks[-1])
    return b"".join(chunks)
