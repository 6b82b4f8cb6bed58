"""From Arrow's columns to rows of Python values, the same whatever else is installed."""

from collections.abc import Iterable
from io import BytesIO
from types import NoneType
from typing import Any

import pyarrow
from pyarrow import types

from mr_cli.formats.convert import Field
from mr_cli.formats.model import Bad, BadFileError, Columns, Cursor, Reading, RecordChunks
from mr_cli.formats.optional import unwrap

_ROWS_AT_ONCE = 1 << 10  # Rows take far more memory as dicts, so few are made at a time.
_SIMPLE_KINDS = (
    *(types.is_null, types.is_boolean, types.is_integer, types.is_floating, types.is_decimal),
    *(types.is_string, types.is_large_string, types.is_binary, types.is_large_binary),
)


def as_stream(
    batches: list[Any], names: list[str], columns: Columns | None, index: dict[str, range]
) -> bytes:
    """An Arrow stream of the named columns and of pandas' `index`, in the types of `_plain`."""
    table = pyarrow.Table.from_batches(batches).select(names)
    for at, field in enumerate(table.schema):
        plain = _plain(field.type)
        if columns and unwrap(columns[field.name])[0] is int and types.is_timestamp(field.type):
            plain = pyarrow.int64()
        if plain != field.type:
            table = table.set_column(at, field.name, table.column(at).cast(plain, safe=False))
    for name, values in index.items():
        table = table.append_column(name, pyarrow.array(values[: len(table)], pyarrow.int64()))
    sink = BytesIO()  # Unlike Arrow's own buffer, it gives its bytes without copying them.
    with pyarrow.ipc.new_stream(sink, table.schema.remove_metadata()) as writer:
        writer.write_table(table)
    return sink.getvalue()


def _plain(kind: Any) -> Any:
    """The type without dictionary encoding, and with microseconds in place of nanoseconds.

    For nanoseconds, Arrow would give pandas' types, or fail if pandas is not installed.
    """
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


def _is_sound(column: Any) -> bool:
    """Whether every value surely has a Python form, so that leaving them out hides no fault."""
    kind = column.type
    try:
        if types.is_timestamp(kind) or types.is_date(kind):
            from pyarrow import compute

            compute.min_max(column).as_py()
            return True
        column.validate(full=True)  # This finds text that is not UTF-8.
    except (ValueError, OverflowError, KeyError, TypeError):
        return False
    return _always_converts(kind)


def _always_converts(kind: Any) -> bool:
    if types.is_list(kind) or types.is_large_list(kind) or types.is_struct(kind):
        inner = [kind.field(at) for at in range(kind.num_fields)]
        distinct = len({field.name for field in inner}) == len(inner)
        return distinct and all(_always_converts(field.type) for field in inner)
    return any(is_kind(kind) for is_kind in _SIMPLE_KINDS)


def rows(
    data: bytes,
    line: int,
    folders: dict[str, str | None],
    reading: Reading,
    cursor: Cursor,
    bad: Bad,
) -> RecordChunks:
    """`folders` has the values that the file's `key=value` folders give to every row."""
    fields = {name: Field(name, kind) for name, kind in (reading.columns or {}).items()}
    for batch in pyarrow.ipc.open_stream(data) if data else ():
        present = batch.schema.names
        names = list(fields or dict.fromkeys([*present, *folders]))
        for name in (name for name in names if name not in present):
            value = pyarrow.scalar(folders.get(name), pyarrow.string())
            batch = batch.append_column(name, pyarrow.repeat(value, batch.num_rows))
        if (read := reading.fields) is not None:
            names = [name for name in names if name in read or not _is_sound(batch.column(name))]
        batch = batch.select(names)
        for start in range(0, batch.num_rows, _ROWS_AT_ONCE):
            found = _dicts(batch.slice(start, _ROWS_AT_ONCE), line)
            faults, first = _convert(found, fields.values()), 0
            for end in [*sorted(faults), len(found)]:
                yield cursor.follow(found[first:end], range(line + first, line + end))
                if end in faults:
                    bad(line + end, faults[end])
                first = end + 1
            line += len(found)


def _dicts(batch: Any, line: int) -> list[Any]:
    options = {"maps_as_pydicts": "strict"} if any(map(_has_map, batch.schema.types)) else {}
    try:
        values: list[Any] = batch.to_pylist(**options)
    except (ValueError, OverflowError, KeyError, TypeError) as error:
        raise BadFileError(
            f"a value in this row or a later one has no Python form ({error}). "
            'Leave its column out of COLUMNS, or set FORMAT = "path" and read it with pyarrow.',
            line,
        ) from None
    return values


def _convert(found: list[dict[str, Any]], fields: Iterable[Field]) -> dict[int, str]:
    """Change the rows in place. Return why some are bad, by their positions."""
    faults: dict[int, str] = {}
    for field in fields:
        # The values of an Arrow column all have one type, so the first tells if they need work.
        present = (value for row in found if (value := row[field.name]) is not None)
        if type(next(present, None)) in (field.kind, NoneType):
            continue
        values = [row[field.name] for row in found]
        converted = field.convert_at_once(values)
        for at, row in enumerate(found):
            try:
                row[field.name] = converted[at] if converted else field.convert(values[at])
            except BadFileError as error:
                faults.setdefault(at, error.reason)
    return faults
