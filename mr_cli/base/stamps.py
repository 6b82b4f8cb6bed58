"""Telling cheaply that a file has not changed, and surely that it has."""

import os
import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from xxhash import xxh3_128

# The size, then whatever else changes when the content does.
Stamp = tuple[Any, ...]

_CLOCK_TICK_NS = 20_000_000
_COARSE_CLOCK_TICK_NS = 2_000_000_000


stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)


def modified(stamp: Stamp) -> object:
    """A file's mtime, or the first mark of an object's version."""
    return stamp[1]


def cautious(stamp: Stamp, now_ns: int) -> Stamp:
    """The stamp, made unrepeatable if the file is so young that an edit could leave it as it is."""
    age = now_ns - stamp[2]
    if age < _CLOCK_TICK_NS or (age < _COARSE_CLOCK_TICK_NS and stamp[2] % 10_000_000 == 0):
        return (*stamp, now_ns)
    return stamp


def settled_before(now_ns: int) -> int:
    """A stamp with an earlier ctime than this needs no caution."""
    return now_ns - _COARSE_CLOCK_TICK_NS


def stamp_now(path: str) -> Stamp:
    now_ns = time.time_ns()
    return cautious(stamp_of(os.stat(path)), now_ns)


def file_digest(path: str) -> bytes:
    digest = xxh3_128()
    with open(path, "rb", buffering=0) as file:
        while chunk := file.read(1 << 20):
            digest.update(chunk)
    return digest.digest()
