"""Calling `map` on one split, which gives its leaf."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping
from types import GeneratorType
from typing import Any

from mr_cli.engine.fold import fold
from mr_cli.engine.splits import SplitReader
from mr_cli.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.keys import InvalidKeyError, Key, check, label
from mr_cli.store.groups import Groups
from mr_cli.store.leaves import Leaf
from mr_cli.store.records import Counters, Skip
from mr_cli.values import ATOMS, Stored, freeze

_NEVER_SKIPPED = (OSError, MemoryError, MrunError, KeyboardInterrupt)


class Mapper:
    """Use it inside `job.calling(mapper.counters)`."""

    def __init__(self, job: Job, reader: SplitReader) -> None:
        self.counters: Counters = {}
        self._job = job
        self._reader = reader
        self._allowed = job.settings.max_bad_records
        self._combines = job.settings.combines
        self._skips: list[Skip] = []
        self._failed = 0

    def leaf(self) -> Leaf:
        """Of the split that the reader has loaded."""
        job, reader = self._job, self._reader
        keys: list[Key] = []
        values: list[Stored] = []
        groups: Any = defaultdict(list) if self._combines else None
        self._failed = 0
        try:
            subject, records = reader.records(self._bad)
            if self._allowed:
                frozen = self._emit_or_skip(subject, records, keys, values, groups)
            else:
                frozen = emit(job.map, subject, records, keys, values, groups)
        except BaseException as error:
            if isinstance(error, MrunError) and not job.raised(error):
                raise
            raise job.failure(error, "map", reader.where()) from error
        if groups is not None:
            keys = list(groups)
        try:
            check(keys)
        except InvalidKeyError as error:
            raise job.failure(error, "map", reader.title()) from None
        if groups:
            values = fold(job, groups, frozen)
        notes = None
        if self.counters or self._skips:
            notes = (dict(self.counters), self._skips)
            self.counters.clear()
            self._skips = []
        return keys, values, reader.count() - self._failed, notes

    def _emit_or_skip(
        self,
        subject: Any,
        records: Iterable[Any],
        keys: list[Key],
        values: list[Stored],
        groups: Any,
    ) -> bool:
        """Record by record, so that one which fails leaves no pair and no count behind."""
        function, counters = self._job.map, self.counters
        for record in records:
            mark, counted = len(keys), counters and dict(counters)
            try:
                emit(function, subject, (record,), keys, values, None)
                for key in keys[mark:]:
                    if type(key) is not str:
                        check([key])
            except _NEVER_SKIPPED:
                raise
            except BaseException as error:
                if len(self._skips) >= self._allowed:
                    error.add_note(f"This makes more than MAX_BAD_RECORDS = {self._allowed}.")
                    raise
                del keys[mark:], values[mark:]
                restored = {} if counted is counters else counted
                counters.clear()
                counters.update(restored)
                self._failed += 1
                self._bad(None, f"{type(error).__name__}: {error}")
        if groups is None:
            return False
        grouped = Groups()
        grouped.add((keys, values))
        groups.update(grouped.values)
        return grouped.frozen

    def _bad(self, line: int | None, reason: str) -> None:
        where = self._reader.where(line)
        if len(self._skips) >= self._allowed:
            advice = "raise" if self._allowed else "set"
            raise MrunError(f"{where}: {reason.rstrip('.')}. Fix it, or {advice} MAX_BAD_RECORDS.")
        self._skips.append(Skip(where, reason[:300]))


def emit(
    function: Callable[[Any, Any], Any],
    subject: Any,
    records: Iterable[Any],
    keys: list[Key],
    values: list[Stored],
    groups: defaultdict[Key, list[Stored]] | None,
) -> bool:
    """Put the pairs in `groups` if it is given, else in the lists. Tell if any was frozen."""
    atoms, frozen = ATOMS, False
    for record in records:
        pairs = function(subject, record)
        if type(pairs) is not GeneratorType:
            pairs = (pairs,) if type(pairs) is tuple else pairs_of(pairs)
        for pair in pairs:
            try:
                key, value = pair if type(pair) is tuple else checked(pair)
            except ValueError:
                key, value = checked(pair)
            if type(value) not in atoms:
                value = freeze(value)
                frozen = frozen or type(value) is bytes
            if groups is None:
                keys.append(key)
                values.append(value)
            else:
                try:
                    groups[key].append(value)
                except TypeError:
                    check([key])
                    raise
    return frozen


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
