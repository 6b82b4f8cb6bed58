"""Moving the logs of format version 1 into the memos' databases."""

import fcntl
import mmap
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress

from xxhash import xxh3_64_digest

from mr_cli.base.disk import Disk
from mr_cli.memos.records import Version1Answer

_MARK = b"\xffmr1"
_HEAD = struct.Struct("<4s8s16sIQ")  # The mark, the checksum, the key, and two lengths.
_CHECKED_FROM = 12
_GROUP_BYTES = 4 << 20


def migrate(folder: str, keep: Callable[[str, Iterable[list[Version1Answer]]], None]) -> None:
    """Give each memo's answers to `keep`, in groups that fit in memory, and then remove its log.

    `keep` must make them durable. After a kill it gets the same answers again, so it must pass
    over those that it has. Only one process may be in here at a time.
    """
    if not os.path.isdir(folder):  # Another process has just finished.
        return
    for name in sorted(os.listdir(folder)):
        if os.path.isfile(log := f"{folder}/{name}/answers"):
            with open(log, "r+b") as file:
                fcntl.lockf(file, fcntl.LOCK_EX)  # An older mrun takes this lock to append.
                if os.path.getsize(log):
                    with mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
                        keep(name, _groups(data))
                        Disk().remove(log)  # Before closing the map gives up the lock.
                else:
                    Disk().remove(log)
            # If a power loss brought the log back, it would bring back removed answers too.
            Disk().sync([f"{folder}/{name}"])
        _clear(f"{folder}/{name}", "index", "index.draft")
    _clear(folder, "claims")


def _groups(data: mmap.mmap) -> Iterator[list[Version1Answer]]:
    group, group_start, offset = [], 0, 0
    while 0 <= offset <= len(data) - _HEAD.size:
        mark, checksum, key, notes_bytes, value_bytes = _HEAD.unpack_from(data, offset)
        middle = offset + _HEAD.size + notes_bytes
        end = middle + value_bytes
        whole = mark == _MARK and end <= len(data)
        if whole and xxh3_64_digest(memoryview(data)[offset + _CHECKED_FROM : end]) == checksum:
            group.append(Version1Answer(key, data[offset + _HEAD.size : middle], data[middle:end]))
            offset = end
        else:
            offset = data.find(_MARK, offset + 1)
        if group and offset > group_start + _GROUP_BYTES:
            yield group
            group, group_start = [], offset
    if group:
        yield group


def _clear(folder: str, *derived: str) -> None:
    """Remove the folder, unless it holds something that mrun did not put there."""
    for name in derived:
        with suppress(FileNotFoundError, NotADirectoryError):
            Disk().remove(f"{folder}/{name}")
    with suppress(OSError):
        Disk().remove_folder(folder)
