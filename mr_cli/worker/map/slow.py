"""Mapping a split record by record, so that its work can be shared out, kept and resumed.

Each call of `map` gives a stretch. The leaf is assembled from all of them in order, with the same
folds as in one pass, so neither timing nor the number of workers changes a byte.
"""

import pickle
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Any

from xxhash import xxh3_64_digest

from mr_cli.store.blocks import Block
from mr_cli.store.keys import check
from mr_cli.store.leaves import Leaf, LeafSkip, ShortLeaf, Stretch
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Counters
from mr_cli.worker.map.mapper import FOLD_EVERY, SLOW_SECONDS, Mapper
from mr_cli.worker.map.pairs import Pairs

_DIGEST_BYTES = 8


class SlowSplit:
    def __init__(self, mapper: Mapper) -> None:
        """Reads all the records of the split that the mapper's reader has loaded."""
        reader = mapper.reader
        self.seconds = 0.0  # That its calls have taken.
        self.made: list[Stretch] = []  # Those that no stored trace of this split has yet.
        self.records: list[Any] = []
        self._mapper = mapper
        self.title, self._first_line = reader.title(), reader.first_line()
        self._skips: list[LeafSkip] = []
        self._offsets: list[int | None] = []
        self._stretches: dict[int, Stretch] = {}  # By their start.
        self._covered: set[int] = set()
        self._raised = 0
        self.subject, records = reader.records(self._bad)
        for record in records:
            self.records.append(record)
            self._offsets.append(reader.offset())
        # These are taken now, because `map` may change a record.
        self._digests = _digests(self.records) if len(self.records) > 1 else b""

    def adopt(self, stretches: list[Stretch], errors_too: bool, stored: bool = True) -> None:
        """Take over stretches of this very split."""
        for stretch in stretches:
            if errors_too or stretch.error is None:
                length = min(stretch.length, len(self.records) - stretch.start)
                self._add(stretch._replace(length=length), stored)

    def adopt_by_content(self, stretches: list[Stretch], errors_too: bool) -> None:
        """Take over stretches of another version of the split, wherever their records are now."""
        usable = (s for s in stretches if s.digests and (errors_too or s.error is None))
        by_first = {stretch.digests[:_DIGEST_BYTES]: stretch for stretch in usable}
        for start in range(len(self.records)) if self._digests else ():
            if stretch := by_first.get(self._digests_of(start, 1)):
                # A fold may be due in the middle of it, where its pairs cannot be divided.
                whole = start // FOLD_EVERY == (start + stretch.length - 1) // FOLD_EVERY
                if whole and stretch.digests == self._digests_of(start, stretch.length):
                    self._add(stretch._replace(start=start), stored=False)

    def missing(self) -> list[int]:
        return [at for at in range(len(self.records)) if at not in self._covered]

    def may_skip(self, error: BaseException) -> bool:
        return self._mapper.may_skip(error, len(self._skips) + self._raised)

    def settle(self, call: "Call") -> None:
        """Take the outcome of a call, and raise if its error ends the run."""
        self.seconds += call.seconds
        keys, values, counters, reason = call.pairs.keys, call.pairs.values, call.counters, None
        if call.error:
            reason = self._mapper.skip_reason(call.error, len(self._skips) + self._raised)
            if reason is None:
                raise self._mapper.failure(call.error, self.where(call.at)) from call.error
            keys, values, counters = [], [], {}
        self._add(Stretch(call.at, 1, keys, values, counters or None, reason), stored=False)
        if len(self.records) == 1:
            self.records = [None]  # It may be a whole file.

    def where(self, at: int) -> str:
        offset = self._offsets[at]
        return self.title if offset is None else f"{self.title}:{self._first_line + offset}"

    def leaf(self) -> Leaf | ShortLeaf:
        """Requires that no record is missing."""
        ordered = [self._stretches[start] for start in sorted(self._stretches)]
        raised = [LeafSkip(self._offsets[s.start], s.error, True) for s in ordered if s.error]
        worthwhile = raised or self.seconds > len(self.records) * SLOW_SECONDS / 5
        traced = len(self.records) > 1 and bool(worthwhile)
        return self._mapper.assemble(ordered, self._skips + raised, traced)

    def partial_leaf(self) -> Leaf:
        """A leaf that holds just the stretches that have been made since the last one."""
        made, self.made = self.made, []
        return Leaf(Block([], []), 0, None, None, pickle.dumps(made, 5))

    def _add(self, stretch: Stretch, stored: bool) -> None:
        span = range(stretch.start, stretch.start + stretch.length)
        if span and self._covered.isdisjoint(span):
            stretch = stretch._replace(digests=self._digests_of(stretch.start, stretch.length))
            self._covered.update(span)
            self._stretches[stretch.start] = stretch
            self._raised += stretch.error is not None
            if not stored:
                self.made.append(stretch)

    def _digests_of(self, start: int, length: int) -> bytes:
        return self._digests[start * _DIGEST_BYTES : (start + length) * _DIGEST_BYTES]

    def _bad(self, line: int | None, reason: str) -> None:
        self._skips.append(self._mapper.unreadable(line, reason, len(self._skips)))


class Call:
    """One call of `map`. It may run in any thread, and keeps its error for `SlowSplit.settle`."""

    def __init__(self, split: SlowSplit, at: int) -> None:
        self.split, self.at, self.record = split, at, split.records[at]
        self.pairs = Pairs(_returned)
        self.counters: Counters = {}
        self.error: BaseException | None = None
        self.started = time.monotonic()
        self.seconds = 0.0

    def run(self, function: Callable[[Any, Any], Any]) -> None:
        try:
            self.take(function(self.split.subject, self.record))
        except BaseException as error:
            self.error = error
        finally:
            self.seconds = time.monotonic() - self.started

    def take(self, returned: Any) -> None:
        self.pairs.emit(None, (returned,))
        check(self.pairs.keys)


def _returned(subject: None, returned: Any) -> Any:
    return returned


def _digests(records: list[Any]) -> bytes:
    """Nothing, if a converter in COLUMNS has given a value that cannot be pickled."""
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        plain = (dict(record) if isinstance(record, dict) else record for record in records)
        return b"".join([xxh3_64_digest(stable_pickle(record)) for record in plain])
    return b""
