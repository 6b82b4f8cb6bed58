"""The values that a job computes at its top level, in a form that is the same in every process."""

import pickle
from collections import defaultdict, deque
from collections.abc import Collection, Iterable, Mapping
from contextlib import suppress
from types import FunctionType, MappingProxyType, MethodType
from typing import Any

from xxhash import xxh3_128

from mr_cli.base.text import masked
from mr_cli.memos.version1.digests import digest

SCALARS = {str, int, float, bool, bytes, complex, range, type(None)}
# The `repr` of a value from one of these modules says all about it.
_SPELT_OUT = (
    *("datetime.", "decimal.", "fractions.", "pathlib.", "uuid.", "zoneinfo.", "ipaddress."),
    *("time.", "pandas._libs.tslibs.", "dateutil.relativedelta.", "arrow.arrow.", "pendulum."),
)
_HOLDERS = {"SimpleNamespace", "Namespace", "Template"}  # Standard classes that only hold values.
_TABLE_LIBRARIES = {"numpy", "pandas", "polars", "pyarrow"}
_WITH_DEFAULTS = {"__init__", "__new__", "__call__"}  # A default may be computed.
_SMALL = 100


class Constants:
    """Other libraries' objects are left opaque: sessions and models hold addresses and times."""

    def __init__(
        self, root: str, temporary: tuple[str, ...], has_secrets: bool, modules: Collection[str]
    ) -> None:
        """`modules` names the job's own, whose classes and functions are looked into."""
        self._root, self._temporary, self._has_secrets = root, temporary, has_secrets
        self._modules = modules
        self._open: set[int] = set()

    def form(self, value: Any) -> object:
        """Something whose `repr` stands for the value. None if nothing is known of it."""
        kind = type(value)
        module = str(kind.__module__)
        if kind in SCALARS or (f"{module}.".startswith(_SPELT_OUT) and not callable(value)):
            text = masked(repr(value)).replace(self._root, "")  # A project may be moved.
            for folder in self._temporary:  # Each loading gets another name.
                text = text.replace(folder[:-1], "")
            return text
        is_member = hasattr(kind, "__members__") and not isinstance(value, type)  # Of an enum.
        if is_member and module in self._modules:
            return kind.__name__, value._name_, self.form(value._value_)
        if is_member or isinstance(value, str | int | float):  # Or a number of NumPy's.
            return repr(value)
        if module.partition(".")[0] in _TABLE_LIBRARIES and hasattr(kind, "shape"):
            return self._table(value)
        if id(value) in self._open:
            return "..."
        parts = self._parts(value)
        if parts is None:
            return None
        if len(parts) <= _SMALL or self._has_secrets or not SCALARS.issuperset(map(type, parts)):
            self._open.add(id(value))
            parts = list(map(self.form, parts))
            self._open.remove(id(value))
        ordered = sorted(map(repr, parts)) if isinstance(value, set | frozenset) else parts
        return kind.__name__, ordered

    def digest(self, value: Any) -> bytes:
        try:
            return digest(self.form(value))
        except RecursionError:
            return b""

    def _parts(self, value: Any) -> list[Any] | None:
        kind = type(value)
        if isinstance(value, dict | MappingProxyType):
            return [*value, *value.values(), *self._besides_items(value)]
        if isinstance(value, list | tuple | set | frozenset | bytearray | deque):
            return [*value, *self._besides_items(value)]
        if isinstance(value, type):
            if value.__module__ not in self._modules:
                return None
            return [*_attributes(vars(value)), *value.__bases__]
        if isinstance(value, FunctionType):
            return self._function(value)
        if isinstance(value, MethodType | staticmethod | classmethod):
            return [value.__func__, getattr(value, "__self__", None)]
        if kind.__module__ == "functools":  # A `partial`, or a function with a cache.
            return [
                getattr(value, name, None) for name in ("func", "args", "keywords", "__wrapped__")
            ]
        if kind.__module__ == "re" and kind.__name__ == "Pattern":
            return [value.pattern, value.flags]
        own = kind.__module__ in self._modules
        if own or kind.__name__ in _HOLDERS or hasattr(kind, "__dataclass_fields__"):
            slots = [name for base in kind.__mro__ for name in vars(base).get("__slots__", ())]
            held = {name: getattr(value, name, None) for name in slots if name[:2] != "__"}
            return [kind, *_attributes(held | getattr(value, "__dict__", {}))]
        return None

    def _besides_items(self, container: Any) -> Iterable[Any]:
        if type(container).__module__ in self._modules:
            yield from _attributes(getattr(container, "__dict__", {}))
        if isinstance(container, defaultdict):
            yield container.default_factory

    def _function(self, function: FunctionType) -> list[Any] | None:
        if function.__module__ not in self._modules:
            return None
        cells = []
        # A wrapper from a library takes the job's module as its own, but closes over its own state.
        if function.__globals__.get("__name__") in self._modules:
            for cell in function.__closure__ or ():
                with suppress(ValueError):  # The variable has no value yet.
                    cells.append(cell.cell_contents)
            cells += _attributes(vars(function))
        wrapped = getattr(function, "__wrapped__", None)
        return [function.__name__, function.__defaults__, function.__kwdefaults__, wrapped, *cells]

    def _table(self, value: Any) -> str | None:
        """The digest of an array or a data frame. One that is mapped from a file is not read."""
        if type(value).__name__ != "memmap":
            file = _HashingFile()
            pickler = pickle.Pickler(file, 5)
            pickler.fast = True  # Or the bytes would depend on which equal parts are one object.
            with suppress(Exception):  # Its cells may be of any class.
                pickler.dump(value)
                return file.digest.hexdigest()
        return None


class _HashingFile:
    def __init__(self) -> None:
        self.digest = xxh3_128()

    def write(self, data: Any) -> None:
        self.digest.update(data.raw() if isinstance(data, pickle.PickleBuffer) else data)


def _attributes(namespace: Mapping[str, Any]) -> Iterable[Any]:
    """Names and values, without Python's own."""
    for name, value in namespace.items():
        if name[:2] != "__" or name in _WITH_DEFAULTS:
            yield from (name, value)
