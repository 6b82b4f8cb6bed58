"""The answers of one function: a file that only grows, and an index that is derived from it.

docs/slow-work.md gives the format. It is users' data, so any change needs a new version.
"""

import fcntl
import os
import struct
from array import array
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from xxhash import xxh3_64_digest

from mr_cli.disk import Disk

_MARK = b"\xffmr1"
_HEAD = struct.Struct("<4s8s16sIQ")  # The mark, the checksum, the key, and two lengths.
_CHECKED_FROM = 12
_INDEX_HEAD = struct.Struct("<Q8s")  # How far the index reaches, and a digest of the bytes there.
_FIRST_READ = 2048
_SEARCH_BYTES = 1 << 20
# Each process reads what the index does not cover, so that part is kept short.
_MOST_UNINDEXED = 4096
_MOST_UNINDEXED_BYTES = 32 << 20


class Record(NamedTuple):
    key: bytes
    notes: bytes  # What the call read and counted.
    answer: bytes


class Log:
    """For one thread at a time. Any number of processes may share its files."""

    def __init__(self, folder: str) -> None:
        Disk().make_lasting_folder(folder, 0o700)
        self._path, self._index_path = f"{folder}/answers", f"{folder}/index"
        new = not os.path.exists(self._path)
        flags = os.O_RDWR | os.O_CREAT | os.O_APPEND | os.O_NOFOLLOW
        self._file = open(os.open(self._path, flags, 0o600), "r+b", buffering=0)  # noqa: SIM115
        self._descriptor = self._file.fileno()
        if new:
            Disk().sync([folder])
        # The index: the first 8 bytes of each key in order, and the offset of each record.
        self._prefixes, self._offsets = array("Q"), array("Q")
        self._recent: dict[int, list[int]] = {}  # The same for the records past the index.
        self._indexed = self._size = 0
        self._load_index()
        self._scanned = self._indexed
        self.catch_up()

    def find(self, key: bytes) -> list[Record]:
        """The intact records with this key, the oldest first, as of the last `catch_up`."""
        prefix, prefixes = int.from_bytes(key[:8]), self._prefixes
        first = last = bisect_left(prefixes, prefix)
        while last < len(prefixes) and prefixes[last] == prefix:
            last += 1
        records = map(self._read, (*self._offsets[first:last], *self._recent.get(prefix, ())))
        return [record for record in records if record and record.key == key]

    def append(self, records: Iterable[Record]) -> None:
        data = memoryview(b"".join(map(_encoded, records)))
        with self._locked():
            while data:
                data = data[os.write(self._descriptor, data) :]

    def sync(self) -> None:
        os.fsync(self._descriptor)

    def removed(self) -> bool:
        return not os.fstat(self._descriptor).st_nlink

    def catch_up(self) -> None:
        """Take in what any process has appended."""
        with self._locked():  # So the size does not end inside a record that is being written.
            self._size = os.fstat(self._descriptor).st_size
        indexed = self._indexed
        while self._scanned < self._size:
            if record := self._read(self._scanned):
                self._recent.setdefault(int.from_bytes(record.key[:8]), []).append(self._scanned)
                self._scanned += _HEAD.size + len(record.notes) + len(record.answer)
            else:
                self._scanned = self._next_mark(self._scanned + 1)
            many = len(self._recent) > max(_MOST_UNINDEXED, len(self._prefixes) // 64)
            if many or self._scanned > self._indexed + _MOST_UNINDEXED_BYTES:
                self._merge()
        if self._indexed > indexed:
            self._save_index()

    @contextmanager
    def _locked(self) -> Iterator[None]:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            yield
        except OSError as error:
            error.filename = self._path
            raise
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)

    def _read(self, offset: int) -> Record | None:
        data = os.pread(self._descriptor, _FIRST_READ, offset)
        if len(data) < _HEAD.size:
            return None
        mark, checksum, key, notes, answer = _HEAD.unpack_from(data)
        middle = _HEAD.size + notes
        end = middle + answer
        if mark != _MARK or offset + end > self._size:
            return None
        while len(data) < end:
            if not (more := os.pread(self._descriptor, end - len(data), offset + len(data))):
                return None
            data += more
        if xxh3_64_digest(data[_CHECKED_FROM:end]) != checksum:
            return None
        return Record(key, data[_HEAD.size : middle], data[middle:end])

    def _next_mark(self, offset: int) -> int:
        """Where a record may begin after a damaged one."""
        for start in range(offset, self._size, _SEARCH_BYTES):
            found = os.pread(self._descriptor, _SEARCH_BYTES + len(_MARK), start).find(_MARK)
            if found >= 0:
                return min(start + found, self._size)
        return self._size

    def _merge(self) -> None:
        prefixes, offsets, done = array("Q"), array("Q"), 0
        for prefix in sorted(self._recent):
            at = bisect_right(self._prefixes, prefix, done)
            prefixes += self._prefixes[done:at]
            offsets += self._offsets[done:at]
            prefixes.extend([prefix] * len(self._recent[prefix]))
            offsets.extend(self._recent[prefix])
            done = at
        prefixes += self._prefixes[done:]
        offsets += self._offsets[done:]
        self._prefixes, self._offsets, self._recent = prefixes, offsets, {}
        self._indexed = self._scanned

    def _digest_before(self, offset: int) -> bytes:
        """Tells whether an index was made for this file, with its records where they are now."""
        start = max(offset - _FIRST_READ, 0)
        return xxh3_64_digest(os.pread(self._descriptor, offset - start, start))

    def _load_index(self) -> None:
        with suppress(FileNotFoundError), open(self._index_path, "rb") as file:
            checksum, body = file.read(8), memoryview(file.read())
            if len(body) >= _INDEX_HEAD.size and xxh3_64_digest(body) == checksum:
                indexed, digest = _INDEX_HEAD.unpack_from(body)
                if digest == self._digest_before(indexed):
                    entries = body[_INDEX_HEAD.size :]
                    self._prefixes.frombytes(entries[: len(entries) // 2])
                    self._offsets.frombytes(entries[len(entries) // 2 :])
                    self._indexed = indexed

    def _save_index(self) -> None:
        head = _INDEX_HEAD.pack(self._indexed, self._digest_before(self._indexed))
        body = b"".join([head, self._prefixes, self._offsets])
        draft = f"{self._index_path}.draft"
        # Without an index the next process only starts more slowly.
        with suppress(OSError), self._locked():
            with suppress(FileNotFoundError):
                os.unlink(draft)
            Disk().write(draft, [xxh3_64_digest(body), body], 0o600)
            Disk().rename(draft, self._index_path)


def _encoded(record: Record) -> bytes:
    head = _HEAD.pack(_MARK, b"", record.key, len(record.notes), len(record.answer))
    checked = head[_CHECKED_FROM:] + record.notes + record.answer
    return _MARK + xxh3_64_digest(checked) + checked
