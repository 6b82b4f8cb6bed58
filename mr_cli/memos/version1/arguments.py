"""Spelling a call's arguments as bytes: by value and type, and the same in every process."""

import inspect
import os
from collections import OrderedDict, deque
from collections.abc import Callable
from contextlib import suppress
from enum import Enum
from types import MappingProxyType, SimpleNamespace
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.base import masking

# Their `str` says all about a value.
_SPELT_OUT = {"datetime", "decimal", "fractions", "uuid", "ipaddress", "zoneinfo", "pathlib"}


class Incomparable(Exception):
    """A value has no spelling."""


class Spelling:
    def __init__(self, content: Callable[[str], bytes]) -> None:
        """`content` gives the digest of a file or a folder."""
        self._content = content

    def of(self, value: Any) -> bytes:
        kind = type(value)
        if kind is str:
            return _tagged(b"s", masking.named(value).encode("utf-8", "surrogatepass"))
        if kind is int:
            return b"i%x;" % value
        if kind is bytes:
            secret = masking.found_in(value)
            return _tagged(
                b"b", os.fsencode(masking.named(os.fsdecode(value))) if secret else value
            )
        if value is None or kind in (bool, float, complex, range):
            return _tagged(b"r", repr(value).encode())
        name = kind.__qualname__
        if isinstance(value, os.PathLike) and hasattr(value, "stat"):
            return _tagged(b"p", self._content(os.fspath(value)))
        return _tagged(b"o", name.encode()) + _tagged(b"(", b"".join(self._parts(value)))

    def _parts(self, value: Any) -> list[bytes]:
        kind = type(value)
        library = kind.__module__.partition(".")[0]
        if isinstance(value, Enum):
            return [self.of(value.name), self.of(value.value)]
        if library == "numpy" and hasattr(value, "dtype"):
            return self._array(value)
        if isinstance(value, dict | MappingProxyType):
            items = [self.of(key) + self.of(item) for key, item in value.items()]
            return (items if isinstance(value, OrderedDict) else sorted(items)) + self._own(value)
        if isinstance(value, set | frozenset):
            return sorted(map(self.of, value)) + self._own(value)
        if isinstance(value, list | tuple | deque):
            return [*map(self.of, value), *self._own(value)]
        if isinstance(value, bytes | bytearray):
            return [bytes(value), *self._own(value)]
        if isinstance(value, str):
            return [self.of(str.__str__(value)), *self._own(value)]
        if library in _SPELT_OUT or kind.__module__.startswith("pandas._libs.tslibs"):
            return [self.of(str(value)), self.of(getattr(getattr(value, "tzinfo", 0), "key", None))]
        if (fields := _fields(value)) is not None:
            return [self.of(fields)]
        raise Incomparable

    def _own(self, container: Any) -> list[bytes]:
        """The attributes that a subclass adds."""
        attributes = getattr(container, "__dict__", None)
        return [b".", self.of(attributes)] if attributes else []

    def _array(self, array: Any) -> list[bytes]:
        kind = array.dtype
        # Such arrays hold pointers, padding or hidden cells, which differ between equal ones.
        if kind.hasobject or kind.names or kind.kind == "T" or hasattr(array, "mask"):
            cells = self.of(array.tolist())
        else:
            cells = xxh3_128_digest(array.tobytes())
        return [self.of(str(kind)), self.of(array.shape), cells]


class Parameters:
    """A function's signature. `f(1)`, `f(x=1)` and a default of 1 make the same call."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self.signature = inspect.signature(function)
        self._all = self.signature.parameters
        plain = all(p.kind <= p.POSITIONAL_OR_KEYWORD for p in self._all.values())
        self._positions = len(self._all) if plain else -1

    def spell(
        self, spelling: Spelling, given: tuple[Any, ...], named: dict[str, Any], start: int = 0
    ) -> bytes:
        """The arguments from position `start` on."""
        if not named and len(given) == self._positions:
            with suppress(Incomparable):
                return b"".join(map(spelling.of, given[start:]))
        bound = self.signature.bind(*given, **named)
        bound.apply_defaults()
        parts = []
        for name, value in list(bound.arguments.items())[start:]:
            parameter = self._all[name]
            try:
                label = (
                    b"=" + spelling.of(name) if parameter.kind is parameter.KEYWORD_ONLY else b""
                )
                parts.append(label + spelling.of(value))
            except Incomparable:
                if value is not parameter.default:  # Such as a client, which is part of the code.
                    raise
        return b"".join(parts)


def _tagged(tag: bytes, data: bytes) -> bytes:
    return b"%b%d:%b" % (tag, len(data), data)


def _fields(value: Any) -> dict[str, Any] | None:
    """Those of a dataclass, or of its like from attrs, msgspec or pydantic."""
    kind = type(value)
    if kind is SimpleNamespace:
        return dict(vars(value))
    if hasattr(kind, "__pydantic_fields__") and hasattr(kind, "model_dump"):
        return dict(value)
    if hasattr(kind, "__dataclass_fields__"):
        from dataclasses import fields

        names = [field.name for field in fields(value)]
    elif hasattr(kind, "__attrs_attrs__"):
        names = [field.name for field in kind.__attrs_attrs__]
    elif hasattr(kind, "__struct_fields__"):
        names = kind.__struct_fields__
    else:
        return None
    return {name: getattr(value, name, None) for name in names}
