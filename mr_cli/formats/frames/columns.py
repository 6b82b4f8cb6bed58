"""From Python values to columns, with no value changed on the way."""

from collections.abc import Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from itertools import chain
from operator import itemgetter
from typing import Any, get_args, get_origin

import polars as pl

from mr_cli.formats.model import BadFileError, Columns, quoted
from mr_cli.formats.optional import unwrap
from mr_cli.outputs.kinds import polars_type_of, series_of
from mr_cli.outputs.plain import plain
from mr_cli.store.columns import DECIMAL_PLACES, table_of

_DECIMAL_DIGITS = 38  # The most that Polars holds.
DTYPES: dict[Any, Any] = {
    str: pl.String,
    int: pl.Int64,
    float: pl.Float64,
    bool: pl.Boolean,
    Decimal: pl.Decimal(_DECIMAL_DIGITS, DECIMAL_PLACES),
    date: pl.Date,
    datetime: pl.Datetime("us"),
    time: pl.Time,
    timedelta: pl.Duration("us"),
    bytes: pl.Binary,
}
FIXED_TYPES = (str, int, float, bool, date, time)  # No value changes the type of such a column.


def frame_of(records: Sequence[Any], columns: Columns | None) -> pl.DataFrame:
    """A record that is no dict fills the column `value`."""
    if columns:
        cells = {name: list(map(itemgetter(name), records)) for name in columns}
        return table_of([column_of(name, cells[name], columns[name]) for name in columns])
    rows = [row if isinstance(row, dict) else {"value": row} for row in records]
    return table_of([column_of(str(name), cells) for name, cells in _fields(rows).items()])


def column_of(name: str, values: Sequence[Any], declared: Any = None) -> pl.Series:
    """If `declared` is a type, as in COLUMNS, the values are of that type or None."""
    kind = unwrap(declared)[0]
    try:
        if kind is time and any(value and value.tzinfo for value in values):
            raise ValueError("it has a time of day with a zone")
        if kind in FIXED_TYPES:
            return pl.Series(name, values, DTYPES[kind])
        if not isinstance(next((v for v in values if v is not None), ""), (*DTYPES, list, dict)):
            values = list(map(plain, values))  # A UUID or a URL, say, as a Parquet result has it.
        dtype = polars_type_of(values, DECIMAL_PLACES)
        return series_of(name, values, _as_declared(dtype, declared))
    except (TypeError, ValueError, OverflowError, RuntimeError, pl.exceptions.PolarsError) as error:
        reason = str(error).partition("\n")[0]
        if kind is int:
            reason = "it has a number beyond 64 bits"
        raise BadFileError(
            f"the column {quoted(name)} does not fit one type: {reason}. Give it a type that"
            " holds every value, such as str or Decimal, or leave it out of COLUMNS."
        ) from None


def _as_declared(dtype: Any, declared: Any) -> Any:
    """Where no value has shown a type, the declared one counts."""
    kind = unwrap(declared)[0]
    if (get_origin(kind) or kind) is list and (dtype == pl.Null or isinstance(dtype, pl.List)):
        items = next(iter(get_args(kind)), None)
        return pl.List(_as_declared(getattr(dtype, "inner", pl.Null), items))
    return DTYPES.get(kind, dtype) if dtype == pl.Null else dtype


def _fields(rows: Sequence[dict[Any, Any]]) -> dict[Any, list[Any]]:
    get = dict.get  # A CSV row's own `get` would also match a name in another case.
    names = dict.fromkeys(chain.from_iterable(rows))
    return {name: [get(row, name) for row in rows] for name in names}
