"""Capturing values, so that nothing a job does later can change them.

A *stored* value is either immutable and kept as it is, or frozen into a pickle. Real `bytes` are
frozen too, so among stored values that type always means a pickle.
"""

import pickle
from collections import Counter
from datetime import date, datetime, timedelta
from decimal import Decimal
from typing import Any

from mr_cli.store.keys import all_of
from mr_cli.store.pickles import stable_pickle

Stored = Any
ATOMS = frozenset({int, float, str, bool, type(None), Decimal, date, datetime, timedelta})
EXACT = frozenset(
    {int, str, bool, type(None)}
)  # Equal values of one of these are the same to a job.
EXACT_FLOAT = 2**53  # Up to here, a float holds every integer.
# A `Counter` is stored as the pickle of a dict and then this byte, since its own pickle is slow.
_COUNTER = b"#"


class InvalidValueError(ValueError):
    """The job emitted something that cannot be stored."""


def freeze(value: object, stable: bool = False) -> Stored:
    """The stored form of a value. Callers skip the call for `ATOMS`."""
    if type(value) is tuple and ATOMS.issuperset(map(type, value)):
        return value
    try:
        if type(value) is Counter and not (stable or vars(value)):
            return pickle.dumps(dict(value), 5) + _COUNTER
        return stable_pickle(value) if stable else pickle.dumps(value, 5)
    except (pickle.PicklingError, TypeError, AttributeError, RecursionError) as error:
        raise InvalidValueError(
            f"a value of type {type(value).__name__} cannot be stored: {error}."
            " Values must be picklable"
        ) from None


def thaw(value: Stored) -> Any:
    if type(value) is not bytes:
        return value
    if value[-1] != _COUNTER[0]:
        return pickle.loads(value)
    counter: Counter[Any] = Counter.__new__(Counter)
    dict.update(counter, pickle.loads(value))
    return counter


def thaw_all(values: list[Stored]) -> list[Any]:
    loads, plain = pickle.loads, pickle.STOP[0]
    return [
        value if type(value) is not bytes else loads(value) if value[-1] == plain else thaw(value)
        for value in values
    ]


def any_frozen(values: list[Stored]) -> bool:
    return not all_of(int, values) and bytes in set(map(type, values))
