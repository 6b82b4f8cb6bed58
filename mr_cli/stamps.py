"""Telling cheaply that a file has not changed, and surely that it has."""

import os
import time
from typing import Any

from xxhash import xxh3_128

# The size, then whatever else changes when the content does.
Stamp = tuple[Any, ...]

_CLOCK_TICK_NS = 20_000_000
_COARSE_CLOCK_TICK_NS = 2_000_000_000


def stamp_of(status: os.stat_result) -> Stamp:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino


def modified(stamp: Stamp) -> object:
    """A file's mtime, or the first mark of an object's version."""
    return stamp[1]


def cautious(stamp: Stamp, now_ns: int) -> Stamp:
    """The stamp, made unrepeatable if the file is so young that an edit could leave it as it is."""
    age = now_ns - stamp[2]
    if age < _CLOCK_TICK_NS or (age < _COARSE_CLOCK_TICK_NS and stamp[2] % 10_000_000 == 0):
        return (*stamp, now_ns)
    return stamp


def stamp_now(path: str) -> Stamp:
    now_ns = time.time_ns()
    return cautious(stamp_of(os.stat(path)), now_ns)


def file_digest(path: str) -> bytes:
    digest = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.digest()
