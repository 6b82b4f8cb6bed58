"""Quicker and more repeatable pickles.

By default, pickle remembers every string in case it comes again. That takes time, and makes the
bytes depend on which equal objects are identical.
"""

import pickle
from collections.abc import Callable
from io import BytesIO
from typing import Any

from mr_cli.store.keys import all_of

SEPARATOR = "\x1e"  # ASCII's record separator, which text seldom holds.
_MANY = 100  # For fewer keys, joining them saves less than it costs.


def stable_pickle(value: object) -> bytes:
    """A pickle that does not depend on which equal parts happen to be one object."""
    buffer = BytesIO()
    pickler = pickle.Pickler(buffer, 5)
    pickler.fast = True
    try:
        pickler.dump(value)
    except (ValueError, RecursionError):  # The value contains itself.
        return pickle.dumps(value, 5)
    return buffer.getvalue()


def quickly(keys: list[Any], text: bool | None = None) -> object:
    """Something that unpickles as the keys, and pickles several times as fast if they are many.

    `text` tells, if that is known, whether every key is exactly a `str`.
    """
    if len(keys) < _MANY:
        return keys
    text = all_of(str, keys) if text is None else text
    if text and (joined := joined_text(keys)):
        return _Call(str.split, (joined, SEPARATOR))
    return _Call(pickle.loads, (stable_pickle(keys),))


def joined_text(keys: list[str]) -> str | None:
    """The keys with the separator between them, or None if a key holds it."""
    joined = SEPARATOR.join(keys)
    return joined if joined.count(SEPARATOR) == len(keys) - 1 else None


class _Call:
    """It unpickles as what the function returns."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call
