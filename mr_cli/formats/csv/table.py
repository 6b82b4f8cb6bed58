"""Reads a table of text as rows: its header, then chunks of cells, then their values."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import tee
from typing import Any

from mr_cli.formats.csv.comments import later_fields
from mr_cli.formats.csv.dialect import dialect_of
from mr_cli.formats.csv.header import HeaderFinder
from mr_cli.formats.csv.layout import CACHED_HEADERS, CHUNK_BYTES, SHEET_SEPARATOR, CsvLayout
from mr_cli.formats.csv.parsing import ParsedChunk, Places, parse
from mr_cli.formats.csv.quotes import quotes_of
from mr_cli.formats.csv.row import distinct, matches, row_maker
from mr_cli.formats.csv.wanted import Wanted, check_wanted
from mr_cli.formats.cutting import Quotes, in_memory, take
from mr_cli.formats.model import (
    Bad,
    BadFileError,
    Cursor,
    Peek,
    Reading,
    RecordChunks,
    Split,
    in_sheet,
)
from mr_cli.formats.optional import unwrap
from mr_cli.formats.text import count_lines

_MOST_COMMENTS = 16 << 20  # How many bytes of leading comments are searched for the header.


class CsvReader:
    """Reads the CSV files, or the sheets, of one job."""

    def __init__(self, reading: Reading) -> None:
        columns = reading.columns or {}
        self.dialect = dialect = dialect_of(reading.dialect, reading.format)
        if reading.format == "xlsx":
            dialect = dialect._replace(separator=SHEET_SEPARATOR, quote="")
        self._wanted, self._fields = tuple(columns), reading.fields
        required = tuple(name for name, kind in columns.items() if not unwrap(kind)[1])
        self._sought = Wanted(self._wanted, required)
        self._finder = HeaderFinder(self._sought, dialect)
        self._mark = (dialect.comment or "#").encode()
        self._converter = None
        if columns:
            from mr_cli.formats.csv.converter import Converter

            self._converter = Converter(columns, dialect)

    def survey(self, peek: Peek, start: int) -> tuple[int, int, Quotes | None, tuple[Any, ...]]:
        """The offset and line of a file's first row, its quoting, and its splits' context."""
        layout, offset, lines = self._finder.find(self._head(peek, start))
        layout = self._settled(layout, self._chunks(peek, start + offset, lines + 1, layout))
        return start + offset, lines + 1, quotes_of(layout), tuple(layout)

    def whole(self, data: bytes, cursor: Cursor, bad: Bad) -> RecordChunks:
        if len(data) <= CHUNK_BYTES:  # Seeking the chunk's end would add a tenth to a small file.
            layout, offset, lines = self._finder.find(data)
            if not layout.log:
                only = [self._chunk(data[offset:], lines + 1, layout)] if data[offset:] else []
                return self._rows(only, self._settled(layout, only), cursor, bad)
        peek = in_memory(data)
        layout, offset, lines = self._finder.find(self._head(peek, 0))
        found = ahead = self._chunks(peek, offset, lines + 1, layout)
        if self._converter:  # It looks ahead for the columns' conventions.
            found, ahead = tee(found)
        return self._rows(found, self._settled(layout, ahead), cursor, bad)

    def split(
        self, data: bytes, line: int, context: tuple[Any, ...], cursor: Cursor, bad: Bad
    ) -> RecordChunks:
        layout = CsvLayout(*context)
        found = self._chunks(in_memory(data), 0, line, layout)
        try:
            yield from self._rows(found, layout, cursor, bad)
        except BadFileError as error:
            error.reason = in_sheet(layout.sheet, error.reason)
            raise

    def context_after(self, split: Split, data: bytes) -> tuple[Any, ...]:
        """The context of the next split, since a log's fields may change. `data` starts `split`."""
        layout = CsvLayout(*split.context)
        if layout.log and self._wanted and (found := list(later_fields(data, split.length))):
            offset, names = found[-1]
            layout = self._renamed(layout, names, split.first_line + count_lines(data, offset))
        return tuple(layout)

    def header(self, data: bytes) -> tuple[CsvLayout, int]:
        """A whole file's layout without its conventions, and the offset of its first row."""
        return self._finder.find(self._head(in_memory(data), 0))[:2]

    def has_columns(self, peek: Peek) -> bool:
        """Whether a table has a header, with some of COLUMNS if the job has any."""
        names = self._finder.find(self._head(peek, 0))[0].names
        return any(at is not None for at in _places(names, self._wanted))

    def _head(self, peek: Peek, start: int) -> bytes:
        """A file's first lines: more of them, if they are mostly comments."""
        size = CHUNK_BYTES
        while True:
            data, end = take(peek, start, 1, size, None)
            marked = data.count(b"\n" + self._mark, 0, end) if data.startswith(self._mark) else 0
            if end < size or size >= _MOST_COMMENTS or 2 * marked <= data.count(b"\n", 0, end):
                return data[:end]
            size *= 2

    def _chunks(
        self, peek: Peek, offset: int, line: int, layout: CsvLayout
    ) -> Iterator[ParsedChunk]:
        quotes = quotes_of(layout)
        while True:
            data, end = take(peek, offset, line, CHUNK_BYTES, quotes)
            if not end:
                return
            # A chunk ends where a log's fields change, so that all its rows have one layout.
            for at, names in later_fields(data, end) if layout.log and self._wanted else ():
                if not at:
                    layout = self._renamed(layout, names, line)
                elif names != layout.header:
                    end = at
                    break
            chunk = self._chunk(data[:end], line, layout)
            yield chunk
            offset, line = offset + end, chunk.next_line

    def _renamed(self, layout: CsvLayout, fields: tuple[str, ...], line: int) -> CsvLayout:
        """A log's layout from a `#Fields:` line on."""
        names = distinct(fields, len(fields))
        check_wanted(self._sought, fields, names, line)
        widest = layout.widest + len(names) - len(layout.names)
        return layout._replace(names=names, header=fields, widest=widest)

    def _chunk(self, data: bytes, line: int, layout: CsvLayout) -> ParsedChunk:
        if not layout.names:
            raise BadFileError("no header comes before this. Remove the empty rows above.", line)
        places = _places(layout.names, self._wanted or _if_found(layout.names, self._fields))
        return parse(data, line, layout, places, self.dialect.skip)

    def _settled(self, layout: CsvLayout, found: Iterable[ParsedChunk]) -> CsvLayout:
        if not self._converter:
            return layout
        conventions = self._converter.settle((chunk.columns for chunk in found), layout.separator)
        return CsvLayout(*layout[:-1], conventions)

    def _rows(
        self, found: Iterable[ParsedChunk], layout: CsvLayout, cursor: Cursor, bad: Bad
    ) -> RecordChunks:
        """The good rows in groups, with `bad` called between them, so that all is in line order."""
        wanted = self._wanted or _if_found(layout.names, self._fields)
        make = row_maker(wanted or layout.names, bool(wanted))
        for lines, cells, faults, _ in found:
            columns: Sequence[Any] = cells
            if self._converter:
                columns = self._converter.convert(cells, lines, layout, faults)
            if not faults:
                yield map(make, cursor.follow(columns[0], lines), *columns[1:])
                continue
            start = 0
            for line in [*sorted(faults), None]:
                end = len(lines) if line is None else bisect_left(lines, line)
                first, *others = (column[start:end] for column in columns)
                yield map(make, cursor.follow(first, lines[start:end]), *others)
                if line is not None:
                    bad(line, in_sheet(layout.sheet, faults[line]))
                    start = end + (line in lines[end : end + 1])


@lru_cache(maxsize=CACHED_HEADERS)
def _if_found(names: tuple[str, ...], fields: frozenset[str] | None) -> tuple[str, ...]:
    """The fields, if each is one column. Otherwise rows are whole, for the error to list them."""
    found = fields and all(len(matches(field, names)) == 1 for field in fields)
    return tuple(sorted(fields)) if fields and found else ()


@lru_cache(maxsize=CACHED_HEADERS)
def _places(names: tuple[str, ...], wanted: tuple[str, ...]) -> Places:
    return [next(iter(matches(name, names)), None) for name in wanted] or range(len(names))
