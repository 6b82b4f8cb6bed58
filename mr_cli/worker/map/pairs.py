"""Collecting the pairs that `map` emits."""

from collections.abc import Callable, Iterable, Mapping
from itertools import chain, islice
from types import GeneratorType
from typing import Any

from mr_cli.store.keys import Key, label
from mr_cli.store.values import ATOMS, Stored, freeze

_NOTHING = object()


class Pairs:
    def __init__(self, function: Callable[[Any, Any], Any]) -> None:
        self.keys: list[Key] = []
        self.values: list[Stored] = []
        self.frozen = False
        self.uniform = True  # All values are one object.
        self._map = function
        self._checked = False

    def emit(self, subject: Any, records: Iterable[Any]) -> bool:
        """Map the records, and tell whether there were any. This is the hottest loop of all."""
        function, keys, values, atoms = self._map, self.keys, self.values, ATOMS
        record, atom = _NOTHING, values[0] if values else _NOTHING
        trusted = self._checked and GeneratorType
        for record in records:
            pairs = function(subject, record)
            if type(pairs) is not trusted:
                pairs = (pairs,) if type(pairs) is tuple else self._pairs_of(pairs)
                trusted = self._checked and GeneratorType
            for key, value in pairs:
                if value is not atom:
                    if values:
                        self.uniform = False
                    if type(value) in atoms:
                        atom = value
                    else:
                        value = freeze(value)
                        self.frozen = self.frozen or type(value) is bytes
                keys.append(key)
                values.append(value)
        return record is not _NOTHING

    def _pairs_of(self, returned: Any) -> Iterable[Any]:
        """A job that gives something else than pairs does so from the start, so check the first."""
        pairs = pairs_of(returned)
        if type(pairs) is list and pairs:  # It may be data, which differs from record to record.
            checked(pairs[0])
            return pairs
        if self._checked:
            return pairs
        rest = iter(pairs)
        first = [checked(pair) for pair in islice(rest, 1)]
        self._checked = bool(first)
        return chain(first, rest)


def pairs_of(returned: Any) -> Iterable[Any]:
    """The pairs in whatever `map` may return."""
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
