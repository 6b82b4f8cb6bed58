"""What is done to Polars columns both before they are stored and after."""

from decimal import Decimal
from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError

Schema = tuple[tuple[str, Any], ...]

# Polars rounds a product to the places of its factors, so a Decimal column gets many places.
DECIMAL_PLACES = 18
_SPARE_ZEROS = r"(\.\d\d\d*?)0+$"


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
    if one == other or pl.Null in (one, other):
        return True
    if isinstance(one, pl.List) and isinstance(other, pl.List):
        return agree(one.inner, other.inner)
    if isinstance(one, pl.Struct) and isinstance(other, pl.Struct):
        fields = one.to_schema()
        return all(agree(fields.get(field.name, pl.Null), field.dtype) for field in other.fields)
    if isinstance(one, pl.Datetime) and isinstance(other, pl.Datetime):
        return one.time_zone == other.time_zone
    if not all(dtype.is_numeric() or dtype == pl.Boolean for dtype in (one, other)):
        return False
    return not any(a.is_decimal() and b.is_float() for a, b in ((one, other), (other, one)))


def conformed(table: pl.DataFrame, schema: Schema) -> pl.DataFrame:
    """The table with just these columns and types. A column that it lacks is null."""
    if schema_of(table) == schema:
        return table
    try:
        both = pl.concat([pl.DataFrame(schema=schema), table], how="diagonal_relaxed")
    except pl.exceptions.InvalidOperationError as error:  # As decimals with other places.
        reason = str(error).partition("\n")[0]
        raise MrunError(f"a column has values that no one type holds: {reason}.") from None
    return both
