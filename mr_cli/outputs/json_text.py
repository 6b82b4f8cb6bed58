"""Python values as JSON. A *lenient* encoding shows as text what JSON cannot hold."""

import re
from collections import deque
from collections.abc import Mapping
from datetime import date, time, timedelta
from decimal import Decimal
from enum import Enum
from math import isinf
from typing import Any

import orjson

from mr_cli.store.keys import InvalidKeyError, Key, plain, token

_OPTIONS = orjson.OPT_PASSTHROUGH_SUBCLASS | orjson.OPT_PASSTHROUGH_DATACLASS
_OPTIONS_FOR_LINES = _OPTIONS | orjson.OPT_APPEND_NEWLINE
_PADDED_BYTES = 1 << 16  # orjson over-allocates. Up to this size, a copy drops the excess.
_MODEL_MARKS = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__", "model_dump")


class NotJsonError(ValueError):
    """JSON cannot hold a value."""


def dumps(value: object, lenient: bool) -> bytes:
    """The value as JSON. orjson allocates 4 KiB at least, so copy a text that is to be kept."""
    try:
        text = orjson.dumps(value, simpler, _OPTIONS)
        if b"null" not in text:  # orjson writes infinity as null too.
            return text
    except TypeError:
        pass
    try:
        return _careful(value, lenient)
    except RecursionError:
        if lenient:
            return _string(f"<a {type(value).__name__} that is nested too deep>")
        raise NotJsonError("JSON cannot hold a value that is nested so deep") from None


def line(key: Key, value: object, lenient: bool) -> bytes:
    return _ended({"key": key, "value": value}) or b'{"key":%b,"value":%b}\n' % (
        dumps(key, True),
        dumps(value, lenient),
    )


def number_lines(keys: list[Key], numbers: list[int | float]) -> list[bytes] | None:
    """The `line` of each key and its number, made at once. None if any of them is unusual."""
    rows = [{"key": key, "value": number} for key, number in zip(keys, numbers)]
    try:
        text = orjson.dumps(rows, simpler, _OPTIONS)
    except TypeError:
        return None
    if not plain(keys) or b'"value":null' in text:
        return None
    # Only a row can begin like this, since a key holds no object and text escapes its quotes.
    return (text[1:-1].replace(b',{"key":', b'\n{"key":') + b"\n").splitlines(True)


def document(value: object, lenient: bool) -> bytes:
    """The value as JSON, with a line feed at its end."""
    return _ended(value) or dumps(value, lenient) + b"\n"


def lines(values: list[object]) -> bytes:
    return b"".join([document(value, True) for value in values])


def _ended(value: object) -> bytes | None:
    """The text and a line feed, if orjson is sure to get it right."""
    try:
        text = orjson.dumps(value, simpler, _OPTIONS_FOR_LINES)
    except TypeError:
        return None
    if b"null" in text:  # orjson writes infinity as null too.
        return None
    return text if len(text) > _PADDED_BYTES else _unpadded(text)


def simpler(value: Any) -> object:
    """The value in a type that is nearer to JSON's own, or `NotJsonError`."""
    if isinstance(value, Decimal) and not value.is_infinite():
        return None if value.is_nan() else orjson.Fragment(str(value))
    if isinstance(value, Mapping):
        return dict(value.items())
    if isinstance(value, tuple | list | deque | range):
        return list(value)
    if isinstance(value, set | frozenset):
        try:
            return sorted(value, key=token)
        except InvalidKeyError:
            return sorted(value, key=lambda item: dumps(item, True))
    if is_model(type(value)):
        return _dumped(value)
    if type(value).__module__.startswith("pydantic"):  # A field's type, such as a URL or a secret.
        return str(value)
    if isinstance(value, Enum):
        return value.value
    if isinstance(value, date | time):
        return value.isoformat()
    if isinstance(value, timedelta):
        return _duration(value)
    if type(value).__module__ == "numpy" and hasattr(value, "tolist"):
        # Counts of nanoseconds would come out as bare integers.
        unit = f"{value.dtype.kind}8[us]" if value.dtype.str.endswith("[ns]") else value.dtype
        return value.astype(unit).tolist()
    for kind, exact in ((str, str.__str__), (int, int.__int__), (float, float.__float__)):
        if isinstance(value, kind) and type(value) is not kind:
            return exact(value)  # type: ignore[arg-type]
    what = "infinity" if isinstance(value, float | Decimal) else f"a {type(value).__name__} value"
    raise NotJsonError(f"JSON cannot hold {what}")


def is_model(kind: type) -> bool:
    """Whether it is a dataclass, or its like from attrs, msgspec or Pydantic."""
    return any(hasattr(kind, mark) for mark in _MODEL_MARKS)


def _dumped(model: Any) -> object:
    kind = type(model)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        return {field.name: getattr(model, field.name) for field in fields(model)}
    if hasattr(kind, "__attrs_attrs__"):
        return {field.name: getattr(model, field.name) for field in kind.__attrs_attrs__}
    if hasattr(kind, "__struct_fields__"):
        from msgspec import UNSET

        named = ((name, getattr(model, name)) for name in kind.__struct_fields__)
        return {name: field for name, field in named if field is not UNSET}
    return model.model_dump()  # It knows which fields are excluded or computed.


def _careful(value: Any, lenient: bool) -> bytes:
    kind = type(value)
    if kind is str:
        return _string(value)
    if kind is int:
        return str(Decimal(value)).encode()  # `str` of an int has a limit on digits.
    if kind is list or kind is tuple:
        return b"[%b]" % b",".join([_careful(item, lenient) for item in value])
    if kind is dict:
        names = [_field_name(name, lenient) for name in value]
        if len(set(names)) < len(names) and not lenient:
            raise NotJsonError("two keys of a dict have one spelling in JSON, as 1 and '1' do")
        fields = zip(names, value.values())
        return b"{%b}" % b",".join([b"%b:%b" % (name, _careful(v, lenient)) for name, v in fields])
    if kind is not float or not isinf(value):
        try:
            return _unpadded(orjson.dumps(value, None, _OPTIONS))
        except TypeError:
            pass
    try:
        simple = simpler(value)
    except NotJsonError:
        if not lenient:
            raise
        return _string(_as_text(value))
    return _careful(simple, lenient)


def _unpadded(text: bytes) -> bytes:
    return b"".join((text, b""))  # The quickest way to copy it.


def _string(text: str) -> bytes:
    try:
        return _unpadded(orjson.dumps(text))
    except TypeError:  # A lone surrogate, as in a file name that is not UTF-8.
        import json

        return json.dumps(text).encode()


def _field_name(name: object, lenient: bool) -> bytes:
    text = _careful(name, lenient)
    if text.startswith((b"[", b"{")) and not lenient:
        raise NotJsonError(f"JSON cannot hold a dict with a {type(name).__name__} as a key")
    return text if text.startswith(b'"') else _string(text.decode())


def _as_text(value: object) -> str:
    """Text for a value that JSON cannot hold. It has no addresses, so it is the same each run."""
    if isinstance(value, bytes | bytearray):
        try:
            return value.decode()
        except UnicodeDecodeError:
            from base64 import b64encode

            return "base64:" + b64encode(value).decode()
    if type(value).__repr__ is object.__repr__ and hasattr(value, "__dict__"):
        return f"{type(value).__name__}({_careful(vars(value), True).decode()})"
    return re.sub(r" at 0x[0-9a-f]+", "", repr(value))


def _duration(span: timedelta) -> str:
    sign, span = "-" if span < timedelta(0) else "", abs(span)
    minutes, seconds = divmod(span.seconds, 60)
    hours, minutes = divmod(minutes, 60)
    fraction = f"{seconds}.{span.microseconds:06}".rstrip("0").rstrip(".")
    parts = ((hours, "H"), (minutes, "M"), (fraction.strip("0") and fraction, "S"))
    clock = "".join(f"{amount}{unit}" for amount, unit in parts if amount)
    days = f"{span.days}D" if span.days else ""
    return f"{sign}P{days}{'T' if clock else ''}{clock}" if span else "PT0S"
