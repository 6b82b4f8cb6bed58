"""Choosing the keys and values that a `combine` function is tried on."""

from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import islice
from typing import Any

from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key
from mr_cli.store.values import ATOMS, Stored, thaw

_PAIRS = 1000  # So many of each leaf are looked at.
_KEYS = 4


def samples(leaves: Iterable[Block]) -> Iterator[tuple[Key, Any, Any]]:
    """A few keys, each with two values. They differ if that can be arranged."""
    distinct: dict[Key, list[Stored]] = {}
    for pairs in leaves:
        for key, value in islice(zip(pairs.keys, pairs.entries), _PAIRS):
            if len(found := distinct.setdefault(key, [])) < 2 and value not in found:
                found.append(value)
    # A job may combine each kind of key in its own way, so one of each kind is taken.
    by_kind: dict[Any, list[Key]] = {}
    for key in distinct:
        by_kind.setdefault(_kind(key), []).append(key)
    for keys in islice(by_kind.values(), _KEYS):
        key = max(keys, key=lambda key: len(distinct[key]))
        one, other = thaw(distinct[key][0]), thaw(distinct[key][-1])
        if len(distinct[key]) == 1 and type(one) in (*ATOMS, set, frozenset):
            # Only a value without fields is borrowed from another key: a field may be a tag.
            others = (thaw(distinct[key][0]) for key in islice(keys, _PAIRS))
            other = next((v for v in others if type(v) is type(one) and v != one), one)
        yield key, one, _apart(one, other, (int, float, Decimal))


def _kind(key: Key) -> Any:
    """The first item of a tuple may name a table."""
    return (len(key), key[:1]) if isinstance(key, tuple) else type(key)


def _apart(one: Any, other: Any, numbers: tuple[type, ...]) -> Any:
    """`other`, with made-up numbers where its own are so near to `one`'s that a mean would hide."""
    kind, fractions = type(other), (float, Decimal)  # An integer in a field may be a tag.
    if kind is not type(one):
        return other
    if kind in numbers and Decimal(one).is_finite() and Decimal(other).is_finite():
        return (2 * other or kind(1)) if 100 * abs(other - one) <= abs(one) else other
    if kind in (tuple, list) and len(one) == len(other):
        return kind(_apart(*fields, fractions) for fields in zip(one, other))
    if kind is dict and one.keys() == other.keys():
        return {name: _apart(one[name], other[name], fractions) for name in other}
    return other
