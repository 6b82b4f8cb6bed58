"""Spots a file that a rotation is still making, so that its lines are in another file too."""

import os
import time
from collections.abc import Mapping
from contextlib import suppress

from mr_cli.collect.copies import Copy
from mr_cli.collect.log_files import DamagedFileError, overlap
from mr_cli.collect.matching import continuation
from mr_cli.collect.names import unpacked_name
from mr_cli.collect.sources import SourceFile

# How long to expect the truncation, if the live file shows that it has not happened yet.
_PATIENCE_SECONDS = 600
# Without such a sign: this long, and the time that a slow disk takes to write the file.
_BRIEF_SECONDS = 1
_SLOW_DISK = 10_000_000  # Bytes a second.


def is_being_compressed(source: SourceFile, listed: Mapping[str, SourceFile]) -> bool:
    """Whether the source is a compressed version, perhaps unfinished, of another that is listed."""
    other = listed.get(unpacked_name(source.path))
    if other in (None, source):
        # Some rotators write to a temporary name, which makes the file seem another log's.
        other = listed.get(unpacked_name(os.path.splitext(source.path)[0]))
        if other and other.log == source.log:
            return False
    if not other:
        return False
    with suppress(DamagedFileError), source.open() as content:
        return content.compressed and begins_with(other, source)
    return True


def seconds_in_doubt(
    source: SourceFile, live: SourceFile, inodes: Mapping[int | None, Copy]
) -> float:
    """How long to wait in case `copytruncate` has copied the live file here, but not truncated it.

    A finished rotation looks just the same if the new live file begins with the same text.
    `inodes` has the log's open copies, by the inodes of their sources.
    """
    if source is live or not live.live or not live.status.st_size:
        return 0
    with source.open() as content:
        if content.compressed:  # logrotate compresses only after it has truncated.
            return 0
    if source.status.st_ino in inodes or not begins_with(live, source):
        return 0
    if live.status.st_mtime_ns < source.status.st_mtime_ns:  # Truncating would make it later.
        return _PATIENCE_SECONDS
    age = max(0, time.time() - source.status.st_mtime)
    if copy := inodes.get(live.status.st_ino):
        shared = continuation(live, copy)
        if shared and shared.surplus:
            return _PATIENCE_SECONDS - age
    return _BRIEF_SECONDS + source.status.st_size / _SLOW_DISK - age


def begins_with(whole: SourceFile, start: SourceFile) -> bool:
    with whole.open() as first, start.open() as second:
        shared = overlap(first.chunks(), second.chunks())
    return shared is not None and shared.surplus >= 0
