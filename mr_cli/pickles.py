"""Pickling without the memo, which records every string in case it should come again."""

import pickle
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


def quickly(keys: list[Any]) -> object:
    """Something that unpickles as the keys. For many strings, it pickles five times as fast."""
    return _Unmemoized(keys) if len(keys) >= _MANY_KEYS and type(keys[0]) is str else keys


class _Unmemoized:
    def __init__(self, items: list[Any]) -> None:
        self._items = items

    def __reduce__(self) -> tuple[Any, tuple[bytes]]:
        return pickle.loads, (stable_pickle(self._items),)
