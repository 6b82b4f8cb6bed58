"""What is done to Polars columns both before they are stored and after."""

import re
from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError

Schema = tuple[tuple[str, Any], ...]

# Polars rounds a product to the places of its factors, so a Decimal column gets many places.
DECIMAL_PLACES = 18
# The type of a column of times that are all null, so that no cell has shown whether they have a
# zone. Any other type overrules it. Real times are never stored in milliseconds.
UNKNOWN_TIMES = pl.Datetime("ms")
_SPARE_ZEROS = r"(\.\d\d\d*?)0+$"
_ZONES = re.compile(r"time_zone='([^']*)'").findall  # Those in the text of a type, at any depth.


def schema_of(table: pl.DataFrame) -> Schema:
    return tuple(zip(table.columns, table.dtypes))


def table_of(columns: list[pl.Series]) -> pl.DataFrame:
    """Given a list, Polars would make up a name for the column ""."""
    return pl.DataFrame({column.name: column for column in columns})


def listed(column: pl.Series) -> list[Any]:
    """The cells as Python objects."""
    if isinstance(column.dtype, pl.Decimal) and column.dtype.scale == DECIMAL_PLACES:
        return [text and Decimal(text) for text in decimal_texts(column).to_list()]
    try:
        return column.to_list()
    except (ValueError, OverflowError) as error:  # As a date past the year 9999.
        raise MrunError(f"the column {column.name!r} has a value beyond Python: {error}") from None


def decimal_texts(column: pl.Series) -> pl.Series:
    """Decimals lose the zeros that mrun padded them with, down to two places."""
    texts = column.cast(pl.String)
    padded = isinstance(column.dtype, pl.Decimal) and column.dtype.scale == DECIMAL_PLACES
    return texts.str.replace(_SPARE_ZEROS, "$1") if padded else texts


def agree(one: Any, other: Any) -> bool:
    """Whether some type holds the values of both types."""
    if one == other or pl.Null in (one, other) or UNKNOWN_TIMES in (one, other):
        return True
    if isinstance(one, pl.List) and isinstance(other, pl.List):
        return agree(one.inner, other.inner)
    if isinstance(one, pl.Struct) and isinstance(other, pl.Struct):
        fields = one.to_schema()
        return all(agree(fields.get(field.name, pl.Null), field.dtype) for field in other.fields)
    if isinstance(one, pl.Datetime) and isinstance(other, pl.Datetime):
        return bool(_in_utc(one) == _in_utc(other))
    if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in (one, other)):
        return False
    return not any(a.is_decimal() and b.is_float() for a, b in ((one, other), (other, one)))


def with_inner(dtype: Any, change: Callable[[Any], Any]) -> Any:
    """The type, with `change` applied to any types that it holds."""
    if isinstance(dtype, pl.List):
        return pl.List(change(dtype.inner))
    if isinstance(dtype, pl.Array):
        return pl.Array(change(dtype.inner), dtype.size)
    if isinstance(dtype, pl.Struct):
        return pl.Struct({field.name: change(field.dtype) for field in dtype.fields})
    return dtype


def joined(tables: Iterable[pl.DataFrame]) -> pl.DataFrame:
    """One table after another, in types that hold them all. Requires that their types `agree`."""
    first, *others = every = list(tables)
    schema = schema_of(first)
    if all(schema_of(table) == schema for table in others):
        return pl.concat(every) if others else first
    columns = {column for table in every for column in schema_of(table)}
    known = {name for name, dtype in columns if dtype not in (pl.Null, UNKNOWN_TIMES)}
    if any(name in known and dtype == UNKNOWN_TIMES for name, dtype in columns):
        every = [table_of([_overruled(c) if c.name in known else c for c in t]) for t in every]
    zones: dict[str, set[tuple[str, ...]]] = {}
    for name, dtype in columns:
        if found := tuple(_ZONES(str(dtype))):
            zones.setdefault(name, set()).add(found)
    if mixed := {name for name, found in zones.items() if len(found) > 1}:
        every = [
            table_of([c.cast(_in_utc(c.dtype)) if c.name in mixed else c for c in table])
            for table in every
        ]
    try:
        return pl.concat(every, how="diagonal_relaxed")
    except pl.exceptions.InvalidOperationError as error:  # As decimals with other places.
        reason = str(error).partition("\n")[0]
        raise MrunError(
            f"the inputs give a column values that no one type holds: {reason}."
            " Cast it in map_table."
        ) from None


def conformed(table: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The table in a schema that holds its own. A column that it lacks is null."""
    return table if schema_of(table) == schema else joined([pl.DataFrame(schema=schema), table])


def _overruled(column: pl.Series) -> pl.Series:
    unknown = column.dtype == UNKNOWN_TIMES
    return pl.Series(column.name, dtype=pl.Null).clear(len(column)) if unknown else column


def _in_utc(dtype: Any) -> Any:
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return pl.Datetime(dtype.time_unit, "UTC")
    return with_inner(dtype, _in_utc)
