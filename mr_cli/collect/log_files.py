"""Reading and comparing the bytes that were logged, whether or not their file is compressed."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import dropwhile
from typing import BinaryIO, NamedTuple

from mr_cli.base.errors import ChangedError, UnreadableError
from mr_cli.formats.compressed import compression_of, unpack
from mr_cli.formats.model import BadFileError
from mr_cli.formats.signatures import HEAD, kind_of

DISTINCTIVE = 1 << 12  # Two logs are unlikely to share this many bytes by chance.
_CHUNK = 1 << 16  # The bytes of one read.
_SAMPLE = 1 << 12  # The bytes compared at each end of a copy, to spare reading all of it.


class DamagedFileError(UnreadableError):
    def __init__(self, path: str, reason: str) -> None:
        super().__init__(reason)
        self.path = path


class LogFile:
    """The first `size` bytes of an open file, as text that was logged.

    A source must be text, which may be compressed or zipped. A copy is taken as it is.
    """

    def __init__(self, path: str, file: BinaryIO, size: int, is_source: bool = False) -> None:
        self._path, self._file, self._size = path, file, size
        self._is_source = is_source
        head = os.pread(file.fileno(), HEAD, 0)
        self._compression = compression_of(path, head)
        if is_source and (kind_of(head) == "zip" or path.lower().endswith(".zip")):
            self._compression = "zip"
        if not self._compression:
            self._require_text(head)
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
            zipped = self._compression == "zip"
            chunks = self._unzipped() if zipped else unpack(self._compression, self.raw())
            for at, chunk in enumerate(dropwhile(lambda chunk: not chunk.strip(b"\0"), chunks)):
                if not at:
                    self._require_text(chunk := chunk.lstrip(b"\0"))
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

    def head(self) -> bytes:
        """The first logged bytes."""
        head = b""
        for chunk in self.chunks():
            if len(head := head + chunk) >= _SAMPLE:
                break
        return head[:_SAMPLE]

    def sample(self, end: int) -> bytes:
        """A plain file's first bytes, and those just before `end`."""
        head = self.chunks(0, min(end, _SAMPLE))
        return b"".join([*head, *self.chunks(max(0, end - _SAMPLE), end)])

    def lines_end(self, start: int) -> int:
        """Where a plain file's last whole line ends, or `start` if that is later."""
        mark = b"".join(self.chunks(0, min(2, self.length)))
        encoding = {b"\xff\xfe": "utf-16-le", b"\xfe\xff": "utf-16-be"}.get(mark, "ascii")
        lf, cr = "\n".encode(encoding), "\r".encode(encoding)
        last = self.length - self.length % len(lf)
        for end in range(last, start, -_SAMPLE):
            begin = max(start, end - _SAMPLE)
            chunk = b"".join(self.chunks(begin, end))
            # A CR at the very end may be the first half of a CRLF.
            ended = chunk[: -len(cr)] if end == last else chunk
            if (at := max(_last(lf, chunk, begin), _last(cr, ended, begin))) >= 0:
                return begin + at + len(lf)
        return start

    def flush(self) -> None:
        """Have the system put on disk what the file's writer has written."""
        with suppress(OSError):
            os.fsync(self._file.fileno())

    def _require_text(self, head: bytes) -> None:
        if self._is_source and (kind := kind_of(head)):
            reason = f"this is {kind} data, not the text of a log. Unpack it, or leave it out."
            raise DamagedFileError(self._path, reason)

    def _unzipped(self) -> Iterator[bytes]:
        from mr_cli.formats.archives import SizeLimit, zip_members

        if (count := sum(1 for _ in zip_members(self._file, SizeLimit(self._size)))) != 1:
            raise BadFileError(f"this archive holds {count} files, not one log. Unpack it.")
        for member in zip_members(self._file, SizeLimit(self._size)):
            yield from member.chunks()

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


def _last(character: bytes, chunk: bytes, offset: int) -> int:
    """Where it last occurs in a chunk at `offset`, other than across two characters. Or -1."""
    at = chunk.rfind(character)
    while at >= 0 and (offset + at) % len(character):
        at = chunk.rfind(character, 0, at + 1)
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
