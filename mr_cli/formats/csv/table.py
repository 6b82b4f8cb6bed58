"""CSV: from bytes to columns of cells, and from those to rows."""

import csv
import re
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from itertools import tee
from typing import Any, NamedTuple

from mr_cli.formats.csv.header import Layout, find_header
from mr_cli.formats.csv.row import listed, matches, row_maker
from mr_cli.formats.cutting import UNCLOSED, Quotes, in_memory, take
from mr_cli.formats.model import Bad, BadFileError, Columns, Cursor, Peek
from mr_cli.formats.text import BATCH, from_utf8, with_lf

_quotes = lru_cache(maxsize=16)(Quotes)


class Batch(NamedTuple):
    lines: Sequence[int]  # Where each row starts.
    columns: Sequence[Sequence[Any]]
    faults: dict[int, str]  # Why rows are bad, by line.
    next_line: int


class Tables:
    """Reads the CSV files of one job."""

    def __init__(self, columns: Columns | None) -> None:
        self._wanted = tuple(columns or ())
        self._converter = None
        if columns:
            from mr_cli.formats.csv.columns import Converter

            self._converter = Converter(columns)

    def survey(self, peek: Peek, start: int) -> tuple[int, int, Quotes, tuple[Any, ...]]:
        """The offset and line of a file's first row, its quoting, and its splits' context."""
        data, end = take(peek, start, 1, BATCH, None)
        layout, offset, line = self._header(data[:end])
        conventions = self._settle(self._batches(peek, start + offset, line, layout), layout)
        return start + offset, line, _quotes(*layout[:2]), (tuple(layout), conventions)

    def whole(self, data: bytes, cursor: Cursor, bad: Bad) -> Iterator[Iterable[object]]:
        found: Iterable[Batch]
        ahead: Iterable[Batch]
        if len(data) <= BATCH:
            layout, offset, line = self._header(data)
            found = ahead = [self._batch(data[offset:], line, layout)] if data[offset:] else []
        else:
            peek = in_memory(data)
            layout, offset, line = self._header(data[: take(peek, 0, 1, BATCH, None)[1]])
            found = ahead = self._batches(peek, offset, line, layout)
            if self._converter:
                found, ahead = tee(found)
        return self._rows(found, layout, self._settle(ahead, layout), cursor, bad)

    def split(
        self, data: bytes, line: int, context: tuple[Any, ...], cursor: Cursor, bad: Bad
    ) -> Iterator[Iterable[object]]:
        layout = Layout(*context[0])
        found = self._batches(in_memory(data), 0, line, layout)
        return self._rows(found, layout, context[1], cursor, bad)

    def _header(self, head: bytes) -> tuple[Layout, int, int]:
        layout, offset, lines = find_header(head, self._wanted)
        return layout, offset, lines + 1

    def _batches(self, peek: Peek, offset: int, line: int, layout: Layout) -> Iterator[Batch]:
        quotes = _quotes(*layout[:2])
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
        places = _places(layout.names, self._wanted)
        text = from_utf8(data, line)
        return _split(text, line, layout, places) or _parse(data, line, layout, places)

    def _settle(self, found: Iterable[Batch], layout: Layout) -> tuple[int | None, ...]:
        if not self._converter:
            return ()
        return self._converter.settle((batch.columns for batch in found), layout.separator)

    def _rows(
        self,
        found: Iterable[Batch],
        layout: Layout,
        conventions: tuple[int | None, ...],
        cursor: Cursor,
        bad: Bad,
    ) -> Iterator[Iterable[object]]:
        """Runs of good rows, with `bad` called between them, so that all is in line order."""
        make = row_maker(self._wanted or layout.names, bool(self._wanted))
        for lines, columns, faults, _ in found:
            if self._converter:
                columns = self._converter.convert(
                    columns, lines, conventions, layout.separator, faults
                )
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
def _places(names: tuple[str, ...], wanted: tuple[str, ...]) -> Sequence[int]:
    return [matches(name, names)[0] for name in wanted] or range(len(names))


def _split(text: str, line: int, layout: Layout, places: Sequence[int]) -> Batch | None:
    """Split regular rows without quotes all at once, which is far faster than parsing them."""
    separator, spaced, names, width = layout
    if spaced or '"' in text:
        return None
    text = with_lf(text).removesuffix("\n") + "\n"
    count, step = text.count("\n"), width + 1
    # Each line end becomes a cell, so rows of the right width put them all in one column.
    cells = text.replace("\n", f"{separator}\n{separator}").split(separator)
    cells.pop()
    if len(cells) != count * step or cells[width::step].count("\n") != count:
        return None
    if any(any(cells[spare::step]) for spare in range(len(names), width)):
        return None
    # No row is empty if some column has no empty cell.
    if not any(all(map(str.strip, cells[at::step])) for at in range(len(names))):
        return None
    return Batch(range(line, line + count), [cells[at::step] for at in places], {}, line + count)


def _parse(data: bytes, first: int, layout: Layout, places: Sequence[int]) -> Batch:
    raw = data.splitlines(keepends=True)
    reader = _reader(map(bytes.decode, raw), layout)
    width, line = len(layout.names), first
    rows: list[list[str]] = []
    lines: list[int] = []
    faults: dict[int, str] = {}
    while line - first < len(raw):
        try:
            for row in reader:
                if (len(row) == width and row[0].strip()) or _fits(row, line, layout, faults):
                    rows.append(row)
                    lines.append(line)
                line = first + reader.line_num
        except csv.Error:
            own = raw[line - first]
            # Skipping is safe only if the fault cannot have swallowed other rows.
            if _quotes(*layout[:2]).inside(own, 0, len(own)):
                raise BadFileError(UNCLOSED, line) from None
            if not (row := _without_padding(own.decode(), layout)):
                faults[line] = 'text follows a closing quote. Write a quote inside a cell as "".'
            elif _fits(row, line, layout, faults):
                rows.append(row)
                lines.append(line)
            line += 1
    columns = list(zip(*rows)) or [()] * width
    return Batch(lines, [columns[at] for at in places], faults, line)


def _reader(lines: Iterable[str], layout: Layout) -> Any:
    separator, spaced, _, _ = layout
    return csv.reader(lines, delimiter=separator, skipinitialspace=spaced, strict=True)


def _fits(row: list[str], line: int, layout: Layout, faults: dict[int, str]) -> bool:
    """Whether a row is a record. If it is neither that nor empty, its fault is noted."""
    width = len(layout.names)
    if not "".join(row).strip():
        return False
    if width <= len(row) <= layout.widest and not "".join(row[width:]).strip():
        return True
    advice = f"Put quotes around a cell that holds {layout.separator!r}."
    faults[line] = (
        f"this row has {len(row)} cell{'s' * (len(row) != 1)}, but the header has {width}: "
        f"{listed(layout.names[:4])}{', ...' * (width > 4)}. "
        + (advice if len(row) > width else "Add the missing cells.")
    )
    return False


def _without_padding(line: str, layout: Layout) -> list[str]:
    """The cells of a line that has only spaces after its closing quotes, or else none."""
    try:
        row: list[str] = next(_reader([re.sub(r'("(?:[^"]|"")*+") *', r"\1", line)], layout))
    except csv.Error:
        return []
    return row
