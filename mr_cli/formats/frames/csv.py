"""Reads regular CSV with Polars. The ordinary reader finds the header, and judges odd cells."""

import codecs
import re
from collections.abc import Callable
from datetime import date, datetime
from decimal import Decimal
from functools import cache, lru_cache
from typing import Any

import polars as pl

from mr_cli.formats.csv import repeats
from mr_cli.formats.csv.converter import Converter
from mr_cli.formats.csv.layout import CACHED_HEADERS, CsvLayout
from mr_cli.formats.csv.row import matches
from mr_cli.formats.csv.spellings import POINT
from mr_cli.formats.csv.table import CsvReader
from mr_cli.formats.cutting import in_memory
from mr_cli.formats.frames.columns import DTYPES, column_of
from mr_cli.formats.model import Reading
from mr_cli.formats.optional import unwrap
from mr_cli.store.columns import DECIMAL_PLACES, table_of

_BLANK = r"\s\x1c-\x1f"  # What Python's `strip` removes.
_NAME_START = 8  # Characters of each name in the pattern for a repeated header, to keep it small.
_DAY = r"[1-9][0-9]{3}-[0-9]{2}-[0-9]{2}"
# The spellings that Polars and the ordinary reader are sure to read alike.
_PLAIN = {
    Decimal: rf"-?[0-9]+(\.[0-9]{{1,{DECIMAL_PLACES}}})?",
    date: _DAY,
    datetime: rf"{_DAY}[T ][0-9]{{2}}:[0-9]{{2}}:[0-5][0-9](\.[0-9]{{1,6}})?",
}


class CsvFrames:
    def __init__(self, reading: Reading) -> None:
        self._tables, self._columns = CsvReader(reading), reading.columns or {}
        dialect = self._tables.dialect
        self._converters = {n: Converter({n: kind}, dialect) for n, kind in self._columns.items()}

    def whole(self, data: bytes) -> pl.DataFrame | None:
        layout, offset = self._tables.header(data)
        settled = cache(lambda: CsvLayout(*self._tables.survey(in_memory(data), 0)[-1]))
        # Finding the conventions means parsing the file, so it is put off until a cell needs them.
        # But where decimal commas are stated or likely, even `1.5` does.
        if layout.separator == ";" or self._tables.dialect.decimal == ",":
            layout = settled()
        return self._frame(data[offset:], layout, settled)

    def part(self, data: bytes, context: tuple[Any, ...]) -> pl.DataFrame | None:
        layout = CsvLayout(*context)
        return self._frame(data, layout, lambda: layout)

    def _frame(
        self, data: bytes, layout: CsvLayout, settled: Callable[[], CsvLayout]
    ) -> pl.DataFrame | None:
        names = layout.names
        places = [next(iter(matches(name, names)), None) for name in self._columns]
        wanted = sorted({at for at in places if at is not None} if places else range(len(names)))
        if self._tables.dialect.skip or not wanted or not (found := _cells(data, layout, wanted)):
            return None
        if not self._columns:
            return table_of([cells.alias(names[at]) for at, cells in found.items()])
        columns, height = [], len(found[wanted[0]])
        for number, ((name, declared), at) in enumerate(zip(self._columns.items(), places)):
            column: pl.Series | None
            if at is None:
                column = column_of(name, [None] * height, declared)
            elif (column := _plain(found[at], unwrap(declared)[0], layout, number)) is None:
                column = self._converted(name, found[at], settled(), number)
            if column is None:
                return None
            columns.append(column.alias(name))
        return table_of(columns)

    def _converted(
        self, name: str, cells: pl.Series, layout: CsvLayout, at: int
    ) -> pl.Series | None:
        """Have the ordinary reader convert each distinct cell. None for a job's own function."""
        declared, faults = self._columns[name], dict[int, str]()
        known = any(unwrap(declared)[0] is kind for kind in DTYPES)
        if not known:
            return None
        distinct = cells.unique()
        layout = layout._replace(conventions=layout.conventions[at : at + 1])
        lines = range(len(distinct))
        (values,) = self._converters[name].convert([distinct.to_list()], lines, layout, faults)
        if faults:
            return None
        places = cells.replace_strict(distinct, pl.int_range(len(distinct), eager=True))
        return column_of(name, values, declared).gather(places)


def _cells(data: bytes, layout: CsvLayout, wanted: list[int]) -> dict[int, pl.Series] | None:
    """The text of the wanted columns, if every row is a record with a cell for each name."""
    separator, quote = layout.separator, layout.quote
    if not data or layout.spaced or not separator.isascii() or data.startswith(codecs.BOM_UTF8):
        return None
    if layout.escape and layout.escape.encode() in data:
        return None
    comment = layout.comment.encode()
    if comment and (data.startswith(comment) or b"\n" + comment in data):
        return None
    data = data if data.endswith(b"\n") else data + b"\n"
    # The cast raises for a bad byte, even in a column that is not read. The added line end lets
    # `odd_row` find the first row as it finds the others, and keeps Polars from taking a first
    # cell such as `x^3` for the start of a compressed stream.
    data = b"\n" + data
    text = pl.Series([data]).cast(pl.String)
    rows, odd_row = _patterns(layout._replace(conventions=()))
    regular = _is_grid(data, layout) or text.str.contains(rows).item()
    if not regular or text.str.contains(odd_row).item():
        return None
    table = pl.read_csv(
        data,
        has_header=False,
        skip_lines=1,
        columns=wanted,
        separator=separator,
        quote_char=quote or None,
        infer_schema=False,
    )
    columns = [column.fill_null("") if column.has_nulls() else column for column in table]
    return dict(zip(wanted, columns))


def _is_grid(data: bytes, layout: CsvLayout) -> bool:
    """Whether the rows after the first line end are regular and unquoted.

    Using `_patterns` makes reading 40% slower.
    """
    marks = f"{layout.separator}{layout.quote}\r\n".encode()
    found = data.translate(None, bytes(range(256)).translate(None, marks))[1:]
    end = b"\r\n" if b"\r" in found else b"\n"
    row = layout.separator.encode() * (len(layout.names) - 1) + end
    count = len(found) // len(row)
    return found == row * count and (end == b"\n" or data.count(end) == count)


@lru_cache(CACHED_HEADERS)
def _patterns(layout: CsvLayout) -> tuple[str, str]:
    """Two patterns: one for text that is all regular rows, one for a blank or header-like row."""
    separator, quote = _escaped(layout.separator), _escaped(layout.quote)
    cell = rf"[^{separator}{quote}\r\n]*"
    if quote:
        ends = r"\r\n" if layout.doubts_quotes else r"\r"
        cell = f"(?:{cell}|{quote}(?:[^{quote}{ends}]|{quote}{quote})*{quote})"
    row = f"{cell}(?:{separator}{cell}){{{len(layout.names) - 1}}}"
    odd = rf"[{_BLANK}{separator}{quote}]*\n"
    ignored = f"[{_escaped(repeats.IGNORED)}]*"
    starts = {
        ignored.join(map(_escaped, name[:_NAME_START]))
        + (rf"{ignored}[{separator}\n]" if len(name) <= _NAME_START else "")
        for name in repeats.bare_names(layout.header)
        if name
    }
    if starts:
        unnamed = f"(?:{cell}{separator}){{{repeats.first_named(layout.header)}}}"
        odd += f"|{unnamed}{ignored}(?i:{'|'.join(sorted(starts))})"
    return rf"\A\n(?:{row}\r?\n)*\z", rf"\n(?:{odd})"


def _escaped(text: str) -> str:
    return re.sub(r"[^a-zA-Z0-9]", lambda found: rf"\x{{{ord(found[0]):x}}}", text)


def _plain(cells: pl.Series, kind: Any, layout: CsvLayout, at: int) -> pl.Series | None:
    """The values, if each cell is empty or has the plainest spelling of its type."""
    if kind is str:
        return cells
    if kind not in (int, float, *_PLAIN):
        return None
    if kind in (float, Decimal):
        convention = layout.conventions[at] if layout.conventions else None
        pointed = convention == POINT or (convention is None and layout.separator != ";")
        if not pointed and cells.str.contains(".", literal=True).any():
            return None
    if kind in _PLAIN and not cells.str.contains(f"^(?:{_PLAIN[kind]})?$").all():
        return None
    if kind is datetime:
        cells = cells.str.replace(" ", "T", literal=True)
        values = cells.str.to_datetime("%Y-%m-%dT%H:%M:%S%.f", time_unit="us", strict=False)
    elif kind is date:
        values = cells.str.to_date("%Y-%m-%d", strict=False)
    else:
        values = cells.cast(DTYPES[kind], strict=False)
    if values.has_nulls() and values.null_count() != (cells == "").sum():
        return None
    return None if kind is float and not values.is_finite().all() else values
