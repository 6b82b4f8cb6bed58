"""Checking a job's functions and settings, and telling its author what to change."""

import os
import re
import sys
from collections.abc import Mapping
from types import FunctionType
from typing import Any

from mr_cli import formats
from mr_cli.base.errors import UsageError, suggestion
from mr_cli.job import table_settings
from mr_cli.outputs import OUTPUTS
from mr_cli.protocol.job import Settings
from mr_cli.store.records import KeyColumns

_FUNCTIONS = {
    "map": ("name", "record"),
    "map_table": ("name", "rows"),
    "reduce": ("key", "values"),
    "reduce_table": ("key", "rows"),
    "combine": ("key", "values"),
    "unreduce": ("key", "total", "value"),
}
_SETTINGS = [
    *("ENCODING_ERRORS", "RECORD_START", "DIALECT"),
    *("INPUT", "FORMAT", "ENCODING", "COLUMNS", "OUTPUT", "KEY_COLUMNS", "AFTER", "DEPENDS"),
    *("MAX_BAD_RECORDS", "TIMEOUT", "CONCURRENCY"),
]
_OTHER_NAMES = {"mapper": "map", "reducer": "reduce", "combiner": "combine"}
_COROUTINE_FLAGS = 0x80 | 0x200
_GENERATOR_FLAG = 0x20


def read(
    namespace: Mapping[str, Any], used: set[str]
) -> tuple[Settings, formats.Reading, dict[str, list[Any]]]:
    """`used` holds the names that the job's code reads, which cannot be misspelt settings.

    The last result has the expressions that a table job gives in place of functions.
    """
    _check_names(namespace, used)
    get = namespace.get
    # A `map_table` beside `map` is just a helper of that name.
    parts = get("reduce_table") is not None
    tables = get("map") is None and (parts or get("map_table") is not None)
    expressions = table_settings.expressions(namespace) if tables or parts else {}
    functions = {name: get(name) for name in _FUNCTIONS if name not in expressions}
    _check_functions(functions if tables else functions | {"map_table": None})
    reading = formats.Reading(
        format=get("FORMAT", "bytes"),
        encoding=get("ENCODING", "utf-8"),
        columns=get("COLUMNS"),
        encoding_errors=get("ENCODING_ERRORS", "strict"),
        record_start=get("RECORD_START"),
        dialect=get("DIALECT"),
    )
    formats.check(reading)
    output = get("OUTPUT", "parquet" if parts else "files")
    if output not in list(OUTPUTS):
        hint = suggestion(str(output), list(OUTPUTS))
        raise UsageError(f"OUTPUT is one of {', '.join(OUTPUTS)}, not {output!r}.{hint}")
    after = _texts(namespace, "AFTER")
    if after and "INPUT" in namespace:
        raise UsageError(
            "a job has AFTER or INPUT, not both. Read the files in a job of their own."
        )
    patterns = _texts(namespace, "INPUT") or ("**/*",)
    for pattern in patterns:
        if pattern == "!":
            raise UsageError('INPUT has "!" alone. Put a glob after it, as in "!*_old.csv".')
        if pattern.startswith(("/", "!/")) or ".." in pattern.removeprefix("!").split("/"):
            raise UsageError(f"INPUT lies under fs_map/, unlike {pattern!r}. See --input.")
    key_columns = _key_columns(get("KEY_COLUMNS"))
    bad_records, timeout = get("MAX_BAD_RECORDS", 0), get("TIMEOUT")
    percent = _percent(bad_records)
    if percent is None and (type(bad_records) is not int or bad_records < 0):
        raise UsageError(
            'MAX_BAD_RECORDS is a whole number of records or a share such as "0.1%",'
            f" not {bad_records!r}"
        )
    concurrency = get("CONCURRENCY")
    if concurrency is not None and (type(concurrency) is not int or concurrency < 1):
        raise UsageError(f"CONCURRENCY is a whole number of calls above 0, not {concurrency!r}")
    if timeout is not None and (type(timeout) not in (int, float) or not timeout > 0):
        raise UsageError(f"TIMEOUT is a number of seconds above 0, not {timeout!r}")
    settings = Settings(
        input=patterns,
        format=reading.format,
        output=output,
        key_columns=key_columns,
        after=after[0] if after and not isinstance(get("AFTER"), list | tuple) else after,
        depends=_texts(namespace, "DEPENDS") or (),
        max_bad_records=bad_records if percent is None else sys.maxsize if percent else 0,
        max_bad_percent=percent,
        concurrency=concurrency or 0,
        timeout=timeout,
        combines=get("combine") is not None,
        unreduces=get("unreduce") is not None,
        tables=tables,
        parts=parts,
        pieces=tables and get("map_table") is not None and reading.format != "path",
    )
    if settings.frames:
        table_settings.check(settings, namespace)
    return settings, reading, expressions


def is_async(function: object) -> bool:
    """Looking through `partial`, and through decorators that say what they wrap."""
    while function is not None:
        if isinstance(function, FunctionType) and function.__code__.co_flags & _COROUTINE_FLAGS:
            return True
        function = getattr(function, "__wrapped__", None) or getattr(function, "func", None)
    return False


def _percent(value: object) -> float | None:
    found = re.fullmatch(r" *(\d*\.?\d+) *% *", value) if isinstance(value, str) else None
    return float(found[1]) if found and float(found[1]) <= 100 else None


def _texts(namespace: Mapping[str, Any], name: str) -> tuple[str, ...] | None:
    value = namespace.get(name)
    if value is None or (name == "DEPENDS" and not value):
        return None
    items = value if isinstance(value, list | tuple) else [value]
    if not items or not all(isinstance(item, str | os.PathLike) and item for item in items):
        raise UsageError(f"{name} is a string or a list of strings, not {value!r}")
    return tuple(map(os.fspath, items))


def _key_columns(value: Any) -> KeyColumns:
    if not isinstance(value, Mapping):
        return None if value is None else _column_names(value)
    if not value or not all(isinstance(table, str) and table for table in value):
        raise UsageError(f"KEY_COLUMNS as a dict has the name of each table, unlike {value!r}")
    if len({table.casefold() for table in value}) < len(value):
        raise UsageError("KEY_COLUMNS has two tables whose names differ only in case")
    # A table with no key columns holds one row, such as a grand total.
    return {str.__str__(t): _column_names(n) for t, n in value.items()}


def _column_names(value: Any) -> tuple[str, ...]:
    if isinstance(value, list | tuple) and not value:
        return ()
    names = _texts({"KEY_COLUMNS": value}, "KEY_COLUMNS") or ()
    if len(set(names)) < len(names):
        raise UsageError("KEY_COLUMNS repeats a name")
    return names


def types_given(namespace: Mapping[str, Any], error: BaseException) -> str:
    """A line for an error of types, if the job leaves its records as bytes or its cells as text."""
    of_types = isinstance(error, TypeError | AttributeError)
    if not of_types or namespace.get("AFTER") or namespace.get("map") is None:
        return ""
    if "FORMAT" not in namespace:
        return '\nWithout a FORMAT, such as "text", "json" or "csv", map gets each file as bytes.'
    if namespace["FORMAT"] not in ("csv", "xlsx"):
        return ""
    if not (columns := namespace.get("COLUMNS")):
        return '\nEach cell of a table is text. For numbers, set COLUMNS = {"name": float, …}.'
    if "'str'" in str(error) and any(kind in (str, str | None) for kind in columns.values()):
        return "\nA `str` column is text. For numbers, give it `int` or `float` in COLUMNS."
    return ""


def _check_names(namespace: Mapping[str, Any], used: set[str]) -> None:
    unset = [name for name in _SETTINGS if name not in namespace]
    for name, value in namespace.items():
        if name in used or name in _SETTINGS or name in _FUNCTIONS or name.startswith("_"):
            continue
        if isinstance(value, FunctionType) and value.__module__ == namespace["__name__"]:
            missing = [function for function in _FUNCTIONS if function not in namespace]
            missing = [f for f in missing if f != "map_table" or "map" in missing]
            missing = [f for f in missing if f != "reduce_table" or "reduce" in missing]
            hint = suggestion(_OTHER_NAMES.get(name, name), missing, cutoff=0.82)
            if hint:
                raise UsageError(f"nothing calls the function {name}.{hint}")
        elif isinstance(value, str | int | float | list | tuple | dict):
            if hint := suggestion(name, unset, cutoff=0.78):
                raise UsageError(f"{name} is not a setting, and nothing reads it.{hint}")


def _check_functions(namespace: Mapping[str, Any]) -> None:
    if all(namespace[name] is None for name in ("map", "map_table", "reduce_table")):
        raise UsageError("the job has no map function. Add `def map(name, record):`.")
    if namespace.get("unreduce") and not namespace.get("combine"):
        raise UsageError("unreduce takes a value out of what combine made. Add combine.")
    for name, parameters in _FUNCTIONS.items():
        function = namespace.get(name)
        if function is None:
            continue
        wanted = f"`def {name}({', '.join(parameters)}):`"
        if getattr(function, "__module__", None) == "_functools":
            raise UsageError(f"{name} is imported from functools. Import the module, and {wanted}")
        if type(function).__module__.startswith("polars."):
            raise UsageError(f"{name} is an expression, which needs map_table in place of map.")
        if not callable(function) or not _accepts(function, len(parameters)):
            raise UsageError(f"{name} takes {len(parameters)} arguments. Write {wanted}.")
        flags = function.__code__.co_flags if isinstance(function, FunctionType) else 0
        if flags & _COROUTINE_FLAGS and name != "map":
            raise UsageError(f"{name} cannot be async. Write {wanted}.")
        if flags & _GENERATOR_FLAG and name in ("combine", "unreduce"):
            raise UsageError(f"{name} must return one value, not yield")


def _accepts(function: Any, count: int) -> bool:
    if isinstance(function, FunctionType):
        code = function.__code__
        if code.co_argcount == count and not code.co_kwonlyargcount:
            return True  # The usual case, without the cost of importing `inspect`.
    from inspect import signature

    try:
        signature(function).bind(*range(count))
    except TypeError:
        return False
    except ValueError:  # A built-in that does not tell.
        return True
    return True
