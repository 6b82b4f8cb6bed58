"""Reading and comparing the bytes that were logged, whether or not their file is compressed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import BinaryIO, NamedTuple

from mr_cli.base.errors import ChangedError, UnreadableError
from mr_cli.formats.compressed import compression_of, unpack
from mr_cli.formats.model import BadFileError
from mr_cli.formats.signatures import HEAD

_CHUNK = 1 << 16  # The bytes of one read.
_SAMPLE = 1 << 12  # The bytes compared at each end of a copy, to spare reading all of it.


class DamagedFileError(UnreadableError):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(reason)
        self.path = path


class LogFile:
    """The first `size` bytes of an open file, as text that was logged."""

    def __init__(self, path: str, file: BinaryIO, size: int) -> None:
        self._path, self._file, self._size = path, file, size
        head = os.pread(file.fileno(), HEAD, 0)
        self._compression = compression_of(path, head)
        self.compressed = bool(self._compression)
        # If a log is truncated under a writer without O_APPEND, it starts with NULs. Skip them.
        self._start = 0 if self.compressed or head[:1] != b"\0" else self._after_nuls()
        self.length = size - self._start  # This means nothing for a compressed file.

    def chunks(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The logged bytes, unpacked, in chunks that are not empty. Only plain files take `end`."""
        if not self._compression:
            yield from self.raw(self._start + start, None if end is None else self._start + end)
            return
        try:
            chunks = unpack(self._compression, self.raw())
            for at, chunk in enumerate(dropwhile(lambda chunk: not chunk.strip(b"\0"), chunks)):
                chunk = chunk if at else chunk.lstrip(b"\0")
                if start < len(chunk):
                    yield chunk[start:]
                start = max(0, start - len(chunk))
        except BadFileError as error:
            raise DamagedFileError(self._path, error.reason) from None

    def raw(self, start: int = 0, end: int | None = None) -> Iterator[bytes]:
        """The bytes as they are on disk."""
        end = self._size if end is None else end
        size = _SAMPLE  # Most comparisons end in the first chunk.
        while start < end:
            if not (chunk := os.pread(self._file.fileno(), min(size, end - start), start)):
                raise ChangedError(self._path)
            start, size = start + len(chunk), _CHUNK
            yield chunk

    def sample(self, end: int) -> bytes:
        """A plain file's first bytes, and those just before `end`."""
        head = self.chunks(0, min(end, _SAMPLE))
        return b"".join([*head, *self.chunks(max(0, end - _SAMPLE), end)])

    def lines_end(self, start: int) -> int:
        """Where a plain file's last whole line ends, or `start` if that is later."""
        mark = b"".join(self.chunks(0, min(2, self.length)))
        newline = {b"\xff\xfe": b"\n\0", b"\xfe\xff": b"\0\n"}.get(mark, b"\n")  # For UTF-16.
        for end in range(self.length - self.length % len(newline), start, -_SAMPLE):
            begin = max(start, end - _SAMPLE)
            chunk = b"".join(self.chunks(begin, end))
            at = chunk.rfind(newline)
            while at >= 0 and (begin + at) % len(newline):
                at = chunk.rfind(newline, 0, at + 1)
            if at >= 0:
                return begin + at + len(newline)
        return start

    def flush(self) -> None:
        """Have the system put on disk what the file's writer has written."""
        with suppress(OSError):
            os.fsync(self._file.fileno())

    def _after_nuls(self) -> int:
        try:
            at = min(os.lseek(self._file.fileno(), 0, os.SEEK_DATA), self._size)
        except OSError:
            at = 0
        for chunk in self.raw(at):
            if rest := chunk.lstrip(b"\0"):
                return at + len(chunk) - len(rest)
            at += len(chunk)
        return at


class Overlap(NamedTuple):
    length: int
    surplus: int  # 1 if the first content goes on after that, -1 if the second does, else 0.


def overlap(first: Iterable[bytes], second: Iterable[bytes]) -> Overlap | None:
    """How many bytes two streams share. None unless one begins with the whole of the other."""
    first, second = iter(first), iter(second)
    length, left, right = 0, b"", b""
    while True:
        left, right = left or next(first, b""), right or next(second, b"")
        if not (size := min(len(left), len(right))):
            return Overlap(length, bool(left) - bool(right))
        if left[:size] != right[:size]:
            return None
        length, left, right = length + size, left[size:], right[size:]
