"""Mapping a split from its first record on, for as long as that is quick."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from itertools import repeat
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.outputs.json_text import dumps
from mr_cli.store.keys import InvalidKeyError, Key, check, plain
from mr_cli.store.leaves import Leaf, LeafSkip, Range, encode_ranges
from mr_cli.store.records import Counters
from mr_cli.worker.map.bad_records import BadRecords
from mr_cli.worker.map.builder import FOLD_EVERY, LeafBuilder
from mr_cli.worker.map.call import call
from mr_cli.worker.map.pace import Pace
from mr_cli.worker.map.readers import SplitReader

SMALL_LEAF = 64  # Pairs.
# The clock is read after each range. Ranges double in length up to this, which divides FOLD_EVERY.
_LONGEST_RANGE = 256


class Mapper:
    """Use it inside `job.calling(mapper.counters)`."""

    def __init__(self, job: Job, reader: SplitReader) -> None:
        self.counters: Counters = {}
        self.job, self.reader = job, reader
        self.bad = BadRecords(job, reader)
        self._careful = bool(job.settings.max_bad_records)

    def map(self, may_stop: bool) -> Leaf | Range | list[Range]:
        """The leaf of the loaded split or, if it proves slow, just its first ranges."""
        self.bad.skips = []
        with self._blaming():
            subject, records = self.reader.records_for_map(self.bad.unreadable)
            if type(records) is not tuple:
                return self._map_many(subject, iter(records), may_stop)
            return self._leaf_of_one(*self.call(zip([subject], records), 0))

    def call(
        self, arguments: Iterable[tuple[Any, Any]], start: int, keys: list[Key] | None = None
    ) -> tuple[Range, BaseException | None]:
        return call(self.job.map, arguments, start, self.counters, self._careful, keys)

    def leaf_of_one(self, only: Range, error: BaseException | None) -> Leaf | Range:
        """That of the loaded split, whose one record has been mapped in a streak."""
        self.bad.skips = []
        with self._blaming():
            return self._leaf_of_one(only, error)

    def _leaf_of_one(self, only: Range, error: BaseException | None) -> Leaf | Range:
        if not (error or self.bad.skips) and is_small(only):
            return only
        return leaf_of(self.job, [self._skipped(error, 0) if error else only], self.bad.in_order())

    @contextmanager
    def _blaming(self) -> Iterator[None]:
        try:
            yield
        except InvalidKeyError as error:
            raise self.job.failure(error, "map", self.reader.title()) from None
        except BaseException as error:
            if isinstance(error, MrunError) and not self.job.raised(error):
                raise
            raise self.bad.failure(error, self.reader.where()) from error

    def emitting(self, keys: set[Key]) -> Iterator[tuple[int | None, str]]:
        """The line and the JSON of each record of the loaded split that emits one of the keys."""
        subject, records = self.reader.records(lambda line, reason: None)
        for record in records:
            text = dumps(record, True).decode()  # Before `map` can change it.
            emitted, _ = call(self.job.map, [(subject, record)], 0, self.counters, careful=True)
            if not keys.isdisjoint(emitted.keys):
                yield self.reader.line(), text

    def _map_many(self, subject: Any, records: Iterator[Any], may_stop: bool) -> Leaf | list[Range]:
        builder, ranges, pace, done = LeafBuilder(self.job), list[Range](), Pace(), 0
        while True:
            size = min(done or 1, _LONGEST_RANGE - done % _LONGEST_RANGE)
            mapped, error = self.call(zip(repeat(subject, size), records), done)
            new = [mapped] if mapped.length else []
            new += [self._skipped(error, done + mapped.length)] if error else []
            if not new:
                raised = any(skip.raised for skip in self.bad.skips)
                return builder.leaf(self.bad.in_order(), [encode_ranges(ranges)] if raised else ())
            pace.note(sum([range.length for range in new]))
            if done and not (ranges or pace.quick or builder.folded):
                ranges = [builder.as_range()]
            for range in new:
                builder.add(range)
                done += range.length
            # Grouped keys are let go at once, so that the next ones reuse memory that is still in
            # the processor's cache. What `as_range` gives for them has its pairs in another order,
            # so it must be too long to serve another version of the split.
            spent = builder.folded or (pace.quick and builder.is_grouping() and done > FOLD_EVERY)
            if spent and not self._careful:  # Retrying skipped records needs all ranges.
                ranges.clear()
            else:
                ranges += new
            if pace.slow and may_stop and ranges:
                check([key for range in ranges for key in range.keys])
                return ranges

    def _skipped(self, error: BaseException, at: int) -> Range:
        if (reason := self.bad.skip(error, self.reader.offset())) is None:
            raise error
        return Range(at, 1, [], [], error=reason)


def is_small(only: Range) -> bool:
    """Whether the range of a split that is one record can serve as its leaf."""
    # Plain keys are sure to be valid and to pickle, so no later error needs to name the split.
    return len(only.keys) < SMALL_LEAF and not only.counters and plain(only.keys)


def leaf_of(
    job: Job, ranges: Iterable[Range], skips: list[LeafSkip] | None, kept: Sequence[bytes] = ()
) -> Leaf:
    """Requires all of a split's ranges, in order. `kept` is what the leaf is to hold of them."""
    builder = LeafBuilder(job)
    for range in ranges:
        builder.add(range)
    return builder.leaf(skips, kept)
