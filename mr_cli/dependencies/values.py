"""Encoding a value as bytes: by content and type, and the same in every process.

Top-level values and the arguments of memos are compared by these bytes. They are part of the
memos' format, so a change to one would orphan users' answers.
"""

import os
import pickle
import sys
from collections import OrderedDict, defaultdict, deque
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from enum import Enum
from functools import cached_property, partial
from re import Pattern
from types import (
    BuiltinFunctionType,
    FunctionType,
    GetSetDescriptorType,
    MappingProxyType,
    MemberDescriptorType,
    MethodType,
    ModuleType,
    SimpleNamespace,
)
from typing import Any

from xxhash import xxh3_128, xxh3_128_digest

from mr_cli.base import masking
from mr_cli.dependencies.places import OWN
from mr_cli.store.pages import typed_digest_of
from mr_cli.store.results import Results

_NUMBERS = {int, float, bool, complex, range, type(None)}
# The `repr` of a value from one of these modules says all about it.
_SELF_DESCRIBING = (
    *("datetime.", "decimal.", "fractions.", "uuid.", "zoneinfo.", "ipaddress.", "time."),
    *("pandas._libs.tslibs.", "dateutil.relativedelta.", "arrow.arrow.", "pendulum."),
)
_TABLE_LIBRARIES = {"pandas", "polars", "pyarrow"}
_HOLDERS = {"argparse.Namespace", "string.Template"}  # Standard classes that only hold values.
# Each is how a library marks its classes of plain fields: dataclasses, attrs, msgspec, pydantic.
_FIELDS = ("__dataclass_fields__", "__attrs_attrs__", "__struct_fields__", "__pydantic_fields__")
_MAPPINGS: tuple[type, ...] = (dict, MappingProxyType, __builtins__.get("frozendict", dict))  # type: ignore[attr-defined]
_PLAIN_BASES = ("abc", "collections.abc", "enum", "typing")  # Their classes add no state.
_WITHOUT_STATE = (BuiltinFunctionType, GetSetDescriptorType, MemberDescriptorType)
_WITH_DEFAULTS = {"__init__", "__new__", "__call__"}  # A default may be computed.
_LONGEST_PATH = 1024
_MOST_TEXTS = 1000


class Encoder:
    """Also collects what it meets. A library's object, such as a client or a model, is *opaque*:
    it holds addresses and times, so nothing is known of it.
    """

    def __init__(self, modules: Collection[str], text: Callable[[str], str] = str) -> None:
        """`modules` names the job's own, whose classes and functions are looked into."""
        self.opaque: list[type] = []
        self.code: list[Any] = []  # The functions, classes and modules met, a library's too.
        self.texts: list[str] = []  # Some of the strings and paths met, which may name files.
        self.mutable = False  # Whether the job could keep something in what was met.
        self.caches = False  # Whether it has met a function with a cache.
        self._modules, self._text = modules, text
        self._open: set[int] = set()

    def digest(self, value: Any) -> bytes:
        try:
            return xxh3_128_digest(self.encode(value))
        except RecursionError:  # Such as a long chain of objects that point to each other.
            self.opaque.append(type(value))
            return b""

    def encode(self, value: Any) -> bytes:
        kind = type(value)
        if kind is str:
            if len(value) < _LONGEST_PATH and len(self.texts) < _MOST_TEXTS:
                self.texts.append(masking.named(value))
            text = self._text(masking.named(value))
            return _tagged(b"s", text.encode("utf-8", "surrogatepass"))
        if kind is int:
            return b"i%x;" % value
        if kind is bytes:
            secret = masking.found_in(value)
            return _tagged(
                b"b", os.fsencode(masking.named(os.fsdecode(value))) if secret else value
            )
        if kind in _NUMBERS:
            return _tagged(b"r", repr(value).encode())
        if id(value) in self._open:
            return b"..."
        self._open.add(id(value))
        try:
            parts = self._parts(value)
        finally:
            self._open.remove(id(value))
        if parts is None:
            self.opaque.append(kind)
            return b"?"
        return _tagged(b"o", self._name(kind).encode()) + _tagged(b"(", b"".join(parts))

    def path(self, path: os.PathLike[str]) -> list[bytes]:
        return [self.encode(os.fspath(path))]

    def of_class(self, kind: type) -> list[bytes]:
        """The values that a class of the job's holds."""
        if type(kind).__module__ not in ("builtins", *_PLAIN_BASES):
            self.opaque.append(type(kind))  # A metaclass may move values out of the attributes.
        # Python's own attributes differ between its versions.
        names = [n for n in vars(kind) if n[0] != "_" or n[-1] != "_" or n in _WITH_DEFAULTS]
        held = {name: vars(kind)[name] for name in names if not name.startswith("_abc_")}
        held = {n: v for n, v in held.items() if self._is_own(v) or not _is_generated(v)}
        held |= {name: member._value_ for name, member in getattr(kind, "_member_map_", {}).items()}
        return [self._items(held), *map(self.encode, kind.__bases__)]

    def _parts(self, value: Any) -> list[bytes] | None:
        kind = type(value)
        module = str(kind.__module__)
        library = module.partition(".")[0]
        if module in self._modules:
            self.code.append(kind)
        if isinstance(value, type | FunctionType | MethodType | staticmethod | classmethod):
            return self._callable(value)
        if isinstance(value, Enum):
            return [self.encode(value._name_), self.encode(value._value_)]
        if isinstance(value, os.PathLike) and library == "pathlib":
            return self.path(value)
        if f"{module}.".startswith(_SELF_DESCRIBING) and not callable(value):
            return [self.encode(repr(value))]
        if library == "numpy" and hasattr(kind, "dtype") and kind.__name__ != "memmap":
            return self._array(value)
        if library in _TABLE_LIBRARIES and hasattr(kind, "shape"):
            return _pickled(value)
        if isinstance(value, Results):
            return [typed_digest_of(value.snapshot.pages), self.encode(value.snapshot.key_columns)]
        if isinstance(value, Pattern):
            return [self.encode(value.pattern), self.encode(value.flags)]
        if isinstance(value, ModuleType):
            return self._module(value)
        if isinstance(value, _WITHOUT_STATE):
            holder = getattr(value, "__self__", None)
            bound = [] if isinstance(holder, ModuleType) else [self.encode(holder)]
            return [self.encode(value.__name__), *bound]
        if library == "logging":  # What is logged changes no result.
            return []
        self.mutable = self.mutable or not isinstance(value, tuple | frozenset | str | bytes)
        if (items := self._container(value)) is not None:
            return items + (
                [b".", self._items(vars(value))] if getattr(value, "__dict__", 0) else []
            )
        return self._object(value)

    def _module(self, module: ModuleType) -> list[bytes]:
        self.code.append(module)
        return [self.encode(module.__name__)]

    def _container(self, value: Any) -> list[bytes] | None:
        if isinstance(value, _MAPPINGS):
            default = [self.encode(value.default_factory)] if isinstance(value, defaultdict) else []
            return [self.mapping(value), *default]  # type: ignore[arg-type]
        if isinstance(value, set | frozenset):
            return sorted(map(self.encode, value))
        if isinstance(value, list | tuple | deque):
            if _NUMBERS.issuperset(map(type, value)):  # There may be millions.
                return [ascii(list(value)).encode()]
            return list(map(self.encode, value))
        if isinstance(value, bytes | bytearray):
            return [self.encode(bytes(value))]
        bases = (base for base in (str, int, float) if isinstance(value, base))
        return next(([self.encode(base.__getnewargs__(value)[0])] for base in bases), None)

    def mapping(self, value: Mapping[Any, Any]) -> bytes:
        return b"".join([self.encode(key) + self.encode(item) for key, item in value.items()])

    def _items(self, attributes: Mapping[str, Any]) -> bytes:
        return b"".join([self.encode(n) + self.encode(attributes[n]) for n in sorted(attributes)])

    def _object(self, value: Any) -> list[bytes] | None:
        kind = type(value)
        if kind is partial:
            return [self.encode((value.func, value.args, tuple(value.keywords.items())))]
        if kind is property:
            return [self.encode((value.fget, value.fset))]
        if kind.__module__ == "functools":
            self.caches = True
            return [
                self.encode(getattr(value, "__wrapped__", None) or getattr(value, "func", None))
            ]
        plain = kind is SimpleNamespace or f"{kind.__module__}.{kind.__name__}" in _HOLDERS
        if plain or kind.__module__ in self._modules or any(hasattr(kind, f) for f in _FIELDS):
            if not (plain or any(hasattr(kind, f) for f in _FIELDS)):
                # A library's base class may keep state out of the attributes.
                bases = (base for base in kind.__mro__ if base.__module__ not in self._modules)
                self.opaque += [b for b in bases if b.__module__ not in ("builtins", *_PLAIN_BASES)]
            return [self.state(value, dict(_attributes(value)))]
        with suppress(Exception):  # A library's wrapper, such as a retry.
            self.encode(vars(value)["__wrapped__"])
        return None

    def state(self, value: Any, attributes: dict[str, Any]) -> bytes:
        return self._items(attributes)

    def _callable(self, value: Any) -> list[bytes]:
        if isinstance(value, MethodType | staticmethod | classmethod):
            return [self.encode(value.__func__), self.encode(getattr(value, "__self__", None))]
        self.code.append(value)
        name = self.encode(self._name(value))
        if isinstance(value, type):
            return [name, *(self.of_class(value) if self._is_own(value) else [])]
        wrapped = self.encode(getattr(value, "__wrapped__", None))
        if not self._is_own(value):
            if value.__closure__ and not value.__code__.co_filename.startswith(OWN):
                self.opaque.append(FunctionType)  # A library's wrapper, with state of its own.
            return [name, wrapped]
        attributes = {n: v for n, v in vars(value).items() if n[:2] != "__"}
        defaults = value.__defaults__, tuple(sorted((value.__kwdefaults__ or {}).items()))
        # The `__init__` that a dataclass is given encloses other things in each version of Python.
        cells = () if value.__code__.co_filename.startswith("<") else tuple(enclosed(value))
        return [name, wrapped, self.encode((defaults, cells)), self._items(attributes)]

    def _is_own(self, value: Any) -> bool:
        # A library's wrapper takes the name of the job's module, but not its globals.
        home = getattr(value, "__globals__", {"__name__": getattr(value, "__module__", "")})
        return isinstance(value, type | FunctionType) and home.get("__name__") in self._modules

    def _name(self, code: Any) -> str:
        """With as little of its module as will do: Python moves classes, and users rename files."""
        module, name = str(code.__module__), str(code.__qualname__)
        if module not in self._modules:
            top = module.partition(".")[0].lstrip("_")
            return "Path" if top == "pathlib" else f"{top}.{name}"
        namespaces = (getattr(sys.modules.get(m), "__dict__", {}) for m in list(self._modules))
        namesakes = {id(names[name]) for names in namespaces if name in names}
        return f"{module}.{name}" if len(namesakes) > 1 else name

    def _array(self, array: Any) -> list[bytes]:
        kind = array.dtype
        # Such arrays hold pointers, padding or hidden cells, which differ between equal ones.
        if kind.hasobject or kind.names or kind.kind == "T" or hasattr(array, "mask"):
            cells = self.encode(array.tolist())
        else:
            cells = xxh3_128_digest(array.tobytes())
        return [str(kind).encode(), self.encode(array.shape), cells]


class KeyEncoder(Encoder):
    """For a memo's key. A class is among what an answer rests on, so its name is enough here."""

    def of_class(self, kind: type) -> list[bytes]:
        return []


class ArgumentEncoder(KeyEncoder):
    """For a memo's call. A `Path` counts by its content too, and a dict's order does not count."""

    def __init__(self, modules: Collection[str], file: Callable[[str], bytes]) -> None:
        """`file` encodes the name and the content of a file or a folder."""
        super().__init__(modules)
        self.paths: list[str] = []
        self._file = file

    def path(self, path: os.PathLike[str]) -> list[bytes]:
        if not hasattr(path, "stat"):  # A pure path.
            return super().path(path)
        self.paths.append(os.fspath(path))
        return [self._file(self.paths[-1])]

    def _callable(self, value: Any) -> list[bytes]:
        if not isinstance(value, type):  # Two functions may have one name.
            self.opaque.append(type(value))
        return super()._callable(value)

    def _module(self, module: ModuleType) -> list[bytes]:
        self.opaque.append(ModuleType)
        return []

    def mapping(self, value: Mapping[Any, Any]) -> bytes:
        items = [self.encode(key) + self.encode(item) for key, item in value.items()]
        return b"".join(items if isinstance(value, OrderedDict) else sorted(items))

    def state(self, value: Any, attributes: dict[str, Any]) -> bytes:
        """Beside its fields, a dataclass may hold a client that its code has made."""
        kind, parts = type(value), []
        fields = next((getattr(kind, mark) for mark in _FIELDS if hasattr(kind, mark)), attributes)
        names = {getattr(field, "name", field) for field in fields}
        for name in sorted(attributes):
            known = len(self.opaque)
            parts.append(self.encode(name) + self.encode(attributes[name]))
            if name not in names:
                del self.opaque[known:]
        return b"".join(parts)


def enclosed(function: Any) -> list[Any]:
    """The values that a closure holds."""
    found = []
    for cell in getattr(function, "__closure__", None) or ():
        with suppress(ValueError):  # The variable has no value yet.
            found.append(cell.cell_contents)
    return found


def _attributes(value: Any) -> Iterator[tuple[str, Any]]:
    """An object's state, without what a `cached_property` may or may not have added yet."""
    kind = type(value)
    members = (item for base in kind.__mro__ for item in vars(base).items())
    slots = [name for name, member in members if type(member) is MemberDescriptorType]
    held = {name: getattr(value, name, None) for name in slots} | getattr(value, "__dict__", {})
    for name in ("__pydantic_extra__", "__pydantic_private__"):
        held |= held.get(name) or {}
    for name, item in held.items():
        if name[:2] != "__" and not isinstance(getattr(kind, name, None), cached_property):
            yield name, item


def _is_generated(attribute: Any) -> bool:
    """Whether Python or a library has put it in a class, as the methods of a named tuple."""
    if isinstance(attribute, FunctionType):
        return not hasattr(attribute, "__wrapped__")
    return isinstance(attribute, _WITHOUT_STATE) or type(attribute).__name__ == "_tuplegetter"


def _tagged(tag: bytes, data: bytes) -> bytes:
    return b"%b%d:%b" % (tag, len(data), data)


def _pickled(table: Any) -> list[bytes] | None:
    file = _HashingFile()
    pickler = pickle.Pickler(file, 5)
    pickler.fast = True  # Or the bytes would depend on which equal parts are one object.
    with suppress(Exception):  # Its cells may be of any class.
        pickler.dump(table)
        return [file.digest.digest()]
    return None


class _HashingFile:
    def __init__(self) -> None:
        self.digest = xxh3_128()

    def write(self, data: Any) -> None:
        self.digest.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)
