"""Pickling without the memo, which records every string in case it should come again."""

import pickle
from collections.abc import Callable
from io import BytesIO
from typing import Any

_MANY_KEYS = 100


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
    if len(keys) < _MANY_KEYS:
        return keys
    if text or (text is None and set(map(type, keys)) == {str}):
        joined = "\0".join(keys)
        if joined.count("\0") == len(keys) - 1:  # No key holds the separator.
            return _Call(str.split, (joined, "\0"))
    return _Call(pickle.loads, (stable_pickle(keys),))


class _Call:
    """It unpickles as what the function returns."""

    def __init__(self, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
        self._call = function, arguments

    def __reduce__(self) -> tuple[Any, ...]:
        return self._call
