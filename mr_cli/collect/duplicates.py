"""Spotting a file that a rotation under way has made, and whose lines are still in another."""

import time
from collections.abc import Iterable
from contextlib import suppress

from mr_cli.collect.content import DamagedFileError, overlap
from mr_cli.collect.copies import Copy
from mr_cli.collect.index import State
from mr_cli.collect.matching import continuation
from mr_cli.collect.names import unpacked_name
from mr_cli.collect.sources import Source

_PATIENCE_SECONDS = 600
_BRIEF_SECONDS = 1
_SLOW_DISK = 10_000_000  # Bytes a second.


def is_being_compressed(source: Source, log: list[Source]) -> bool:
    """Whether this is the compressed file, whole or not, of a plain one that is still there."""
    plain = unpacked_name(source.path)
    for other in log:
        if other.path == plain != source.path:
            with suppress(DamagedFileError):
                return _begins_with(other, source)
            return True
    return False


def seconds_in_doubt(source: Source, log: list[Source], copies: Iterable[Copy]) -> float:
    """How much longer this may be the work of a `copytruncate` that has yet to truncate.

    Only time tells such a file from a rotation whose whole text the next log begins with too.
    """
    live = log[-1]
    if source is live or not live.live or not live.status.st_size:
        return 0
    with source.open() as content:
        if content.packed:  # logrotate compresses only after it has truncated.
            return 0
    opened = [c for c in copies if c.entry.log == live.log and c.entry.state == State.OPEN]
    inodes = {copy.entry.inode: copy for copy in opened}
    if source.status.st_ino in inodes or not _begins_with(live, source):
        return 0
    if live.status.st_mtime_ns < source.status.st_mtime_ns:  # Truncating would have moved it on.
        return _PATIENCE_SECONDS
    age = max(0, time.time() - source.status.st_mtime)
    if copy := inodes.get(live.status.st_ino):
        shared = continuation(live, copy)
        if shared and shared.surplus:
            return _PATIENCE_SECONDS - age
    return _BRIEF_SECONDS + source.status.st_size / _SLOW_DISK - age


def _begins_with(whole: Source, start: Source) -> bool:
    with whole.open() as first, start.open() as second:
        shared = overlap(first.chunks(), second.chunks())
    return shared is not None and shared.surplus >= 0
