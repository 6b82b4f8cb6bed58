"""Whether two answers of a job are the same for its user. In doubt, they are."""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from decimal import Decimal
from itertools import islice
from math import isfinite
from typing import Any

from mr_cli.outputs.json_text import simpler
from mr_cli.store.values import ATOMS

Cells = dict[tuple[Any, ...], Any]  # The numbers, texts and so on in a value, by their paths in it.

ROUNDING = 1e-4  # The share by which floats may differ. Some have only 32 bits.
_CANCELLING = 1e-6  # A sum near zero may also be off by this share of its largest term.
_MOST_CELLS = 1000  # No more of one value are listed.


def cells_of(value: Any) -> Cells:
    """What cannot be looked into, such as bytes or a library's native object, has no cells."""
    return dict(islice(_cells(value, ()), _MOST_CELLS))


def is_number(cell: Any) -> bool:
    return type(cell) in (int, float, Decimal)


def largest_fraction(terms: Any) -> float:
    """The size of the largest float or decimal in a value."""
    sizes = (abs(float(c)) for c in cells_of(terms).values() if type(c) in (float, Decimal))
    return max(filter(isfinite, sizes), default=0)


def alike(one: Any, other: Any, largest: float = 0, share: float = ROUNDING) -> bool:
    """Equal but for rounding, and for the order of items, which a set leaves to chance.

    `largest` is the size of the largest term that went into them.
    """
    with suppress(Exception):  # An array, for one, has no single answer to `==`.
        if (one == other) is True:
            return True
    one, other = _simplest(one), _simplest(other)

    def same(first: Any, second: Any) -> bool:
        return alike(first, second, largest, share)

    if isinstance(one, dict) and isinstance(other, dict):
        return one.keys() == other.keys() and all(same(one[name], other[name]) for name in one)
    if isinstance(one, list) and isinstance(other, list):
        return len(one) == len(other) and (
            all(map(same, one, other))
            or all(map(same, sorted(one, key=repr), sorted(other, key=repr)))
        )
    if isinstance(one, str) and isinstance(other, str):  # As the items of a set, joined.
        return sorted(one) == sorted(other)
    if one == other or (one != one and other != other):
        return True
    if not (is_number(one) and is_number(other)):
        return False
    if type(one) is type(other) is int and share == ROUNDING:  # Integers are never rounded.
        return False
    one, other = Decimal(one), Decimal(other)  # An integer may be too large for a float.
    if not (one.is_finite() and other.is_finite()):
        return False
    allowed = Decimal(share) * max(abs(one), abs(other)) + Decimal(_CANCELLING * largest)
    return bool(abs(one - other) <= allowed)


def _cells(value: Any, path: tuple[Any, ...]) -> Iterator[tuple[tuple[Any, ...], Any]]:
    value = _simplest(value)
    if isinstance(value, dict | list):
        for name, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _cells(inner, (*path, name))
    else:
        yield path, value


def _simplest(value: Any) -> Any:
    """An atom, a list or a dict."""
    if type(value) in ATOMS or type(value) in (list, dict):
        return value
    if isinstance(value, Mapping):
        return dict(value)
    try:
        simple = simpler(value)
    except Exception:  # JSON cannot hold it, or its own methods fail.
        return dict(getattr(value, "__dict__", {}))
    return {} if type(simple) is type(value) else _simplest(simple)
