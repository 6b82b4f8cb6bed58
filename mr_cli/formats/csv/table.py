"""Reads a table of text as rows: its header, then batches of cells, then their values."""

from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import tee
from typing import Any

from mr_cli.formats.csv.dialect import dialect_of
from mr_cli.formats.csv.header import HeaderFinder
from mr_cli.formats.csv.layout import SHEET_SEPARATOR, Layout
from mr_cli.formats.csv.parsing import Batch, Places, parse
from mr_cli.formats.csv.quotes import quotes_of
from mr_cli.formats.csv.row import matches, row_maker
from mr_cli.formats.csv.wanted import Wanted
from mr_cli.formats.cutting import Quotes, in_memory, take
from mr_cli.formats.model import Bad, BadFileError, Cursor, Peek, Reading
from mr_cli.formats.optional import unwrap
from mr_cli.formats.text import BATCH

_MOST_COMMENTS = 16 << 20


class Tables:
    """Reads the CSV files, or the sheets, of one job."""

    def __init__(self, reading: Reading) -> None:
        columns = reading.columns or {}
        self.dialect = dialect = dialect_of(reading.dialect, reading.format)
        if reading.format == "xlsx":
            dialect = dialect._replace(separator=SHEET_SEPARATOR, quote="")
        self._wanted = tuple(columns)
        required = tuple(name for name, kind in columns.items() if not unwrap(kind)[1])
        self._finder = HeaderFinder(Wanted(self._wanted, required), dialect)
        self._mark = (dialect.comment or "#").encode()
        self._converter = None
        if columns:
            from mr_cli.formats.csv.converter import Converter

            self._converter = Converter(columns, dialect)

    def survey(self, peek: Peek, start: int) -> tuple[int, int, Quotes | None, tuple[Any, ...]]:
        """The offset and line of a file's first row, its quoting, and its splits' context."""
        layout, offset, lines = self._finder.find(self._head(peek, start))
        layout = self._settled(layout, self._batches(peek, start + offset, lines + 1, layout))
        return start + offset, lines + 1, quotes_of(layout), tuple(layout)

    def whole(self, data: bytes, cursor: Cursor, bad: Bad) -> Iterator[Iterable[object]]:
        found: Iterable[Batch]
        ahead: Iterable[Batch]
        if len(data) <= BATCH:
            layout, offset, lines = self._finder.find(data)
            found = ahead = [self._batch(data[offset:], lines + 1, layout)] if data[offset:] else []
        else:
            peek = in_memory(data)
            layout, offset, lines = self._finder.find(self._head(peek, 0))
            found = ahead = self._batches(peek, offset, lines + 1, layout)
            if self._converter:
                found, ahead = tee(found)
        return self._rows(found, self._settled(layout, ahead), cursor, bad)

    def split(
        self, data: bytes, line: int, context: tuple[Any, ...], cursor: Cursor, bad: Bad
    ) -> Iterator[Iterable[object]]:
        layout = Layout(*context)
        return self._rows(self._batches(in_memory(data), 0, line, layout), layout, cursor, bad)

    def header(self, data: bytes) -> tuple[Layout, int]:
        """A whole file's layout without its conventions, and the offset of its first row."""
        return self._finder.find(self._head(in_memory(data), 0))[:2]

    def has_columns(self, peek: Peek) -> bool:
        """Whether a table has a header, with some of COLUMNS if the job has any."""
        names = self._finder.find(self._head(peek, 0))[0].names
        return any(at is not None for at in _places(names, self._wanted))

    def _head(self, peek: Peek, start: int) -> bytes:
        """A file's first lines: more of them, if they are mostly comments."""
        size = BATCH
        while True:
            data, end = take(peek, start, 1, size, None)
            marked = data.count(b"\n" + self._mark, 0, end) if data.startswith(self._mark) else 0
            if end < size or size >= _MOST_COMMENTS or 2 * marked <= data.count(b"\n", 0, end):
                return data[:end]
            size *= 4

    def _batches(self, peek: Peek, offset: int, line: int, layout: Layout) -> Iterator[Batch]:
        quotes = quotes_of(layout)
        while True:
            data, end = take(peek, offset, line, BATCH, quotes)
            if not end:
                return
            batch = self._batch(data[:end], line, layout)
            yield batch
            offset, line = offset + end, batch.next_line

    def _batch(self, data: bytes, line: int, layout: Layout) -> Batch:
        if not layout.names:
            raise BadFileError("no header comes before this. Remove the empty rows above.", line)
        return parse(data, line, layout, _places(layout.names, self._wanted), self.dialect.skip)

    def _settled(self, layout: Layout, found: Iterable[Batch]) -> Layout:
        if not self._converter:
            return layout
        conventions = self._converter.settle((batch.columns for batch in found), layout.separator)
        return Layout(*layout[:-1], conventions)

    def _rows(
        self, found: Iterable[Batch], layout: Layout, cursor: Cursor, bad: Bad
    ) -> Iterator[Iterable[object]]:
        """Runs of good rows, with `bad` called between them, so that all is in line order."""
        make = row_maker(self._wanted or layout.names, bool(self._wanted))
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
                    bad(line, faults[line])
                    start = end + (line in lines[end : end + 1])


@lru_cache(maxsize=256)
def _places(names: tuple[str, ...], wanted: tuple[str, ...]) -> Places:
    return [next(iter(matches(name, names)), None) for name in wanted] or range(len(names))
