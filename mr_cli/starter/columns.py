"""Gives each column a type that reads all its cells and loses nothing of them."""

import re
from collections import Counter
from collections.abc import Mapping
from datetime import date, datetime, time
from decimal import Decimal
from types import NoneType
from typing import Any, NamedTuple

from mr_cli.formats.csv import spellings
from mr_cli.formats.csv.columns import DoubtError, TwoWayCells, cell_reader
from mr_cli.formats.csv.dialect import Dialect
from mr_cli.formats.optional import is_missing
from mr_cli.starter.sample import Cells

# A leading zero or plus marks a code or a telephone number. Python would read the word `inf` too.
_is_code = re.compile(r"^[^\w.,]*0\d|^\+|^\D*$").search
_is_version = re.compile(r"\d\d?\.\d\d?\.\d\d").fullmatch
_EXACT_FLOATS = 2**53
_STATED = (str, int, float, bool, Decimal, date, datetime, time, list, dict)
# What DIALECT states for each convention that a column can show.
_NUMBER_STYLES = {spellings.POINT: ".", spellings.COMMA: ",", spellings.UNSURE_COMMA: ","}
_DATE_STYLES = {spellings.DAY_FIRST: True, spellings.MONTH_FIRST: False}


class Column(NamedTuple):
    name: str
    kind: type
    optional: bool
    cells: Cells
    remark: str = ""
    style: tuple[str, Any] | None = None  # The entry of DIALECT that its cells show.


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
        column if _keeps_values(column, styles, separator) else _as_text(column, rows)
        for column in columns
    ]


def _as_text(column: Column, rows: int, remark: str = "") -> Column:
    return Column(column.name, str, column.cells.count < rows, column.cells, remark)


def _filled(cells: Cells) -> list[str]:
    return sorted({text.strip() for text in cells.values if not is_missing(text)})


def _of_text(name: str, cells: Cells, rows: int, separator: str) -> Column:
    texts = _filled(cells)
    optional = cells.count < rows or any(map(is_missing, cells.values))
    column = Column(name, str, optional, cells)
    truths = {spellings.BOOLEANS.get(text.lower()) if text.isalpha() else None for text in texts}
    if truths == {True, False}:
        return column._replace(kind=bool)
    for kind, key, styles, is_other in (
        (Decimal, "decimal", _NUMBER_STYLES, _is_code),
        (datetime, "day_first", _DATE_STYLES, _is_version),
    ):
        reader = cell_reader(name, kind, Dialect())
        assert isinstance(reader, TwoWayCells)
        if not texts or not any(reader.readings(texts[-1])) or any(map(is_other, texts)):
            continue
        shown, _ = reader.evidence(texts, separator)
        style = None if shown is None else (key, styles[shown])
        typed = column._replace(kind=kind, style=style)
        try:
            values = _read(typed, dict([style] if style else []), separator)
        except DoubtError:
            return _as_text(column, rows, f"Could have {' or '.join(reader.styles)}.")
        except (ValueError, ArithmeticError):
            continue
        return typed._replace(kind=_narrowest(kind, values, texts))
    return _as_text(column, rows)


def _narrowest(kind: type, values: list[Any], texts: list[str]) -> type:
    if kind is Decimal:  # 3.00 is no `int`, since the next price may be 3.50.
        return int if all(value.as_tuple().exponent == 0 for value in values) else Decimal
    timed = any(":" in text for text in texts) or any(value.time() != time() for value in values)
    return datetime if timed else date


def _keeps_values(column: Column, styles: dict[str, Any], separator: str) -> bool:
    """Whether the styles of other columns leave this one's values as they are."""
    if column.style:
        return bool(styles[column.style[0]] == column.style[1])
    if column.kind not in (int, Decimal, date, datetime) or not styles:
        return True
    return _read(column, styles, separator) == _read(column, {}, separator)


def _read(column: Column, styles: dict[str, Any], separator: str) -> list[Any]:
    reader = cell_reader(column.name, column.kind, Dialect(**styles))
    assert isinstance(reader, TwoWayCells)
    texts, stated = _filled(column.cells), reader.stated()
    plain = reader.read_plain(texts, stated, separator)
    return plain or [reader.read(text, stated, separator) for text in texts]
