"""What the types of COLUMNS mean. `Field.convert` is the definition, for every format.

JSON and Parquet give it their values as they are. CSV and workbooks first undo a cell's local
spelling, such as `1.234,50 €`. Each quicker way of converting must give what `convert` gives, which
tests/unit/test_formats_convert.py checks.
"""

import re
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from itertools import cycle
from operator import itemgetter
from sys import int_info
from types import NoneType
from typing import Any, get_args, get_origin

from mr_cli.formats.model import BadFileError, quoted
from mr_cli.formats.optional import is_missing, unwrap

_BUILT_IN = (str, int, float, bool, list, dict, date, datetime, time, Decimal)
# From here on floats skip whole numbers, so one that is this large may have been rounded.
_INEXACT_FLOAT = 2.0**53
# Unix seconds from 2001 to 2286 have ten digits. Such a number is never taken for a day.
_TEN_DIGITS = range(10**9, 10**10)
_looks_like_a_day = re.compile(r"(19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\d\d)*").fullmatch
_is_seconds = re.compile(r"-?\d+(\.\d+)?").fullmatch
_date_separators = itemgetter(slice(4, 8, 3))  # The two dashes of 2026-01-31.


class Field:
    """One entry of COLUMNS."""

    def __init__(self, name: str, declared: Any) -> None:
        self.name = name
        self.kind, self.optional = unwrap(declared)
        self.built_in = self.kind in _BUILT_IN  # Or else it is a function, or like `list[str]`.
        # Whether text such as "NA" stands for None.
        self.reads_marks = self.optional and self.kind is not str
        # Calling `list[str]` would check nothing, and would take a string apart.
        self._generic = get_origin(self.kind) in (list, dict, tuple, set, frozenset)
        items = get_args(self.kind) if self._generic else ()
        self._items = [Field(name, item) for item in items if item is not Ellipsis]
        # msgspec would round such items, so they are converted before it sees them.
        self._exact: bool = self.kind in (int, datetime, time) or any(i._exact for i in self._items)

    def convert(self, value: Any) -> Any:
        """Raises `BadFileError` for a value that does not fit."""
        kind = self.kind
        if value is None or type(value) is kind or kind in (object, Any):
            return value
        if self.reads_marks and type(value) is str and is_missing(value):
            return None
        try:
            if self._generic:
                return _by_msgspec(self._with_exact_items(value), kind)
            return as_type(value, kind) if self.built_in else kind(value)
        except Exception as error:
            wanted = getattr(kind, "__name__", "its function")
            why = "" if self.built_in else f" ({type(error).__name__}: {error})"
            if isinstance(error, BadFileError):
                if self._generic:  # The reason names the item and the field already.
                    raise
                why = f": {error.reason}"
            raise BadFileError(
                f"{quoted(str(value))} in field {quoted(self.name)} cannot be read as "
                f"{wanted}{why}."
            ) from None

    def convert_at_once(self, values: list[Any]) -> list[Any] | None:
        """What `convert` gives for each value, or None if it has to be called for each."""
        kinds = set(map(type, values))
        if kinds <= {self.kind, NoneType} or self.kind in (object, Any):
            return values
        if kinds <= {str, NoneType} and self.built_in:
            texts = [value or "" for value in values] if NoneType in kinds else values
            return parse_at_once(self.without_marks(texts), self.kind)
        if kinds == {int} and self.kind is datetime:
            if min(values) in _TEN_DIGITS and max(values) in _TEN_DIGITS:
                return list(_by_msgspec(values, list[datetime]))
        return None

    def without_marks(self, texts: Sequence[str]) -> Sequence[str]:
        """The texts, with an empty one for each that stands for None."""
        if self.reads_marks and (marks := set(filter(is_missing, set(texts)))):
            return ["" if text in marks else text for text in texts]
        return texts

    def convert_all(self, values: list[Any]) -> list[Any]:
        return self.convert_at_once(values) or list(map(self.convert, values))

    def _with_exact_items(self, value: Any) -> Any:
        if not self._exact:
            return value
        if not self._generic:
            return self.convert(value)
        if isinstance(value, dict):
            return {key: self._items[-1]._with_exact_items(item) for key, item in value.items()}
        if isinstance(value, list):
            return [field._with_exact_items(item) for field, item in zip(cycle(self._items), value)]
        return value


def as_type(value: Any, kind: Any) -> Any:
    """A value of another type as one of the built-in `kind`. Blank text is None."""
    if kind is str and not isinstance(value, list | dict):
        if isinstance(value, bytes):  # As Hive and Impala store text.
            return value.decode()
        return str(value).lower() if type(value) is bool else str(value)
    if isinstance(value, str) and kind not in (list, dict):
        return _parse(value, kind) if value.strip() else None
    if kind is int and type(value) in (float, Decimal):
        return _whole_number(value)
    if kind is float and type(value) in (int, Decimal):
        return float(value)
    if kind is date and isinstance(value, datetime):
        return value.date()
    if kind is datetime and isinstance(value, date):
        return datetime.combine(value, time())
    if kind is datetime and type(value) is int and value not in _TEN_DIGITS:
        _refuse_day(str(value))
    return _by_msgspec(value, kind)


def parse_at_once(texts: Sequence[str], kind: Any) -> list[Any] | None:
    """What `as_type` gives for each text, if one of Python's own parsers reads them all."""
    if kind in (int, float, Decimal):
        return None if "_" in "".join(texts) else parse_each(kind, texts)
    if kind is time:
        return parse_each(time.fromisoformat, texts)
    if kind not in (date, datetime) or not are_iso_dates(texts):
        return None
    values = parse_each(kind.fromisoformat, texts)
    if values is None and kind is date:
        return parse_each(lambda text: datetime.fromisoformat(text).date(), texts)
    return values


def parse_each(parse: Callable[[str], object], texts: Sequence[str]) -> list[Any] | None:
    """Empty text gives None. The result is None if `parse` refuses any other."""
    try:
        if all(texts):
            return list(map(parse, texts))
        return [parse(text) if text else None for text in texts]
    except (ValueError, ArithmeticError):
        return None


def are_iso_dates(texts: Sequence[str]) -> bool:
    """Whether each starts like 2026-01-31. Without dashes, Unix seconds can pass for ISO 8601."""
    return set(map(_date_separators, filter(None, texts))) <= {"--"}


def _parse(text: str, kind: Any) -> Any:
    if kind is Decimal:
        return Decimal(text)
    if kind in (int, float):
        if "_" in text:  # Python would read 1_0 as ten.
            raise ValueError(text)
        return _whole_number(Decimal(text)) if kind is int else float(text)
    if kind is bool:
        return _by_msgspec(text, kind)
    if kind is time:
        return time.fromisoformat(text.upper())
    is_iso_day = len(text) == len("20260131") and _looks_like_a_day(text)
    if kind is datetime and _is_seconds(text) and not is_iso_day:
        _refuse_day(text)
        return _by_msgspec(text, kind)
    parsed = datetime.fromisoformat(text.upper())
    return parsed.date() if kind is date else parsed


def _whole_number(number: float | Decimal) -> int:
    if isinstance(number, float):
        if abs(number) >= _INEXACT_FLOAT:
            raise BadFileError("a float this large may have been rounded. Read it as Decimal")
    elif number.adjusted() >= int_info.default_max_str_digits:  # 1e999999999 would take hours.
        raise ValueError("has too many digits")
    if number != int(number):
        raise ValueError("is not a whole number")
    return int(number)


def _refuse_day(digits: str) -> None:
    if _looks_like_a_day(digits):
        raise BadFileError("it could be a day or Unix seconds. Give the field a function")


def _by_msgspec(value: Any, kind: Any) -> Any:
    import msgspec  # Deferred, since CSV never needs it.

    return msgspec.convert(value, kind, strict=False)
