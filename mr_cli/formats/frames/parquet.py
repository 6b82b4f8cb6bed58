"""A Parquet split is an Arrow stream, which becomes a frame with no Python object for a row."""

import re
from datetime import date, datetime, time
from decimal import Decimal
from io import BytesIO
from typing import Any

import polars as pl
import pyarrow

from mr_cli.formats.convert import Field
from mr_cli.formats.frames.columns import DECIMAL_PLACES, DTYPES, column_of
from mr_cli.formats.model import Columns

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
# Arrow types that Polars misreads or panics on.
_FOREIGN = re.compile(r"arrow\.uuid|decimal256|tz=[-+]").search


def frame(
    data: bytes, folders: dict[str, str | None], columns: Columns | None
) -> pl.DataFrame | None:
    """`folders` has the values that the file's `key=value` folders give to every row."""
    if _FOREIGN(str(pyarrow.ipc.open_stream(data).schema.types)):
        return None
    table = pl.read_ipc_stream(BytesIO(data))
    found = []
    for name in columns or dict.fromkeys([*table.columns, *folders]):
        if name in table.columns:
            column = table.get_column(name)
        else:
            column = pl.Series(name, [folders.get(name)], pl.String).new_from_index(0, len(table))
        found.append(_typed(column, columns[name]) if columns else column)
    return pl.DataFrame(found)


def _typed(column: pl.Series, declared: Any) -> pl.Series:
    """Raises `BadFileError` for a value that does not fit."""
    field, dtype = Field(column.name, declared), column.dtype
    if field.kind in (list, dict) and dtype.to_python() is field.kind:
        return column
    if isinstance(dtype, pl.Datetime) and dtype.time_zone and field.kind is datetime:
        return column.cast(pl.Datetime("us", "UTC"))
    if dtype in _ALREADY.get(field.kind, ()) and getattr(dtype, "scale", 0) <= DECIMAL_PLACES:
        return column.cast(DTYPES[field.kind])
    if dtype != pl.String or not field.built_in:
        return column_of(column.name, field.convert_all(column.to_list()), declared)
    distinct = column.unique()
    values = column_of(column.name, field.convert_all(distinct.to_list()), declared)
    return values.gather(column.replace_strict(distinct, pl.int_range(len(distinct), eager=True)))
