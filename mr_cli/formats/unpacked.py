"""A file's bytes as the readers want them: unpacked, and for text in UTF-8."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cached_property
from io import BytesIO
from typing import TYPE_CHECKING, BinaryIO

from mr_cli.formats import signatures
from mr_cli.formats.compressed import chunks, compression_of, unpack
from mr_cli.formats.model import Peek

if TYPE_CHECKING:
    from mr_cli.formats.text import Decoder

IN_MEMORY = 8 << 20  # A temporary copy that is larger than this goes to disk.


class UnpackedFile:
    """The first `size` bytes of a file, unpacked if they are compressed."""

    def __init__(self, name: str, file: BinaryIO, size: int, temporary: bool = False) -> None:
        """A `temporary` file is one that the map phase cannot read again."""
        self.name, self.size, self._file = name, size, file
        self._compression = compression_of(name, self._plain(0, signatures.HEAD))
        self.count_bytes: Callable[[int], None] | None = (
            None  # Counts unpacked bytes against a limit.
        )
        self._counted_bytes = 0
        self.spooled = temporary or bool(self._compression)
        self.peek: Peek = _Stream(self.chunks).peek if self._compression else self._plain

    @cached_property
    def kind(self) -> str | None:
        """What the unpacked bytes are, if they are not text."""
        kind = signatures.kind_of(self.peek(0, signatures.HEAD))
        if kind != "zip":
            return kind
        from mr_cli.formats.archives import zip_kind

        with self.as_file() as file:
            return zip_kind(file)

    def as_utf8(self, decoder: "Decoder") -> tuple[Peek, int, bool]:
        """The text as UTF-8, the offset at which it starts, and `Split.spooled` for its splits."""
        start = decoder.utf8_start(self.peek(0, decoder.HEAD))
        if start is None:
            return _Stream(lambda: decoder.transcode(self.chunks())).peek, 0, True
        if self.spooled and not self._compression:  # A stream fetches no byte twice.
            return _Stream(self.chunks).peek, start, True
        return self.peek, start, self.spooled

    @contextmanager
    def as_file(self) -> Iterator[BinaryIO]:
        """A file that can seek, for formats whose index is at the end, such as zip and Parquet."""
        if not self._compression:
            yield self._file
            return
        with temporary_copy(self.chunks()) as file:
            yield file

    def chunks(self) -> Iterator[bytes]:
        stored = chunks(self._file, self.size)
        return self._counted(unpack(self._compression, stored)) if self._compression else stored

    def _counted(self, parts: Iterator[bytes]) -> Iterator[bytes]:
        """Report the parts' sizes to `count_bytes`. Bytes that are unpacked twice count once."""
        size = 0
        for part in parts:
            size += len(part)
            if self.count_bytes and size > self._counted_bytes:
                self.count_bytes(size - self._counted_bytes)
                self._counted_bytes = size
            yield part

    def _plain(self, offset: int, length: int) -> bytes:
        self._file.seek(offset)
        return self._file.read(max(0, min(length, self.size - offset)))


@contextmanager
def temporary_copy(parts: Iterator[bytes]) -> Iterator[BinaryIO]:
    """A file that holds the parts, and is positioned at its end."""
    held = BytesIO()
    for part in parts:
        if held.write(part) and held.tell() > IN_MEMORY:
            from tempfile import TemporaryFile

            with TemporaryFile() as file:
                file.write(held.getvalue())
                file.writelines(parts)
                yield file
            return
    yield held


class _Stream:
    """A `Peek` into a stream. It keeps only the last range, so going back restarts the stream."""

    def __init__(self, begin: Callable[[], Iterator[bytes]]) -> None:
        self._begin = begin
        self._rewind()

    def _rewind(self) -> None:
        self._chunks, self._held, self._offset = self._begin(), bytearray(), 0

    def peek(self, offset: int, length: int) -> bytes:
        if offset < self._offset:
            self._rewind()
        held = self._held
        while True:
            passed = min(offset - self._offset, len(held))
            del held[:passed]
            self._offset += passed
            if self._offset + len(held) >= offset + length:
                break
            if (chunk := next(self._chunks, None)) is None:
                break
            held += chunk
        return bytes(memoryview(held)[:length])
