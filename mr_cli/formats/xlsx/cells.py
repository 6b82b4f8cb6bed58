"""A sheet's cells as the text that a CSV file would hold."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any

from python_calamine import CellError

from mr_cli.formats.csv.layout import SHEET_ESCAPES, SHEET_SEPARATOR

_ESCAPED = str.maketrans(SHEET_ESCAPES)


def sheet_text(rows: Iterable[list[Any]], comma: bool) -> bytes:
    """A line for each row. With `comma`, numbers get a decimal comma, as the text cells have."""
    text = BytesIO()
    for row in rows:
        text.write(_line([cell if type(cell) is str else _as_text(cell, comma) for cell in row]))
    return text.getvalue()


def duration(value: timedelta) -> str:
    minutes, seconds = divmod(abs(value), timedelta(minutes=1))
    fraction = f".{seconds.microseconds:06}" * bool(seconds.microseconds)
    sign = "-" * (value < timedelta())
    return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds.seconds:02}{fraction}"


def _line(cells: Sequence[str]) -> bytes:
    if not "".join(cells).isprintable():
        cells = [cell.translate(_ESCAPED) for cell in cells]
    return (SHEET_SEPARATOR.join(cells) + "\n").encode()


def _as_text(value: object, comma: bool) -> str:
    if type(value) is float:
        text = repr(value).removesuffix(".0")
        return text.replace(".", ",") if comma else text
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime):
        return value.isoformat(" ")
    return duration(value) if isinstance(value, timedelta) else str(value)
