"""A split that is mapped record by record, so that its work can be shared and resumed."""

import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress
from itertools import compress
from operator import not_
from typing import Any

from xxhash import xxh3_64_digest

from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.leaves import Leaf, LeafSkip, Range, decode_ranges, encode_ranges
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Counters
from mr_cli.worker.map.bad_records import BadRecords
from mr_cli.worker.map.builder import FOLD_EVERY
from mr_cli.worker.map.call import call
from mr_cli.worker.map.mapper import is_small, leaf_of
from mr_cli.worker.map.pace import worth_keeping
from mr_cli.worker.map.readers import SplitReader

_DIGEST_BYTES = 8
_MOST_UNENCODED = 1024  # A range takes ten times the memory of its pickle.


class PartialSplit:
    def __init__(self, job: Job, reader: SplitReader) -> None:
        """Reads all the records of the split that the reader has loaded."""
        self.seconds = 0.0  # That its calls have taken.
        self.title, self._first_line = reader.title(), reader.first_line()
        self.bad = BadRecords(job, reader)
        self.records: list[Any] = []
        self._offsets: list[int | None] = []
        # Whole records, since two that differ only in a field that is not read are still two calls.
        self.subject, records = reader.records(self.bad.unreadable)
        for record in records:
            self.records.append(record)
            self._offsets.append(reader.offset())
        self.missing = len(self.records)
        # These are taken now, because `map` may change a record.
        self._digests = _digests(self.records) if len(self.records) > 1 else b""
        self._job = job
        self._mapped = bytearray(len(self.records))
        self._unencoded: list[Range] = []
        self._encoded: list[tuple[int, bytes]] = []  # Lists of ranges, each with its least start.
        self._handed_in = 0  # How many of those are stored already.
        self._seconds_handed_in = 0.0

    def unmapped(self, among: Sequence[int]) -> Iterator[int]:
        return compress(among, map(not_, map(self._mapped.__getitem__, among)))

    def adopt(self, ranges: Iterable[Range], stored: bool) -> None:
        """Take over ranges of this very split. If they are `stored`, they are not handed in."""
        self._encode()
        unsaved, self._encoded = self._encoded[self._handed_in :], self._encoded[: self._handed_in]
        for range in ranges:
            self._add(range)
        self._encode()
        self._handed_in = len(self._encoded) if stored else self._handed_in
        self._encoded += unsaved

    def adopt_by_content(self, ranges: Iterable[Range]) -> None:
        """Take over ranges of another version of the split, wherever their records are now."""
        by_first = {range.digests[:_DIGEST_BYTES]: range for range in ranges if range.digests}
        for start in self.unmapped(range(len(self.records))) if self._digests and by_first else ():
            if old := by_first.get(self._digests_of(start, 1)):
                crosses = start // FOLD_EVERY != (start + old.length - 1) // FOLD_EVERY
                if not crosses and old.digests == self._digests_of(start, old.length):
                    self._add(old._replace(start=start))

    def settle(self, call: "Call") -> None:
        """Take the outcome of a call, and raise if its error ends the run."""
        self.seconds += call.seconds
        if error := call.error:
            if (reason := self.bad.skip(error, self._offsets[call.at])) is None:
                raise self.bad.failure(error, self.where(call.at)) from error
            self._add(Range(call.at, 1, [], [], error=reason), skipped=True)
        else:
            self._add(call.range)

    def where(self, at: int) -> str:
        offset = self._offsets[at]
        return self.title if offset is None else f"{self.title}:{self._first_line + offset}"

    def leaf(self) -> Leaf | Range:
        """Requires that no record is missing."""
        self._encode()
        ranges, skips, number = self._in_order(), self.bad.in_order(), len(self.records)
        if number == 1:
            only = next(ranges)
            return only if not skips and is_small(only) else leaf_of(self._job, [only], skips)
        keep = any(skip.raised for skip in skips or ()) or worth_keeping(self.seconds, number)
        return leaf_of(
            self._job, ranges, skips, [some for _, some in self._encoded] if keep else ()
        )

    def partial_leaf(self) -> tuple[Leaf, float] | None:
        """With the ranges that are new since the last one, and the seconds that they took."""
        self._encode()
        new, self._handed_in = self._encoded[self._handed_in :], len(self._encoded)
        if not new:
            return None
        seconds, self._seconds_handed_in = self.seconds - self._seconds_handed_in, self.seconds
        return Leaf(Block([], []), 0, ranges=[encoded for _, encoded in new]), seconds

    def inherit_seconds(self, seconds: float) -> None:
        """What the adopted ranges once took, which tells what the leaf is worth."""
        self.seconds += seconds
        self._seconds_handed_in += seconds

    def _add(self, range: Range, skipped: bool = False) -> None:
        start, stop = range.start, range.start + range.length
        if stop > len(self._mapped) or any(self._mapped[start:stop]):
            return
        self._mapped[start:stop] = b"\1" * range.length
        self.records[start:stop] = [None] * range.length  # One may be a whole file.
        self.missing -= range.length
        if range.error is not None and not skipped:
            self.bad.skips.append(LeafSkip(self._offsets[start], range.error, True))
        self._unencoded.append(range._replace(digests=self._digests_of(start, range.length)))
        if len(self._unencoded) >= _MOST_UNENCODED:
            self._encode()

    def _encode(self) -> None:
        if ranges := self._unencoded:
            try:
                self._encoded.append((min(range.start for range in ranges), encode_ranges(ranges)))
            except (pickle.PicklingError, TypeError, AttributeError) as error:
                raise self._job.failure(error, "map", self.title) from None
            self._unencoded = []

    def _in_order(self) -> Iterator[Range]:
        """Each list is decoded only when its first range is due."""
        lists, due, position = iter(sorted(self._encoded)), dict[int, Range](), 0
        while position < len(self.records):
            while position not in due:
                due |= {range.start: range for range in decode_ranges(next(lists)[1])}
            yield (range := due.pop(position))
            position += range.length

    def _digests_of(self, start: int, length: int) -> bytes:
        return self._digests[start * _DIGEST_BYTES : (start + length) * _DIGEST_BYTES]


class Call:
    """The call of `map` on one record. It may run in any thread, and keeps its error."""

    range: Range

    def __init__(self, split: PartialSplit, at: int) -> None:
        self.split, self.at, self.record = split, at, split.records[at]
        self.counters: Counters = {}
        self.error: BaseException | None = None
        self.started = time.monotonic()
        self.seconds = 0.0

    def run(self, function: Callable[[Any, Any], Any]) -> None:
        arguments = [(self.split.subject, self.record)]
        self.range, self.error = call(function, arguments, self.at, self.counters, True)
        self.seconds = time.monotonic() - self.started


def _digests(records: list[Any]) -> bytes:
    """Nothing, if a converter in COLUMNS has given a value that cannot be pickled."""
    with suppress(pickle.PicklingError, TypeError, AttributeError):
        digests = bytearray()
        for record in records:
            plain = dict(record) if isinstance(record, dict) else record
            digests += xxh3_64_digest(stable_pickle(plain))
        return bytes(digests)
    return b""
