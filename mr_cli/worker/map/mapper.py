"""Calling `map` on one split, which gives its leaf."""

import pickle
import time
from collections.abc import Iterable, Iterator
from itertools import chain, islice, pairwise, repeat
from typing import Any, NamedTuple

from mr_cli.base.errors import MrunError
from mr_cli.base.text import masked
from mr_cli.formats import advised
from mr_cli.job.loader import Job
from mr_cli.outputs.json_text import dumps
from mr_cli.store.blocks import Block
from mr_cli.store.groups import Groups
from mr_cli.store.keys import InvalidKeyError, Key, check, plain
from mr_cli.store.leaves import Leaf, LeafSkip, ShortLeaf, Stretch
from mr_cli.store.records import Counters, add_counters
from mr_cli.store.values import any_frozen
from mr_cli.worker.fold import fold
from mr_cli.worker.map.pairs import Pairs
from mr_cli.worker.map.readers import SplitReader

_NEVER_SKIPPED = (OSError, MemoryError, MrunError, KeyboardInterrupt)
_HTTP_CLIENTS = ("requests.", "urllib.", "aiohttp.")  # Their errors are of the kind `OSError`.

# Folding a leaf costs more than it saves, unless the leaf is long or has few distinct keys.
# The choice depends on the split alone, or else float sums would vary from run to run.
_LONG_LEAF = 1 << 15
_SAMPLE_PAIRS = 512
_SHORT_LEAF = 64
FOLD_EVERY = 1024  # Records.

# The clock is read after each chunk of records. Their sizes add up to each multiple of FOLD_EVERY.
_FIRST_CHUNKS, _CHUNK = (1, 1, 2, 4, 8, 16, 32, 64, 128), 256
SLOW_SECONDS = 0.0003  # For one record.
_SLOW_CHUNKS = 3  # In a row, since one may be slow for an import or a busy machine.
_LONG_CALL_SECONDS = 0.5
_LONG_SPLIT_SECONDS = 2


class _Mark(NamedTuple):
    """The end of a stretch."""

    records: int
    pairs: int
    counters: Counters | None
    error: str | None


class Mapper:
    """Use it inside `job.calling(mapper.counters)`."""

    def __init__(self, job: Job, reader: SplitReader) -> None:
        self.counters: Counters = {}
        self._job = job
        self.reader = reader
        self._pairs = Pairs(job.map)
        self._allowed = job.settings.max_bad_records
        self._combines = job.settings.combines
        self._skips: list[LeafSkip] = []
        self._begin()

    def leaf(self, may_stop: bool) -> Leaf | ShortLeaf | None:
        """Map the split that the reader has loaded. If it proves slow, stop and give None."""
        job, reader = self._job, self.reader
        self._begin()
        try:
            subject, records = reader.records(self._bad)
            if type(records) is tuple:
                (self._emit_or_skip if self._allowed else self._pairs.emit)(subject, records)
            elif not self._emit_chunks(subject, iter(records), may_stop):
                self._check_keys()
                return None
        except BaseException as error:
            if isinstance(error, MrunError) and not job.raised(error):
                raise
            raise self.failure(error, reader.where()) from error
        traced = self._failed and type(records) is not tuple
        return self._finish(reader.count(), self.stretches() if traced else None)

    def stretches(self) -> list[Stretch]:
        """What the records so far have given. The last may reach past the split's end."""
        keys, values, found = self._pairs.keys, self._pairs.values, list(self._folded_away)
        for last, mark in pairwise(self._marks):
            if length := mark.records - last.records:
                span = slice(last.pairs, mark.pairs)
                found.append(Stretch(last.records, length, keys[span], values[span], *mark[2:]))
        return found

    def assemble(
        self, stretches: list[Stretch], skips: list[LeafSkip], traced: bool
    ) -> Leaf | ShortLeaf:
        """The very leaf that `leaf` would give, from stretches that cover the split in order."""
        self._begin()
        pairs, self._skips = self._pairs, skips
        pairs.uniform = False
        for stretch in stretches:
            pairs.keys += stretch.keys
            pairs.values += stretch.values
            pairs.frozen = pairs.frozen or any_frozen(stretch.values)
            add_counters(self._totals, stretch.counters or {})
            self._failed += stretch.error is not None
            self._fold_if_long(stretch.start + stretch.length, keep=False)
        count = sum(stretch.length for stretch in stretches)
        return self._finish(count, stretches if traced else None)

    def emitting(self, keys: set[Key]) -> Iterator[tuple[int | None, str]]:
        """The line and the JSON of each record of the loaded split that emits one of the keys."""
        subject, records = self.reader.records(lambda line, reason: None)
        for record in records:
            text = dumps(record, True).decode()  # Before `map` can change it.
            if not keys.isdisjoint(self._keys_of(subject, record)):
                yield self.reader.line(), text

    def _keys_of(self, subject: Any, record: Any) -> list[Key]:
        """The keys that one record emits: none, if a run would skip it."""
        self._begin()
        try:
            self._pairs.emit(subject, [record])
            check(self._pairs.keys)
        except Exception:
            return []
        return self._pairs.keys

    def may_skip(self, error: BaseException, skipped: int) -> bool:
        """Whether a record that `map` raised for is skipped, after so many others."""
        fatal = isinstance(error, _NEVER_SKIPPED) and not self._job.refused(error)
        remote = type(error).__module__.startswith(_HTTP_CLIENTS)
        return skipped < self._allowed and (remote or not fatal)

    def skip_reason(self, error: BaseException, skipped: int) -> str | None:
        """None if the error must end the run."""
        if not self.may_skip(error, skipped):
            if self.may_skip(error, 0):
                error.add_note(f"This makes more than MAX_BAD_RECORDS = {self._allowed}.")
            return None
        kind = "" if self._job.refused(error) else f"{type(error).__name__}: "
        return masked(f"{kind}{self._clarified(error)}")[:300]

    def unreadable(self, line: int | None, reason: str, skipped: int) -> LeafSkip:
        """The skip for a record that cannot be read, unless that is one too many."""
        if skipped >= self._allowed:
            where, advice = self.reader.where(line), "raise" if self._allowed else "set"
            reason = advised(reason, self.reader.title())
            raise MrunError(f"{where}: {reason.rstrip('.')}. Fix it, or {advice} MAX_BAD_RECORDS.")
        return LeafSkip(self.reader.offset(line), reason[:300], False)

    def failure(self, error: BaseException, where: str) -> BaseException:
        return self._job.failure(self._clarified(error), "map", where)

    def _begin(self) -> None:
        pairs = self._pairs
        pairs.keys, pairs.values, pairs.frozen, pairs.uniform = [], [], False, True
        self._skips = []
        self._totals: Counters = {}
        self._marks = [_START]
        self._folded_away: list[Stretch] = []
        self._failed = self._done = 0
        self._most = _LONG_LEAF

    def _emit_chunks(self, subject: Any, records: Iterator[Any], may_stop: bool) -> bool:
        """Tell whether the split is done, as opposed to stopped for being slow."""
        emit, clock = self._emit_or_skip if self._allowed else self._pairs.emit, time.monotonic
        began = last = clock()
        done = slow_chunks = 0
        for size in chain(_FIRST_CHUNKS, repeat(_CHUNK)):
            if not emit(subject, islice(records, size)):
                break
            done += size
            self._mark(done)
            self._fold_if_long(done, keep=bool(self._allowed))
            now = clock()
            slow_chunks = slow_chunks + 1 if now - last > size * SLOW_SECONDS else 0
            slow = slow_chunks >= _SLOW_CHUNKS or now - last > size * _LONG_CALL_SECONDS
            long = now - began > max(_LONG_SPLIT_SECONDS, done * SLOW_SECONDS / 5)
            # Once pairs are folded, the records that gave them can no longer be told apart.
            if (slow or long) and may_stop and (self._allowed or self._most == _LONG_LEAF):
                return False
            last = now
        return True

    def _emit_or_skip(self, subject: Any, records: Iterable[Any]) -> bool:
        """Record by record, so that one which fails leaves no pair and no count behind."""
        pairs, counters, before = self._pairs, self.counters, self._done
        for record in records:
            length, counted = len(pairs.keys), dict(counters)
            try:
                pairs.emit(subject, (record,))
                for key in pairs.keys[length:]:
                    if type(key) is not str:
                        check([key])
            except BaseException as error:
                if (reason := self.skip_reason(error, len(self._skips))) is None:
                    raise
                del pairs.keys[length:], pairs.values[length:]
                counters.clear()
                counters.update(counted)
                self._mark(self._done)
                self._mark(self._done + 1, reason)
                self._failed += 1
                self._skips.append(LeafSkip(self.reader.offset(), reason, True))
            self._done += 1
        return self._done > before

    def _mark(self, records: int, error: str | None = None) -> None:
        counted = None
        if self.counters:
            add_counters(self._totals, counted := dict(self.counters))
            self.counters.clear()
        self._marks.append(_Mark(records, len(self._pairs.keys), counted, error))

    def _fold_if_long(self, records: int, keep: bool) -> None:
        if self._combines and not records % FOLD_EVERY and len(self._pairs.keys) > self._most:
            self._folded_away = self.stretches() if keep else []
            self._fold()
            self._marks = [_Mark(records, len(self._pairs.keys), None, None)]
            self._most = _LONG_LEAF + 4 * len(self._pairs.keys)

    def _finish(self, records: int, stretches: list[Stretch] | None) -> Leaf | ShortLeaf:
        pairs, skips = self._pairs, self._skips
        few = records == 1 and len(pairs.keys) < _SHORT_LEAF
        # Plain keys are sure to be valid and to pickle, so no later error needs to name the split.
        if few and not (skips or self.counters or self._totals) and plain(pairs.keys):
            return pairs.keys, pairs.values
        text = self._check_keys()
        if self._combines and len(pairs.keys) > 3:
            sample = pairs.keys[-_SAMPLE_PAIRS:]
            if len(pairs.keys) > _LONG_LEAF or 4 * len(set(sample)) <= len(sample):
                self._fold()
        if self.counters:
            self._mark(records)
        if skips:
            skips.sort(key=lambda skip: skip.offset or 0)
        block = Block(pairs.keys, pairs.values, pairs.frozen)
        block.text, block.uniform = text, pairs.uniform
        trace = pickle.dumps(stretches, 5) if stretches else None
        return Leaf(block, records - self._failed, self._totals or None, skips or None, trace)

    def _check_keys(self) -> bool:
        try:
            return check(self._pairs.keys)
        except InvalidKeyError as error:
            raise self._job.failure(error, "map", self.reader.title()) from None

    def _fold(self) -> None:
        pairs, groups = self._pairs, Groups()
        try:
            groups.add(Block(pairs.keys, pairs.values, pairs.frozen))
        except TypeError:  # A key cannot be hashed.
            self._check_keys()
            raise
        folded = fold(self._job, groups)
        pairs.keys, pairs.values = folded.keys, folded.entries
        pairs.frozen, pairs.uniform = any_frozen(pairs.values), False

    def _clarified(self, error: BaseException) -> BaseException:
        unpacking = type(error) in (TypeError, ValueError) and "unpack" in str(error)
        if unpacking and not self._job.raised(error):
            return TypeError("it gave something that is not a (key, value) pair")
        return error

    def _bad(self, line: int | None, reason: str) -> None:
        self._skips.append(self.unreadable(line, reason, len(self._skips)))


_START = _Mark(0, 0, None, None)
