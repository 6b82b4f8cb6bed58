"""The type of a Parquet column, found page by page from plain values.

Arrow's own inference would silently turn text into bytes, or a moment into a date.
"""

from array import array
from collections.abc import Iterable, Sequence
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from functools import reduce
from itertools import chain
from typing import Any, NamedTuple

from mr_cli.store.values import EXACT_FLOAT

DIGITS = 38  # Of the widest decimal that all readers take.
_MOST_FIELDS = 200
_NUMBERS = {"int", "Decimal", "float", "float32"}
_DICTS = {"dict", "map"}
_SCALARS = (bool, float, str, bytes, date, time, timedelta)


class MisfitError(ValueError):
    """No column type holds all the values."""


class Kind(NamedTuple):
    name: str  # Mostly that of a Python type.
    low: int = 0  # The bounds of integers, and of the whole parts of decimals.
    high: int = 0
    scale: int = 0  # The digits after a decimal's point.
    zone: str | None = None
    inner: tuple["Kind", ...] = ()  # Of a list's items, a dict's fields, or a map's keys and items.
    fields: tuple[str, ...] = ()


NULL, TEXT = Kind("null"), Kind("str")


def kind_of(cells: Sequence[Any]) -> Kind:
    types = dict.fromkeys(map(type, cells))
    alike = (cells if len(types) == 1 else [c for c in cells if type(c) is t] for t in types)
    return merged(map(_kind_of_alike, alike))


def merged(kinds: Iterable[Kind]) -> Kind:
    return reduce(_merge, kinds, NULL)


def culprits(kinds: list[Kind]) -> tuple[int, int]:
    """The positions of two kinds that do not merge. Requires that the whole list does not."""
    total = NULL
    for later, kind in enumerate(kinds):  # noqa: B007
        if not fit([total, kind]):
            break
        total = _merge(total, kind)
    return next((at for at in range(later) if not fit([kinds[at], kind])), 0), later


def fit(kinds: list[Kind]) -> bool:
    try:
        merged(kinds)
    except MisfitError:
        return False
    return True


def _kind_of_alike(cells: Sequence[Any]) -> Kind:
    kind = type(cells[0])
    if kind in _SCALARS:
        return Kind(kind.__name__)
    if kind is int:
        return _checked(Kind("int", min(cells), max(cells)))
    if kind is Decimal:
        if not all(cell.is_finite() and cell.adjusted() < DIGITS for cell in cells):
            raise MisfitError(f"a number is infinite, or has over {DIGITS} digits")
        scale = max(0, *(-cell.as_tuple().exponent for cell in cells))
        return _checked(Kind("Decimal", int(min(cells)), int(max(cells)), scale))
    if kind is datetime:
        zones = dict.fromkeys(cell.tzinfo for cell in cells)
        return merged(
            Kind("datetime with a zone", zone=getattr(z, "key", "UTC")) if z else Kind("datetime")
            for z in zones
        )
    if kind is array:
        return Kind("list", inner=(Kind("float32"),))
    if kind is list:
        return Kind("list", inner=(kind_of(list(chain.from_iterable(cells))),))
    return _kind_of_dicts(cells) if kind is dict else NULL


def _kind_of_dicts(cells: Sequence[dict[Any, Any]]) -> Kind:
    names = tuple(dict.fromkeys(chain.from_iterable(cells)))
    if len(names) <= _MOST_FIELDS and {str}.issuperset(map(type, names)):
        inner = tuple(kind_of([cell.get(name) for cell in cells]) for name in names)
        return Kind("dict", inner=inner, fields=names)
    items = list(chain.from_iterable(map(dict.values, cells)))
    return Kind("map", inner=(kind_of(list(chain.from_iterable(cells))), kind_of(items)))


def _merge(one: Kind, other: Kind) -> Kind:
    if one in (NULL, other):
        return other
    if other == NULL:
        return one
    names = {one.name, other.name}
    if names <= _NUMBERS and (names <= {"int", "Decimal"} or "Decimal" not in names):
        name = one.name if len(names) == 1 else "Decimal" if "Decimal" in names else "float"
        bounds = min(one.low, other.low), max(one.high, other.high)
        return _checked(Kind(name, *bounds, max(one.scale, other.scale)))
    if names == {"dict"}:
        fields = dict(zip(one.fields, one.inner))
        for name, kind in zip(other.fields, other.inner):
            fields[name] = _merge(fields.get(name, NULL), kind)
        both = Kind("dict", inner=tuple(fields.values()), fields=tuple(fields))
        return both if len(fields) <= _MOST_FIELDS else _as_map(both)
    if names <= _DICTS:
        one, other = _as_map(one), _as_map(other)
    elif len(names) > 1:
        raise MisfitError(f"it would mix {' and '.join(sorted(names))}")
    zone = one.zone if one.zone == other.zone else "UTC"
    return Kind(one.name, zone=zone, inner=tuple(map(_merge, one.inner, other.inner)))


def _as_map(kind: Kind) -> Kind:
    if kind.name == "map":
        return kind
    return Kind("map", inner=(TEXT if kind.fields else NULL, merged(kind.inner)))


def _checked(number: Kind) -> Kind:
    largest = max(-number.low, number.high)
    if number.name == "float" and largest > EXACT_FLOAT:
        raise MisfitError("it would mix float and an int that no float equals")
    if number.scale > DIGITS or largest >= 10 ** (DIGITS - number.scale):
        raise MisfitError(f"its numbers would need over {DIGITS} digits")
    return number
