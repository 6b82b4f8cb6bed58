"""COLUMNS for JSON and Parquet, whose values have types of their own."""

import re
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime, time
from decimal import Decimal
from functools import cache
from operator import attrgetter
from sys import float_info
from typing import Annotated, Any, get_origin

import msgspec

from mr_cli.formats.model import BadFileError, Columns, quoted
from mr_cli.formats.optional import is_missing, unwrap

_TEXTUAL = (date, datetime, time, Decimal)
_NATIVE = (str, int, float, bool, list, dict, *_TEXTUAL)
_DAY_AS_NUMBER = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\d\d)*").fullmatch
_FIRST_DOUBTFUL_YEAR = 2030  # In which 1900010100 seconds have passed.
_NUMBER = Annotated[float, msgspec.Meta(ge=-float_info.max)]  # Which "NaN" is not.


class Field:
    def __init__(self, name: str, kind: Any) -> None:
        self.name = name
        self.kind, self.optional = unwrap(kind)
        self.native = self.kind in _NATIVE
        # Calling `list[str]` would check nothing, and would take a string apart.
        self._generic = get_origin(self.kind) in (list, dict, tuple, set, frozenset)

    def convert(self, value: Any) -> Any:
        """Raises `BadFileError` for a value that does not fit."""
        kind = self.kind
        if value is None or type(value) is kind or kind in (object, Any):
            return value
        if self.optional and type(value) is str and is_missing(value):
            return None
        try:
            if self._generic:
                return msgspec.convert(value, kind, strict=False)
            return _converted(value, kind) if self.native else kind(value)
        except Exception as error:
            shown = quoted(value if isinstance(value, str) else str(value))
            wanted = getattr(kind, "__name__", "its function")
            why = "" if self.native else f" ({type(error).__name__}: {error})"
            if isinstance(error, BadFileError):
                why = f": {error.reason}"
            raise BadFileError(
                f"{shown} in field {quoted(self.name)} cannot be read as {wanted}{why}."
            ) from None


def _converted(value: Any, kind: Any) -> Any:
    if isinstance(value, str) and kind not in (str, list, dict) and not value.strip():
        return None
    if kind is str and isinstance(value, bytes):  # As Hive and Impala store text.
        return value.decode()
    if kind is str and not isinstance(value, list | dict):
        return str(value).lower() if type(value) is bool else str(value)
    if kind is date and isinstance(value, datetime):
        return value.date()
    if kind is datetime and type(value) in (int, str) and _DAY_AS_NUMBER(digits := str(value)):
        # A number of ten digits is what Unix seconds look like, and text of eight is ISO 8601.
        if len(digits) != (10 if type(value) is int else 8):
            raise BadFileError("it could be a day or Unix seconds. Give the field a function")
    elif kind is datetime and type(value) is str and value.replace(".", "", 1).isdecimal():
        return msgspec.convert(value, kind, strict=False)
    if kind is datetime and isinstance(value, date):
        return datetime.combine(value, time())
    if kind is float and isinstance(value, Decimal):
        return float(value)
    if kind is int and isinstance(value, Decimal) and value == int(value):
        return int(value)
    if kind in (date, datetime, time) and isinstance(value, str):
        return datetime.fromisoformat(value).date() if kind is date else kind.fromisoformat(value)
    if kind in (int, float) and isinstance(value, str) and "_" not in value:
        with suppress(ValueError):  # Python reads more than JSON does, such as the month "07".
            return kind(value)
    return msgspec.convert(value, kind, strict=False)


class Fields:
    """Makes rows from JSON objects: nearly all in native code, and the others one by one."""

    def __init__(self, columns: Columns) -> None:
        self._fields = fields = [Field(name, kind) for name, kind in columns.items()]
        self.exact = [field.name for field in fields if field.kind in (Decimal, str)]
        self._functions = [field for field in fields if not _decoded_natively(field)]
        self._times = [at for at, field in enumerate(fields) if field.kind is datetime]
        # A struct is filled faster than a dict, keeps the order of COLUMNS, and has defaults.
        members: list[Any] = [
            (f"f{at}", _annotation(field), *[None] * field.optional)
            for at, field in enumerate(fields)
        ]
        names = {f"f{at}": field.name for at, field in enumerate(fields)}
        self.struct = msgspec.defstruct("Row", members, rename=names, kw_only=True, gc=False)

    def rows(self, structs: list[Any]) -> list[Any]:
        self._check_times(structs)
        rows: list[Any] = msgspec.to_builtins(structs, builtin_types=_TEXTUAL)
        for field in self._functions:
            name, convert = field.name, _converter(field)
            for row in rows:
                row[name] = convert(row[name])
        return rows

    def columns(self, structs: list[Any]) -> dict[str, list[Any]]:
        """What `rows` gives, by field."""
        self._check_times(structs)
        places = enumerate(self._fields)
        found = {field.name: _member(at)(structs) for at, field in places}
        return found | {f.name: list(map(_converter(f), found[f.name])) for f in self._functions}

    def row(self, value: Any, exact: Any) -> dict[str, Any]:
        """`exact` is the same value, with each number that has a fraction as its text."""
        if not isinstance(value, dict):
            raise BadFileError("COLUMNS needs a JSON object, but this value is not one.")
        row = {}
        for field in self._fields:
            if field.name not in value and not field.optional:
                found = ", ".join(map(quoted, list(value)[:8])) + ", ..." * (len(value) > 8)
                raise BadFileError(
                    f"there is no field {quoted(field.name)}, only {found or 'an empty object'}. "
                    "If it may be absent, add `| None` to its type in COLUMNS."
                )
            source = exact if field.name in self.exact else value
            row[field.name] = field.convert(source.get(field.name))
        return row

    def _check_times(self, structs: list[Any]) -> None:
        """msgspec takes 20260105 for Unix seconds, so times that it may be are left to `row`."""
        for at in self._times:
            years = set(map(attrgetter("year"), filter(None, _member(at)(structs))))
            if 1970 in years or max(years, default=0) >= _FIRST_DOUBTFUL_YEAR:
                raise ValueError


@cache
def _member(at: int) -> Callable[[list[Any]], list[Any]]:
    """Gives one member of each struct. A comprehension is twice as fast as `attrgetter`."""
    return eval(f"lambda structs: [struct.f{at} for struct in structs]")  # type: ignore[no-any-return]


def _decoded_natively(field: Field) -> bool:
    return field.native and not (field.optional and field.kind is Decimal)


def _annotation(field: Field) -> Any:
    if not field.native:
        return Any
    kind = _NUMBER if field.optional and field.kind is float else field.kind
    return kind | None


def _converter(field: Field) -> Callable[[Any], Any]:
    if field.native:  # An optional Decimal, for which "NaN" is a mark.
        return lambda number: None if number is None or number.is_nan() else number
    return field.convert
