"""Calling `map` on one split, which gives its leaf."""

from collections.abc import Iterable, Mapping
from itertools import chain, islice
from types import GeneratorType
from typing import Any

from mr_cli.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.keys import InvalidKeyError, Key, check, label
from mr_cli.store.blocks import Block, Groups
from mr_cli.store.leaves import Leaf
from mr_cli.store.records import Counters, Skip
from mr_cli.values import ATOMS, Stored, any_frozen, freeze
from mr_cli.worker.fold import fold
from mr_cli.worker.map.readers import SplitReader

_NEVER_SKIPPED = (OSError, MemoryError, MrunError, KeyboardInterrupt)
_NOTHING = object()

# Folding a leaf costs more than it saves, unless the leaf is long or has few distinct keys.
# The choice depends on the split alone, or else float sums would vary from run to run.
_LONG_LEAF = 1 << 15
_SAMPLE_PAIRS = 512
_RECORDS_AT_ONCE = 1024


class Pairs:
    """Collects what `map` emits."""

    def __init__(self, job: Job) -> None:
        self.keys: list[Key] = []
        self.values: list[Stored] = []
        self.frozen = False
        self._map = job.map
        self._checked = False

    def emit(self, subject: Any, records: Iterable[Any]) -> bool:
        """Map the records, and tell whether there were any. This is the hottest loop of all."""
        function, keys, values, atoms = self._map, self.keys, self.values, ATOMS
        record = atom = _NOTHING
        trusted = self._checked and GeneratorType
        for record in records:
            pairs = function(subject, record)
            if type(pairs) is not trusted:
                pairs = (pairs,) if type(pairs) is tuple else self._pairs_of(pairs)
                trusted = self._checked and GeneratorType
            for key, value in pairs:
                if value is not atom:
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
        if self._checked:
            return pairs
        rest = iter(pairs)
        first = [checked(pair) for pair in islice(rest, 1)]
        self._checked = bool(first)
        return chain(first, rest)


class Mapper:
    """Use it inside `job.calling(mapper.counters)`."""

    def __init__(self, job: Job, reader: SplitReader) -> None:
        self.counters: Counters = {}
        self._job = job
        self._reader = reader
        self._pairs = Pairs(job)
        self._allowed = job.settings.max_bad_records
        self._combines = job.settings.combines
        self._skips: list[Skip] = []
        self._failed = 0

    def leaf(self) -> Leaf:
        """Map the split that the reader has loaded."""
        job, reader, pairs = self._job, self._reader, self._pairs
        pairs.keys, pairs.values, pairs.frozen = [], [], False
        self._failed = 0
        emit = self._emit_or_skip if self._allowed else pairs.emit
        try:
            subject, records = reader.records(self._bad)
            if self._combines and type(records) is not tuple:
                rest, most = iter(records), _LONG_LEAF
                while emit(subject, islice(rest, _RECORDS_AT_ONCE)):
                    if len(pairs.keys) > most:
                        self._fold()
                        most = _LONG_LEAF + 4 * len(pairs.keys)
            else:
                emit(subject, records)
        except BaseException as error:
            if isinstance(error, MrunError) and not job.raised(error):
                raise
            raise job.failure(self._clarified(error), "map", reader.where()) from error
        self._check_keys()
        if self._combines and len(pairs.keys) > 3:
            sample = pairs.keys[-_SAMPLE_PAIRS:]
            if len(pairs.keys) > _LONG_LEAF or 4 * len(set(sample)) <= len(sample):
                self._fold()
        counters, skips = dict(self.counters) or None, self._skips or None
        self.counters.clear()
        self._skips = []
        block = Block(pairs.keys, pairs.values, pairs.frozen)
        return Leaf(block, reader.count() - self._failed, counters, skips)

    def keys_of(self, subject: Any, record: Any) -> list[Key]:
        """The keys that one record emits: none, if a run would skip it."""
        pairs = self._pairs
        pairs.keys, pairs.values = [], []
        try:
            pairs.emit(subject, [record])
            check(pairs.keys)
        except Exception:
            return []
        return pairs.keys

    def _check_keys(self) -> None:
        try:
            check(self._pairs.keys)
        except InvalidKeyError as error:
            raise self._job.failure(error, "map", self._reader.title()) from None

    def _fold(self) -> None:
        pairs, groups = self._pairs, Groups()
        try:
            groups.add(Block(pairs.keys, pairs.values, pairs.frozen))
        except TypeError:  # A key cannot be hashed.
            self._check_keys()
            raise
        folded = fold(self._job, groups)
        pairs.keys, pairs.values = folded.keys, folded.entries
        pairs.frozen = any_frozen(pairs.values)

    def _emit_or_skip(self, subject: Any, records: Iterable[Any]) -> bool:
        """Record by record, so that one which fails leaves no pair and no count behind."""
        pairs, counters = self._pairs, self.counters
        record = _NOTHING
        for record in records:
            mark, counted = len(pairs.keys), dict(counters)
            try:
                pairs.emit(subject, (record,))
                for key in pairs.keys[mark:]:
                    if type(key) is not str:
                        check([key])
            except BaseException as error:
                refused = self._job.refused(error)
                if isinstance(error, _NEVER_SKIPPED) and not refused:
                    raise
                if len(self._skips) >= self._allowed:
                    error.add_note(f"This makes more than MAX_BAD_RECORDS = {self._allowed}.")
                    raise
                del pairs.keys[mark:], pairs.values[mark:]
                counters.clear()
                counters.update(counted)
                self._failed += 1
                kind = "" if refused else f"{type(error).__name__}: "
                self._bad(None, f"{kind}{self._clarified(error)}")
        return record is not _NOTHING

    def _clarified(self, error: BaseException) -> BaseException:
        if (
            type(error) in (TypeError, ValueError)
            and "unpack" in str(error)
            and not self._job.raised(error)
        ):
            return TypeError("it gave something that is not a (key, value) pair")
        return error

    def _bad(self, line: int | None, reason: str) -> None:
        where = self._reader.where(line)
        if len(self._skips) >= self._allowed:
            advice = "raise" if self._allowed else "set"
            raise MrunError(f"{where}: {reason.rstrip('.')}. Fix it, or {advice} MAX_BAD_RECORDS.")
        self._skips.append(Skip(where, reason[:300]))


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
