"""A Parquet split is an Arrow stream, which becomes a frame with no Python object for a row."""

import re
from typing import Any

import polars as pl
import pyarrow

from mr_cli.formats.frames.typed import typed
from mr_cli.formats.model import Columns
from mr_cli.store.columns import table_of

# Arrow types that Polars misreads, panics on, or cannot compute with.
_FOREIGN = re.compile(r"extension<|decimal256|tz=[-+]").search


def frame(
    data: bytes, folders: dict[str, str | None], columns: Columns | None
) -> pl.DataFrame | None:
    """`folders` has the values that the file's `key=value` folders give to every row."""
    stream = pyarrow.ipc.open_stream(data)
    schema = pyarrow.schema(map(_with_named_zone, stream.schema))
    if any(map(_FOREIGN, map(str, schema.types))):
        return None
    if schema.types == stream.schema.types:
        table = pl.read_ipc_stream(data)
    else:
        table = pl.DataFrame(stream.read_all().cast(schema))
    found = []
    for name in columns or dict.fromkeys([*table.columns, *folders]):
        if name in table.columns:
            column = table.get_column(name)
        else:
            column = pl.Series(name, [folders.get(name)], pl.String).new_from_index(0, len(table))
        found.append(typed(column, columns[name]) if columns else column)
    return table_of(found)


def _with_named_zone(field: Any) -> Any:
    """Polars knows zones only by name. That of an offset of whole hours has the other sign."""
    offset = re.fullmatch(r"([-+]\d\d):00", getattr(field.type, "tz", None) or "")
    if not offset or not -12 <= (hours := int(offset[1])) <= 14:
        return field
    zone = f"Etc/GMT{-hours:+}" if hours else "UTC"
    return field.with_type(pyarrow.timestamp(field.type.unit, zone))
