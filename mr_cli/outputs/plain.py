"""Results in Python's own types, for the outputs that keep types.

A *plain* value holds no class of a job or a library, so the coordinator can unpickle it.
"""

from array import array
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID
from zoneinfo import ZoneInfo

from mr_cli.base.errors import MrunError
from mr_cli.outputs.json_text import simpler
from mr_cli.outputs.tabular import Column, key_label

_UNCHANGED = frozenset({int, float, bool, type(None), bytes, date, timedelta})


def converted(
    name: str, cells: Column, lines: list[bytes], convert: Callable[[Any], Any]
) -> Column:
    """Apply `convert` to a column. The error names the key of a cell that it refuses."""
    done: Column = []
    try:
        done.extend(map(convert, cells))
    except (ValueError, OverflowError, RecursionError) as error:
        why = "is nested too deep" if isinstance(error, RecursionError) else f"fails: {error}"
        key = key_label(lines[len(done)])
        raise MrunError(f"the column {name!r} of the key {key} {why}") from None
    return done


def all_plain(cells: Column) -> bool:
    """A quick test for the usual columns. It may say no to one that is plain."""
    types = set(map(type, cells))
    return types <= _UNCHANGED or (types == {str} and all(map(str.isascii, cells)))


def plain(value: Any) -> Any:
    kind = type(value)
    if kind in _UNCHANGED:
        return value
    if kind is str:  # A lone surrogate, as in a file name that is not UTF-8, is spelt out.
        return value if value.isascii() else value.encode(errors="backslashreplace").decode()
    if kind is list or kind is tuple:
        return list(value) if all_plain(value) else list(map(plain, value))
    if kind is dict:
        return {_name(name): plain(inner) for name, inner in value.items()}
    if isinstance(value, Decimal):
        return None if value.is_nan() else Decimal(value)
    if isinstance(value, bytes | bytearray):
        return bytes(value)
    if isinstance(value, date | time | timedelta):
        return _plain_time(value) if value == value else None  # pandas' NaT differs from itself.
    if isinstance(value, UUID):
        return str(value)
    if kind.__module__ == "numpy" and getattr(value, "shape", ()) != ():
        if value.ndim > 1:
            return list(map(plain, value))
        if value.dtype.kind == "f" and value.itemsize <= 4:  # A list would double their size.
            return array("f", value.astype("=f4").tobytes())
    try:
        return plain(simpler(value))
    except ValueError as error:
        raise ValueError(str(error).replace("JSON", "a table")) from None


def _name(name: Any) -> Any:
    if isinstance(found := plain(name), list | dict | None):
        raise ValueError(f"a table cannot hold a dict with {name!r} as a key")
    return found


def _plain_time(value: date | time | timedelta) -> Any:
    if isinstance(value, timedelta):
        return timedelta(value.days, value.seconds, value.microseconds)
    if isinstance(value, time):  # No column type has a zone without a date.
        return value.isoformat() if value.tzinfo else time.fromisoformat(value.isoformat())
    if not isinstance(value, datetime):
        return date(value.year, value.month, value.day)
    moment = datetime.combine(value.date(), value.timetz())
    if moment.utcoffset() is None:
        return moment.replace(tzinfo=None)
    return moment if type(moment.tzinfo) is ZoneInfo else moment.astimezone(UTC)
