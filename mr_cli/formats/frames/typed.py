"""Giving a column that has a type already the type that COLUMNS states."""

from datetime import date, datetime, time
from decimal import Decimal
from typing import Any

import polars as pl

from mr_cli.formats.convert import Field
from mr_cli.formats.frames.columns import DTYPES, column_of
from mr_cli.store.columns import DECIMAL_PLACES

# For each type of COLUMNS, the Polars types that a cast converts as `Field.convert` would.
_ALREADY: dict[Any, tuple[Any, ...]] = {
    str: (pl.String,),
    int: (pl.Int8, pl.Int16, pl.Int32, pl.Int64, pl.UInt8, pl.UInt16, pl.UInt32, pl.UInt64),
    float: (pl.Float32, pl.Float64),
    bool: (pl.Boolean,),
    date: (pl.Date,),
    datetime: (pl.Datetime,),
    time: (pl.Time,),
    Decimal: (pl.Decimal,),
}


def typed(column: pl.Series, declared: Any) -> pl.Series:
    """Raises `BadFileError` for a value that does not fit."""
    field, dtype = Field(column.name, declared), column.dtype
    if field.kind in (list, dict) and dtype.to_python() is field.kind:
        return column
    if isinstance(dtype, pl.Datetime) and dtype.time_zone and field.kind is datetime:
        return column.cast(pl.Datetime("us", dtype.time_zone))
    if dtype in _ALREADY.get(field.kind, ()) and getattr(dtype, "scale", 0) <= DECIMAL_PLACES:
        return column.cast(DTYPES[field.kind])
    if dtype != pl.String or not field.built_in:
        return column_of(column.name, field.convert_all(column.to_list()), declared)
    distinct = column.unique()
    values = column_of(column.name, field.convert_all(distinct.to_list()), declared)
    return values.gather(column.replace_strict(distinct, pl.int_range(len(distinct), eager=True)))
