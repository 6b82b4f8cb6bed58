"""The types of a table job's columns: as they are stored, and as all pieces agree on them."""

from functools import lru_cache
from typing import Any

import polars as pl

from mr_cli.base.errors import DriftError
from mr_cli.formats.csv.row import normalized
from mr_cli.store.columns import UNKNOWN_TIMES, agree, table_of, with_inner
from mr_cli.store.columns import Schema as Schema
from mr_cli.store.columns import joined as joined
from mr_cli.store.columns import schema_of as schema_of
from mr_cli.store.keys import InvalidKeyError
from mr_cli.store.values import InvalidValueError

_KEY_TYPES = (pl.String, pl.Binary, pl.Boolean, pl.Date, pl.Datetime, pl.Null)


def cast(table: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """Requires the same columns in the same order."""
    if schema_of(table) == schema:
        return table
    return table_of([column.cast(dtype) for column, (_, dtype) in zip(table, schema)])


@lru_cache(64)
def stored(schema: Schema, width: int) -> Schema:
    """The types to store a frame from `map_table` in. Its first `width` columns are the key."""
    for name, _ in schema:
        if name == "*" or (name.startswith("^") and name.endswith("$")):
            raise InvalidValueError(f"Polars takes the column {name!r} for a pattern. Rename it.")
    keys = tuple((name, _key_type(name, dtype)) for name, dtype in schema[:width])
    return keys + tuple((name, _value_type(dtype, wide=False)) for name, dtype in schema[width:])


@lru_cache(64)
def widened(schema: Schema, width: int) -> Schema:
    """The types that expressions work on. In 128 bits, no sum of 64-bit integers overflows."""
    values = tuple(
        (name, dtype if dtype == UNKNOWN_TIMES else _value_type(dtype, wide=True))
        for name, dtype in schema[width:]
    )
    return schema[:width] + values


def in_64_bits(schema: Schema) -> Schema:
    return tuple((name, pl.Int64 if dtype == pl.Int128 else dtype) for name, dtype in schema)


def published(table: pl.DataFrame) -> Schema:
    """The types of a part. Only Polars could read a 128-bit integer from Parquet."""

    def portable(dtype: Any) -> Any:
        if dtype in (pl.Int128, pl.UInt128):
            return pl.Decimal(38, 0)
        return with_inner(dtype, portable)

    return tuple((name, portable(dtype)) for name, dtype in stored(schema_of(table), 0))


def narrowed(column: pl.Series) -> pl.Series:
    """Integers go back to 64 bits for storing, if they fit."""
    if column.dtype == pl.Int128:
        narrow = column.cast(pl.Int64, strict=False)
        return narrow if narrow.null_count() == column.null_count() else column
    return column


def _key_type(name: str, dtype: Any) -> Any:
    """The type to store a key column in. Its values must be equal in Python just as in Polars."""
    if dtype.is_integer():
        return pl.Int128 if dtype in (pl.UInt64, pl.Int128, pl.UInt128) else pl.Int64
    if isinstance(dtype, pl.Datetime):
        return pl.Datetime("us", dtype.time_zone and "UTC")
    if not (dtype.is_numeric() or dtype in (*_KEY_TYPES, pl.Categorical, pl.Enum)):
        raise InvalidKeyError(
            f"the column {name!r}, of type {dtype}, cannot be a key. Keys are text, numbers,"
            " booleans, bytes or dates. For several, name each in KEY_COLUMNS"
        )
    return _value_type(dtype, wide=True)


def _value_type(dtype: Any, wide: bool) -> Any:
    if dtype == pl.Object:
        raise InvalidValueError("a column of Python objects cannot be stored")
    if dtype in (pl.Categorical, pl.Enum):  # Their codes differ from one process to the next.
        return pl.String
    if isinstance(dtype, pl.Datetime) and dtype.time_unit == "ms":  # As some Parquet files have.
        return pl.Datetime("us", dtype.time_zone)
    if dtype.is_nested():
        return with_inner(dtype, lambda inner: _value_type(inner, wide))
    if wide and dtype.is_decimal():
        return pl.Decimal(38, dtype.scale)
    if wide and dtype.is_numeric():
        return pl.Int128 if dtype.is_integer() else pl.Float64
    return dtype


@lru_cache(64)
def common(known: Schema, new: Schema) -> Schema:
    """The types that hold the values of both. A column that one lacks is null there."""
    if not known or known == new:
        return new
    before = dict(known)
    lacking = {normalized(name): name for name in before.keys() - dict(new).keys()}
    for name, dtype in new:
        if name not in before and (other := lacking.get(normalized(name))):
            raise DriftError(other, repr(name), repr(other))
        if not agree(before.get(name, pl.Null), dtype):
            raise DriftError(name, str(dtype), str(before[name]))
    return schema_of(joined([pl.DataFrame(schema=known), pl.DataFrame(schema=new)]))


def settled(schema: Schema) -> Schema:
    """Once all pieces are in, times that no cell has shown have no zone."""
    return tuple((n, pl.Datetime("us") if t == UNKNOWN_TIMES else t) for n, t in schema)


def is_open(dtype: Any) -> bool:
    """Whether no value has shown yet what the type is."""
    if isinstance(dtype, pl.Struct):
        return any(is_open(field.dtype) for field in dtype.fields)
    return is_open(dtype.inner) if isinstance(dtype, pl.List) else dtype in (pl.Null, UNKNOWN_TIMES)
