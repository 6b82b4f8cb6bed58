"""Sending records through the pipes between the coordinator and a worker."""

import os
import pickle
from _thread import allocate_lock
from collections import defaultdict
from typing import Any

_sending: defaultdict[int, Any] = defaultdict(allocate_lock)  # Two threads may share a pipe.


def send(descriptor: int, message: object) -> None:
    data = pickle.dumps(message, 5)
    view = memoryview(len(data).to_bytes(8) + data)
    with _sending[descriptor]:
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
