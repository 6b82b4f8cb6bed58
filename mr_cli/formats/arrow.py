"""From Arrow's columns to rows of Python values, the same whatever else is installed."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import repeat
from typing import Any

import pyarrow
from pyarrow import types

from mr_cli.formats.fields import Field
from mr_cli.formats.model import Bad, BadFileError, Columns, Cursor
from mr_cli.formats.optional import unwrap

_AT_ONCE = 1 << 10
# The Arrow types whose values are of a Python type already.
_ALREADY = {
    str: (types.is_string, types.is_large_string),
    int: (types.is_integer,),
    float: (types.is_floating,),
    bool: (types.is_boolean,),
    date: (types.is_date,),
    datetime: (types.is_timestamp,),
    time: (types.is_time,),
    Decimal: (types.is_decimal,),
}


def as_stream(batches: list[Any], names: list[str], columns: Columns | None) -> bytes:
    """These columns of the batches, without dictionaries and nanoseconds."""
    table = pyarrow.Table.from_batches(batches).select(names)
    for at, field in enumerate(table.schema):
        plain = _plain(field.type)
        if columns and unwrap(columns[field.name])[0] is int and types.is_timestamp(field.type):
            plain = pyarrow.int64()
        if plain != field.type:
            table = table.set_column(at, field.name, table.column(at).cast(plain, safe=False))
    sink = pyarrow.BufferOutputStream()
    with pyarrow.ipc.new_stream(sink, table.schema.remove_metadata()) as writer:
        writer.write_table(table)
    return bytes(sink.getvalue())


def _plain(kind: Any) -> Any:
    """With nanoseconds, Arrow would give pandas' types, or fail without pandas."""
    if getattr(kind, "unit", None) == "ns":
        if types.is_timestamp(kind):
            return pyarrow.timestamp("us", kind.tz)
        return pyarrow.time64("us") if types.is_time(kind) else pyarrow.duration("us")
    if types.is_dictionary(kind):
        return _plain(kind.value_type)
    inner = [kind.field(at) for at in range(kind.num_fields)]
    plain = [field.with_type(_plain(field.type)) for field in inner]
    if plain == inner:
        return kind
    if types.is_map(kind):
        return pyarrow.map_(*plain[0].type)
    return pyarrow.struct(plain) if types.is_struct(kind) else pyarrow.large_list(*plain)


def _has_map(kind: Any) -> bool:
    return types.is_map(kind) or any(_has_map(kind.field(n).type) for n in range(kind.num_fields))


def rows(
    data: bytes,
    line: int,
    folders: dict[str, str | None],
    columns: Columns | None,
    cursor: Cursor,
    bad: Bad,
) -> Iterator[Iterable[object]]:
    """`folders` has the values that the file's `key=value` folders give to every row."""
    fields = {name: Field(name, kind) for name, kind in (columns or {}).items()}
    for batch in pyarrow.ipc.open_stream(data) if data else ():
        names = list(fields or dict.fromkeys([*batch.schema.names, *folders]))
        for start in range(0, batch.num_rows, _AT_ONCE):
            count = min(_AT_ONCE, batch.num_rows - start)
            some = dict(zip(batch.schema.names, batch.slice(start, count).columns))
            faults: dict[int, str] = {}
            cells = []
            for name in names:
                column, field = some.get(name), fields.get(name)
                values = [folders.get(name)] * count if column is None else _values(column, line)
                if field and (column is None or not _is_already(column.type, field.kind)):
                    values = _converted(values, field, faults)
                cells.append(values)
            found: Sequence[Any] = list(zip(*cells)) or [()] * count
            first = 0
            for end in [*sorted(faults), count]:
                run = cursor.follow(found[first:end], range(line + first, line + end))
                yield map(dict, map(zip, repeat(names), run))
                if end < count:
                    bad(line + end, faults[end])
                first = end + 1
            line += count


def _is_already(arrow_type: Any, kind: Any) -> bool:
    return any(
        test(arrow_type) for known, tests in _ALREADY.items() if known is kind for test in tests
    )


def _values(column: Any, line: int) -> list[Any]:
    options = {"maps_as_pydicts": "strict"} if _has_map(column.type) else {}
    try:
        values: list[Any] = column.to_pylist(**options)
    except (ValueError, OverflowError, KeyError, TypeError) as error:
        raise BadFileError(
            f"a value in this row or a later one has no Python form ({error}). "
            'Leave its column out of COLUMNS, or set FORMAT = "path" and read it with pyarrow.',
            line,
        ) from None
    return values


def _converted(values: list[Any], field: Field, faults: dict[int, str]) -> list[Any]:
    for at, value in enumerate(values):
        try:
            values[at] = field.convert(value)
        except BadFileError as error:
            faults.setdefault(at, error.reason)
    return values
