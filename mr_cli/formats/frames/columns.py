"""From Python values to columns, with no value changed on the way."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from operator import itemgetter
from types import NoneType
from typing import Any

import polars as pl

from mr_cli.formats.model import BadFileError, Columns, quoted
from mr_cli.formats.optional import unwrap
from mr_cli.store.values import EXACT_FLOAT

# Polars rounds a product to the places of its factors, so amounts are given many to spare.
DECIMAL_PLACES = 18
DTYPES: dict[Any, Any] = {
    str: pl.String,
    int: pl.Int64,
    float: pl.Float64,
    bool: pl.Boolean,
    Decimal: pl.Decimal(38, DECIMAL_PLACES),
    date: pl.Date,
    datetime: pl.Datetime("us"),
    time: pl.Time,
    timedelta: pl.Duration("us"),
    bytes: pl.Binary,
}
_LIMIT = 1 << 63


def frame_of(records: Sequence[Any], columns: Columns | None) -> pl.DataFrame:
    """A record that is no dict fills the column `value`."""
    if columns:
        cells = {name: list(map(itemgetter(name), records)) for name in columns}
        return pl.DataFrame([column_of(name, cells[name], columns[name]) for name in columns])
    rows = [row if isinstance(row, dict) else {"value": row} for row in records]
    return pl.DataFrame([column_of(str(name), cells) for name, cells in _fields(rows).items()])


def column_of(name: str, values: Sequence[Any], declared: Any = None) -> pl.Series:
    """If `declared` is a type, as in COLUMNS, the values are of that type or None."""
    kind = unwrap(declared)[0]
    try:
        if kind is time and any(value and value.tzinfo for value in values):
            raise ValueError("it has a time of day with a zone")
        if kind in (str, int, float, bool, date, time):
            return pl.Series(name, values, DTYPES[kind])
        if type(next((v for v in values if v is not None), None)).__name__ == "UUID":
            values = [value and str(value) for value in values]
        dtype = _dtype_of(values)
        if dtype == pl.Null and kind in (Decimal, datetime):
            dtype = DTYPES[kind]
        return pl.Series(name, values, dtype)
    except (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        if kind is int:
            reason = "it has a number beyond 64 bits"
        raise BadFileError(
            f"the column {quoted(name)} does not fit one type: {reason}. Give it a type that"
            " holds every value, such as str or Decimal, or leave it out of COLUMNS."
        ) from None


def _dtype_of(values: Sequence[Any]) -> Any:
    """Left to itself, Polars goes by the first values, and turns mixed ones into text."""
    kinds = set(map(type, values)) - {NoneType}
    values = [value for value in values if value is not None]
    if not kinds:
        return pl.Null
    if all(issubclass(kind, list | tuple) for kind in kinds):
        return pl.List(_dtype_of(list(chain.from_iterable(values))))
    if all(issubclass(kind, dict) for kind in kinds):
        return pl.Struct({name: _dtype_of(cells) for name, cells in _fields(values).items()})
    if kinds == {int}:
        return pl.Int64 if min(values) >= -_LIMIT and max(values) < _LIMIT else pl.Int128
    if kinds == {int, float}:
        if max(abs(value) for value in values if type(value) is int) > EXACT_FLOAT:
            raise ValueError("it has floats, and an integer that a float would round")
        return pl.Float64
    if kinds - {int} == {Decimal}:
        exponents = {Decimal(value).as_tuple().exponent for value in set(values)}
        if not all(isinstance(exponent, int) for exponent in exponents):
            raise ValueError("it has a Decimal that is not finite")
        places = max(DECIMAL_PLACES, *(-int(exponent) for exponent in exponents))
        if (largest := max(map(abs, values))) >= 10 ** (38 - places):  # Polars would make it null.
            raise ValueError(f"{largest} has over 38 digits with the {places} places that it needs")
        return pl.Decimal(38, places)
    if kinds == {datetime}:
        naive = {value.tzinfo is None for value in values}
        if len(naive) > 1:
            raise ValueError("it has times both with and without a zone")
        return DTYPES[datetime] if naive.pop() else pl.Datetime("us", "UTC")
    if len(kinds) > 1 or not kinds <= DTYPES.keys():
        raise TypeError(f"it has {' and '.join(sorted(kind.__name__ for kind in kinds))} values")
    return DTYPES[kinds.pop()]


def _fields(rows: Sequence[dict[Any, Any]]) -> dict[Any, list[Any]]:
    get = dict.get  # That of a CSV row would also find names that are only spelt alike.
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [get(row, name) for row in rows] for name in names}
