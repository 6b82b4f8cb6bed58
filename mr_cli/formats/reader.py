"""Picks the code that reads a format, and gives its failures the file's name."""

from collections.abc import Callable, Iterable, Iterator
from functools import cache, partial
from io import BytesIO
from itertools import chain
from typing import BinaryIO

from mr_cli.base.errors import NeedsCuttingError
from mr_cli.formats.compressed import chunks, compression_of, extension_of, joined, unpack
from mr_cli.formats.model import (
    Bad,
    BadFileError,
    Cursor,
    Reading,
    RecordChunks,
    RefusedError,
    Split,
    named,
)
from mr_cli.formats.names import encoding_of
from mr_cli.formats.signatures import ARCHIVES, COMPRESSIONS, kind_of, wrong_kind


class Reader:
    """Reads one file or split after another. It imports only what its format needs."""

    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._cursor = Cursor()
        self._raw = reading.format in ("bytes", "path")
        self._one: Callable[[str, bytes], object] | None = None
        if self._raw:
            self._one = lambda name, data: data
            return
        from mr_cli.formats import text

        decoders = cache(partial(text.Decoder, reading))

        only = decoders(reading.encoding) if isinstance(reading.encoding, str) else None

        def decoder(name: str) -> text.Decoder:
            return only or decoders(encoding_of(name, reading))

        self._decoder = decoder
        if reading.format == "text":
            self._one = lambda name, data: text.with_lf(decoder(name).text(data))
        elif reading.format == "json":
            from mr_cli.formats.documents import Documents

            value = Documents(reading.columns, reading.fields).value
            self._one = lambda name, data: value(decoder(name).text(data))
        elif reading.format == "jsonl":
            from mr_cli.formats.json_lines import JsonLines

            self._values = JsonLines(reading)
        elif reading.format == "lines":
            from mr_cli.formats.lines import Lines

            self._lines = Lines(reading)
        elif reading.format in ("csv", "xlsx"):
            from mr_cli.formats.csv.table import CsvReader

            self._tables = CsvReader(reading)

    def records(self, name: str, data: bytes, split: Split | None, bad: Bad) -> Iterable[object]:
        """The records of a split or, if `split` is None, of a whole file as it is on disk.

        Raises `NeedsCuttingError` for a whole file that turns out to need cutting.
        """
        if self._one is None:
            self._cursor = Cursor()
            return chain.from_iterable(self._chunks(name, data, split, bad))
        self._cursor.count = 0
        try:
            record = self._one(name, self._single(name, data, split))
        except RefusedError as error:
            raise error.of(name) from None
        except BadFileError as error:
            bad(None, f"on line {error.line}, {error.reason}" if error.line else error.reason)
            return ()
        self._cursor.count = 1
        return (record,)

    def singles(self, names: list[str], contents: list[bytes]) -> Iterator[tuple[str, object]]:
        """The name and the record of whole files that are one record each. A fault just raises."""
        assert self._one
        return zip(names, map(self._one, names, map(self._single, names, contents)))

    def row_group(self, name: str, file: BinaryIO, split: Split) -> bytes | None:
        """The bytes of a Parquet split that is not spooled, or None if the file has changed."""
        from mr_cli.formats import parquet

        with named(name):
            return parquet.load(file, split, self._reading.columns)

    def line(self) -> int | None:
        """The line on which the latest record starts."""
        return self._cursor.line()

    def count(self) -> int:
        """How many records the latest call gave, once they have all been taken."""
        return self._cursor.count

    def _single(self, name: str, data: bytes, split: Split | None = None) -> bytes:
        """The unpacked bytes of a file that is one record."""
        raw = self._raw
        if raw:  # Only the extension counts, since the job may want a file's compressed bytes.
            kind, compression = None, extension_of(name)
        else:
            kind = kind_of(data)
            compression = compression_of(name, data) if kind else extension_of(name)
        if compression and not split:
            data = joined(unpack(compression, chunks(BytesIO(data), len(data))))
            kind = None if raw else kind_of(data)
        if kind:
            _refuse(name, data, kind, () if split else ARCHIVES)
        return data

    def _chunks(self, name: str, data: bytes, split: Split | None, bad: Bad) -> RecordChunks:
        try:
            if split and not split.whole:
                yield from self._of_split(data, split, bad)
            else:
                if not split and (kind := kind_of(data)):
                    _refuse(name, data, kind, ARCHIVES + COMPRESSIONS)
                yield from self._whole(self._decoder(name).utf8(data), bad)
        except BadFileError as error:
            raise error.of(name) from None

    def _whole(self, data: bytes, bad: Bad) -> RecordChunks:
        if self._reading.format == "jsonl":
            return self._values.whole(data, self._cursor, bad)
        if self._reading.format == "lines":
            self._lines.refuse_unmatched(data)
            return self._lines.records(data, 1, self._cursor, bad)
        return self._tables.whole(data, self._cursor, bad)

    def _of_split(self, data: bytes, split: Split, bad: Bad) -> RecordChunks:
        format, line, cursor = self._reading.format, split.first_line, self._cursor
        if format == "jsonl":
            return self._values.records(data, line, cursor, bad)
        if format == "lines":
            return self._lines.records(data, line, cursor, bad)
        if format == "parquet":
            from mr_cli.formats.arrow import rows

            return rows(data, line, dict(split.context[0]), self._reading, cursor, bad)
        return self._tables.split(data, line, split.context, cursor, bad)


def _refuse(name: str, data: bytes, kind: str, cuttable: tuple[str, ...]) -> None:
    if kind == "zip":
        from mr_cli.formats.archives import zip_kind

        kind = zip_kind(BytesIO(data))
    raise NeedsCuttingError(name) if kind in cuttable else wrong_kind(kind)
