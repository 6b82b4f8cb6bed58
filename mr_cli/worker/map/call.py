"""Calling `map` on a range of records. Every call of it is made here."""

from collections.abc import Callable, Iterable, Mapping
from types import GeneratorType
from typing import Any

from mr_cli.base.text import brief
from mr_cli.store.keys import Key, check, label
from mr_cli.store.leaves import Range, new_range
from mr_cli.store.records import Counters
from mr_cli.store.values import ATOMS, EXACT, Stored, freeze

_SHOWN_CHARACTERS = 300


def call(
    function: Callable[[Any, Any], Any],
    arguments: Iterable[tuple[Any, Any]],
    start: int,
    counters: Counters,
    careful: bool,
    keys: list[Key] | None = None,
) -> tuple[Range, BaseException | None]:
    """Map the records, up to one that fails, and give its error too. This is the hottest loop.

    `counters` is where `count` adds meanwhile, and is left empty. With `careful`, the record that
    fails leaves no pair and no count in the range, and an invalid key is its record's failure.
    A caller that wants to watch the keys come gives the empty list that is to hold them.
    """
    keys = [] if keys is None else keys
    values: list[Stored] = []
    kind, atoms, frozen, changes = None, ATOMS, False, 0
    length = good = 0
    counted = error = None
    for subject, record in arguments:
        try:
            pairs = function(subject, record)
            if type(pairs) is not GeneratorType:
                pairs = (pairs,) if type(pairs) is tuple else pairs_of(pairs)
            for pair in pairs:
                key, value = pair if type(pair) is tuple else checked(pair)
                if type(value) is not kind:
                    changes += 1
                    if type(value) in atoms:
                        kind = type(value)
                    else:
                        value = freeze(value)
                        frozen = frozen or type(value) is bytes
                keys.append(key)
                values.append(value)
            if careful:
                for key in keys[good:]:
                    if type(key) is not str:
                        check([key])
                good, counted = len(keys), dict(counters) if counters else None
        except BaseException as caught:
            if careful:
                del keys[good:], values[good:]
            if type(record) is str:  # Other records may be huge, or lack their unread fields.
                caught.add_note(f"The record: {brief(record, _SHOWN_CHARACTERS)}")
            error = caught
            break
        length += 1
    if counters:
        counted = counted if careful else dict(counters)
        counters.clear()
    uniform = changes == 1 and kind in EXACT and values == values[:1] * len(values)
    return new_range((start, length, keys, values, counted, frozen, uniform, None, b"")), error


def pairs_of(returned: Any) -> Iterable[Any]:
    """The pairs in whatever `map` may return."""
    if type(returned) is list:
        return returned
    if returned is None:
        return ()
    if isinstance(returned, tuple):
        return (returned,)
    if isinstance(returned, Mapping):
        return returned.items()
    if isinstance(returned, Iterable) and not isinstance(returned, str | bytes):
        return returned
    raise TypeError(
        f"it returned {label(returned)}. Yield (key, value) pairs, or return one pair, a list"
        " of pairs, a mapping, or None"
    )


def checked(pair: Any) -> Any:
    """Two letters, or a dict of two fields, would unpack as well as a pair does."""
    if not isinstance(pair, tuple | list) or len(pair) != 2:
        raise TypeError(f"it gave {label(pair)}, which is not a (key, value) pair")
    return pair
