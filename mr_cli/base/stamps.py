"""Telling cheaply that a file has not changed, and surely that it has."""

import os
import time
from collections.abc import Callable
from operator import attrgetter
from typing import Any

from xxhash import xxh3_128

# The size, then whatever else changes when the content does.
Stamp = tuple[Any, ...]

_CLOCK_TICK_NS = 20_000_000  # Linux gives files the time of its last tick, at most 10 ms ago.
_COARSE_CLOCK_TICK_NS = 2_000_000_000  # FAT keeps times to two seconds.


stamp_of: Callable[[os.stat_result], Stamp] = attrgetter(
    "st_size", "st_mtime_ns", "st_ctime_ns", "st_ino"
)


def modified(stamp: Stamp) -> object:
    """A file's mtime, or the first mark of an object's version."""
    return stamp[1]


def cautious(stamp: Stamp, now_ns: int) -> Stamp:
    """The stamp, or one that will never match again if the file has only just changed.

    A second edit within one tick of the file system's clock would not change the stamp. Git calls
    such a file "racy". A ctime in whole hundredths of a second suggests a coarse clock.
    """
    age = now_ns - stamp[2]
    if age < _CLOCK_TICK_NS or (age < _COARSE_CLOCK_TICK_NS and stamp[2] % 10_000_000 == 0):
        return (*stamp, now_ns)
    return stamp


def settled_before(now_ns: int) -> int:
    """A ctime before which `cautious` leaves every stamp as it is."""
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
