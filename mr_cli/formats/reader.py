"""Picks the code for a format, and gives its failures the file's name."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cache, partial
from io import BytesIO
from itertools import chain
from typing import Any, BinaryIO

from xxhash import xxh3_128_digest

from mr_cli.errors import UnreadableError
from mr_cli.formats.model import Bad, BadFileError, Cursor, Reading, RefusedError, Split
from mr_cli.formats.names import encoding_of, unpacked_context
from mr_cli.formats.packed import chunks, is_packed, unpack

MAX_FILE = 1 << 30
# A part of a file is UTF-8 already, so it may read otherwise than a whole file of the same bytes.
_PART = ("part",)
Runs = Iterator[Iterable[object]]


def check_size(name: str, size: int, format: str) -> None:
    """Refuse a file that is too large to be one record."""
    if size > MAX_FILE and format in ("bytes", "text", "json"):
        raise UnreadableError(
            f"{name}: the content is over {MAX_FILE >> 30} GiB, the limit for one record. "
            'Set FORMAT = "path" and open it in map, or use a format of many records.'
        )


def cut(
    name: str, file: BinaryIO, size: int, reading: Reading, split_size: int, known: Sequence[Split]
) -> Iterator[tuple[Split, bytes | None]]:
    """A file's splits, at least one, with the bytes of those that are spooled.

    `known` is what an earlier version of the file gave. It saves time and changes nothing.
    """
    try:
        if reading.format == "parquet":
            from mr_cli.formats import parquet

            yield from parquet.cut(name, file, size, split_size)
            return
        from mr_cli.formats.cutting import Content, splits
        from mr_cli.formats.text import Decoder

        content = Content(name, file, size)
        if content.spooled or size <= split_size:
            data = content.peek(0, split_size + 1)
            if len(data) <= split_size:
                digest, context = xxh3_128_digest(data), unpacked_context(name, reading)
                split = Split(0, len(data), 1, digest, context, content.spooled, whole=True)
                yield split, data if split.spooled else None
                return
        peek, start, spooled = content.as_utf8(Decoder(reading, encoding_of(name, reading)))
        context = _PART
        line, quotes = 1, None
        if reading.format == "csv":
            from mr_cli.formats.csv.table import Tables

            start, line, quotes, context = Tables(reading.columns).survey(peek, start)
        elif reading.format == "jsonl":
            from mr_cli.formats.documents import refuse_document

            refuse_document(peek, start)
        yield from splits(
            peek, Split(start, 0, line, b"", context, spooled), split_size, quotes, known
        )
    except BadFileError as error:
        raise _named(name, error) from None


class Reader:
    """Reads one file or split after another. It imports only what its format needs."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._cursor = Cursor()
        self._one: Callable[[str, bytes], object] | None = None
        if reading.format in ("bytes", "path"):
            self._one = lambda name, data: data
            return
        from mr_cli.formats import text

        self._text = text
        decoders = cache(partial(text.Decoder, reading))

        def decoder(name: str) -> text.Decoder:
            return decoders(encoding_of(name, reading))

        self._decoder = decoder
        if reading.format == "text":
            self._one = lambda name, data: text.with_lf(decoder(name).text(data))
        elif reading.format in ("json", "jsonl"):
            from mr_cli.formats import cutting, documents

            self._documents, self._in_memory = documents, cutting.in_memory
            if reading.format == "json":
                self._one = lambda name, data: documents.document(decoder(name).text(data))
        elif reading.format == "csv":
            from mr_cli.formats.csv.table import Tables

            self._tables = Tables(reading.columns)

    def records(self, name: str, data: bytes, split: Split | None, bad: Bad) -> Iterable[object]:
        """The records of a split or, if `split` is None, of a whole file as it is on disk."""
        if self._one is None:
            self._cursor = Cursor()
            return chain.from_iterable(self._runs(name, data, split, bad))
        self._cursor.count = 0
        try:
            record = self._one(name, self._unpacked(name, data) if is_packed(name) else data)
        except RefusedError as error:
            raise _named(name, error) from None
        except BadFileError as error:
            bad(None, f"on line {error.line}, {error.reason}" if error.line else error.reason)
            return ()
        self._cursor.count = 1
        return (record,)

    def line(self) -> int | None:
        """The line on which the latest record starts."""
        return self._cursor.line()

    def count(self) -> int:
        """How many records the latest call gave, once they have all been taken."""
        return self._cursor.count

    def _unpacked(self, name: str, data: bytes) -> bytes:
        whole = BytesIO()
        for chunk in unpack(name, chunks(BytesIO(data), len(data))):
            check_size(name, whole.tell() + len(chunk), self._reading.format)
            whole.write(chunk)
        return whole.getvalue()

    def _runs(self, name: str, data: bytes, split: Split | None, bad: Bad) -> Runs:
        """Records in runs, so that no Python code of ours need run for each one."""
        try:
            if split and not split.whole:
                yield from self._split(data, split.first_line, split.context, bad)
            elif not split and (self._reading.format == "parquet" or is_packed(name)):
                for part, held in cut(name, BytesIO(data), len(data), self._reading, 1 << 21, ()):
                    yield from self._runs(name, held or b"", part, bad)
            else:
                yield from self._whole(self._decoder(name).utf8(data), bad)
        except BadFileError as error:
            raise _named(name, error) from None

    def _whole(self, data: bytes, bad: Bad) -> Runs:
        if self._reading.format == "csv":
            return self._tables.whole(data, self._cursor, bad)
        if self._reading.format == "jsonl":
            self._documents.refuse_document(self._in_memory(data), 0)
        return self._split(data, 1, (), bad)

    def _split(self, data: bytes, line: int, context: tuple[Any, ...], bad: Bad) -> Runs:
        format, cursor = self._reading.format, self._cursor
        if format == "csv":
            return self._tables.split(data, line, context, cursor, bad)
        if format == "jsonl":
            return self._documents.values(data, line, cursor, bad)
        if format == "lines":
            return self._text.lines(data, line, cursor)
        from mr_cli.formats import parquet

        return parquet.rows(data, line, cursor)


def _named(name: str, error: BadFileError) -> UnreadableError:
    return UnreadableError(f"{name}{f':{error.line}' if error.line else ''}: {error.reason}")
