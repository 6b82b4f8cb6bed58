"""Between a frame's cells and Python's keys and values, and the hashes of keys."""

from collections.abc import Collection
from numbers import Number
from typing import Any

import polars as pl

from mr_cli.formats.frames.columns import column_of
from mr_cli.store.columns import listed as listed
from mr_cli.store.columns import table_of
from mr_cli.store.keys import Key

CODE_BITS = 64
_ODD = 0x9E3779B97F4A7C15  # Mixes the hashes of a key's columns.
# Polars groups by at least one column. With `KEY_COLUMNS = []` it is this, which is all true.
NO_KEY = "\x1fall"


def keys_of(table: pl.DataFrame, width: int) -> list[Key]:
    if table.columns[:1] == [NO_KEY]:
        return [()] * len(table)
    columns = [listed(table.to_series(at)) for at in range(width)]
    return columns[0] if width == 1 else list(zip(*columns))


def values_of(table: pl.DataFrame, width: int) -> list[dict[str, Any]]:
    names, columns = table.columns[width:], map(listed, table.get_columns()[width:])
    return (
        [dict(zip(names, row)) for row in zip(*columns)]
        if names
        else [{} for _ in range(len(table))]
    )


def key_table(keys: Collection[Key], like: pl.DataFrame, width: int) -> pl.DataFrame:
    """Those of the keys that the first columns of `like` could hold."""
    if like.columns[0] == NO_KEY:
        return pl.Series(NO_KEY, [True] * (() in keys), pl.Boolean).to_frame()
    rows = [(key,) for key in keys] if width == 1 else keys
    rows = [row for row in rows if type(row) is tuple and len(row) == width]
    columns = []
    for at, column in enumerate(like.get_columns()[:width]):
        kind: Any = Number if column.dtype.is_numeric() else column.dtype.to_python()
        cells = [row[at] if isinstance(row[at], kind) else None for row in rows]
        columns.append(pl.Series(column.name, cells, column.dtype, strict=False))
    table = table_of(columns)
    # A key that does not fit the columns' types has become null or been rounded. Drop it.
    return table.filter(pl.Series([key in keys for key in keys_of(table, width)], dtype=pl.Boolean))


def codes(columns: list[pl.Series]) -> pl.Series:
    """A hash for each key, which is the same for equal keys whatever their columns' types.

    It may change with the version of Polars, which is therefore in every table job's fingerprint.
    """
    total = _code(columns[0])
    for column in columns[1:]:
        total = total * pl.Series([_ODD], dtype=pl.UInt64) + _code(column)
    return total


def hashes(keys: list[Key], width: int) -> list[int]:
    """The `codes` of Python's keys, with the same bits but signed, as Python's own hashes are."""
    if not keys:
        return []
    columns = [keys] if width == 1 else list(zip(*keys)) or [(True,) * len(keys)]
    return codes([column_of("", cells) for cells in columns]).reinterpret(signed=True).to_list()


def _code(column: pl.Series) -> pl.Series:
    if column.dtype.is_decimal():  # By way of text, so that the scale plays no part.
        column = column.cast(pl.String).cast(pl.Float64)
    elif column.dtype not in (pl.String, pl.Binary):
        column = column.to_physical().cast(pl.Float64)
    code = column.hash(0)
    return code * column.is_not_null().cast(pl.UInt64) if column.has_nulls() else code
