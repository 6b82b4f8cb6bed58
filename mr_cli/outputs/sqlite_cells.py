"""Values as SQLite stores them: integers of 64 bits, floats, text and bytes."""

from array import array
from datetime import date, time, timedelta
from decimal import Decimal
from typing import Any

from mr_cli.outputs.json_text import dumps, simpler
from mr_cli.outputs.kinds import INT64
from mr_cli.outputs.plain import all_plain, converted, plain
from mr_cli.outputs.tabular import Column


def stored_column(name: str, cells: Column, lines: list[bytes]) -> Column:
    types = set(map(type, cells))
    if types == {int} and min(cells) in INT64 and max(cells) in INT64:
        return cells
    if types == {str} and all_plain(cells):
        return cells
    return converted(name, cells, lines, _stored)


def _stored(value: Any) -> Any:
    """The value in one of SQLite's types. A number that SQLite would round becomes text."""
    cell = plain(value)
    if isinstance(cell, float):
        return cell if cell == cell else None
    if isinstance(cell, int):
        return int(cell) if int(cell) in INT64 else str(Decimal(cell))
    if isinstance(cell, Decimal):
        return float(cell) if Decimal(repr(float(cell))) == cell else str(cell)
    if isinstance(cell, date | time | timedelta):  # As in JSON, so a moment keeps its offset.
        return simpler(value if isinstance(value, date) else cell)
    if isinstance(cell, list | dict | array):
        return dumps(value, False).decode()
    return cell
