"""Gives each column a type that reads all its cells and loses nothing of them."""

import re
from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from itertools import islice
from types import NoneType
from typing import Any, NamedTuple

from mr_cli.formats.csv import spellings
from mr_cli.formats.csv.columns import DoubtError, TwoWayCells, cell_reader
from mr_cli.formats.csv.dialect import Dialect
from mr_cli.formats.csv.row import listed
from mr_cli.formats.optional import is_missing
from mr_cli.starter.files import spread
from mr_cli.starter.sample import Cells

_EXACT_FLOATS = 2**53
_FEW_ODD = 2  # So few other cells among numbers or dates may be a total, a unit or a typo.
_GLANCE = 20  # So many cells are enough to tell that a column is plain text.
_STATED = (str, int, float, bool, Decimal, date, datetime, time, list, dict)


class _Spelling(NamedTuple):
    """A type whose cells are written in one of two styles."""

    kind: type
    noun: str
    key: str  # Of DIALECT.
    styles: dict[int, Any]  # What DIALECT states for each convention that a column can show.
    is_code: Callable[[str], object]  # Finds a cell that would read, but may be meant as text.


_NUMBERS = _Spelling(
    Decimal,
    "numbers",
    "decimal",
    {spellings.POINT: ".", spellings.COMMA: ",", spellings.UNSURE_COMMA: ","},
    re.compile(r"[^\w.,]*0\d|\+").match,  # As in a postcode, or a telephone number.
)
_DATES = _Spelling(
    datetime,
    "dates",
    "day_first",
    {spellings.DAY_FIRST: True, spellings.MONTH_FIRST: False},
    re.compile(r"\d\d?\.\d\d?\.\d\d").fullmatch,  # As in the version 1.2.10.
)


class Column(NamedTuple):
    name: str
    kind: type
    optional: bool
    cells: Cells
    remark: str = ""  # Why it stays text, though it nearly has another type.
    seen: type | None = None  # Its type in the rows that were read, if others were not.
    style: tuple[str, Any] | None = None  # The entry of DIALECT that its cells show.

    @property
    def declared(self) -> Any:
        """Its entry in COLUMNS."""
        return self.kind | None if self.optional else self.kind


def of_values(name: str, cells: Cells, rows: int) -> Column:
    """For JSON and Parquet, whose values have types already."""
    types = cells.types - {NoneType}
    if types == {int, float} and all(abs(value or 0) < _EXACT_FLOATS for value in cells.values):
        types = {float}
    kind = next((kind for kind in _STATED if types == {kind}), object)
    return Column(name, kind, cells.count < rows or NoneType in cells.types, cells)


def of_texts(table: Mapping[str, Cells], rows: int, separator: str) -> list[Column]:
    """For CSV and workbooks. DIALECT holds for all columns, so the commonest style wins."""
    columns = [_of_text(name, cells, rows, separator) for name, cells in table.items()]
    shown = Counter(column.style for column in columns if column.style)
    styles = dict(style for style, _ in reversed(shown.most_common()))
    return [
        column
        if _keeps_values(column, styles, separator)
        else _as_text(column, rows, _doubt(column.kind))
        for column in columns
    ]


def _as_text(column: Column, rows: int, remark: str = "") -> Column:
    return Column(column.name, str, column.cells.count < rows, column.cells, remark)


def _filled(cells: Cells) -> list[str]:
    return [text.strip() for text in cells.values if not is_missing(text)]


def _of_text(name: str, cells: Cells, rows: int, separator: str) -> Column:
    texts = _filled(cells)
    optional = cells.count < rows or len(texts) < len(cells.values)
    column = Column(name, str, optional, cells)
    truths = {spellings.BOOLEANS.get(text.lower()) if text.isalpha() else None for text in texts}
    if truths == {True, False}:
        return column._replace(kind=bool)
    remark = ""
    for spelling in (_NUMBERS, _DATES):
        if (spelt := _spelt(column, texts, spelling, separator)).kind is not str:
            return spelt
        remark = remark or spelt.remark
    return _as_text(column, rows, remark)


def _spelt(column: Column, texts: list[str], spelling: _Spelling, separator: str) -> Column:
    """The column with this type if all its cells have it, and with a remark if nearly all do."""
    reader = _reader(column.name, spelling.kind, {})

    def odd_ones(some: list[str]) -> list[str]:
        return list(islice((t for t in some if not any(reader.readings(t))), _FEW_ODD + 1))

    odd = odd_ones(spread(texts, _GLANCE))
    if len(odd) > _FEW_ODD or 2 * len(odd) >= len(texts) or any(map(spelling.is_code, texts)):
        return column
    shown, _ = reader.evidence(texts, separator)
    style = None if shown is None else (spelling.key, spelling.styles[shown])
    typed = column._replace(kind=spelling.kind, style=style)
    with suppress(DoubtError, ValueError, ArithmeticError):
        values = _read(typed, dict([style] if style else []), separator)
        if spelling is _DATES or all(map(Decimal.is_finite, values)):
            return typed._replace(kind=_narrowest(spelling.kind, values, texts))
    if len(odd := odd_ones(texts)) > _FEW_ODD:
        return column
    remark = f"Holds {spelling.noun}, but also {listed(odd)}." if odd else _doubt(spelling.kind)
    return column._replace(remark=remark)


def _doubt(kind: type) -> str:
    spelling = _DATES if kind in (date, datetime) else _NUMBERS
    return f'May be {spelling.noun}: check "{spelling.key}" in DIALECT.'


def _narrowest(kind: type, values: list[Any], texts: list[str]) -> type:
    if kind is Decimal:  # 3.00 is no `int`, since the next price may be 3.50.
        return int if all(map(Decimal(0).same_quantum, values)) else Decimal
    timed = any(":" in text for text in texts) or any(value.time() != time() for value in values)
    return datetime if timed else date


def _keeps_values(column: Column, styles: dict[str, Any], separator: str) -> bool:
    """Whether the styles of other columns leave this one's values as they are."""
    if column.style:
        return bool(styles[column.style[0]] == column.style[1])
    if column.kind not in (int, Decimal, date, datetime) or not styles:
        return True
    if not _reader(column.name, column.kind, {}).may_show_convention(list(column.cells.values)):
        return True
    try:
        return _read(column, styles, separator) == _read(column, {}, separator)
    except ValueError:
        return False


def _read(column: Column, styles: dict[str, Any], separator: str) -> list[Any]:
    reader = _reader(column.name, column.kind, styles)
    texts, stated = _filled(column.cells), reader.stated()
    plain = reader.read_plain(texts, stated, separator)
    return plain or [reader.read(text, stated, separator) for text in texts]


def _reader(name: str, kind: type, styles: dict[str, Any]) -> TwoWayCells:
    reader = cell_reader(name, kind, Dialect(**styles))
    assert isinstance(reader, TwoWayCells)
    return reader
