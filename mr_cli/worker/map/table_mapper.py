"""Calling `map_table` on one split, which gives its leaf."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property, lru_cache
from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError, UnreadableError
from mr_cli.formats.frames.reader import FrameReader
from mr_cli.formats.model import BadFileError
from mr_cli.job.loader import Job
from mr_cli.outputs.json_text import dumps
from mr_cli.store.blocks import Block
from mr_cli.store.columns import UNKNOWN_TIMES, table_of
from mr_cli.store.groups import Groups
from mr_cli.store.keys import InvalidKeyError, Key, token
from mr_cli.store.leaves import Leaf
from mr_cli.store.records import Counters, add_counters
from mr_cli.store.values import freeze
from mr_cli.worker.fold import fold
from mr_cli.worker.map.mapper import Mapper
from mr_cli.worker.map.part_readers import PartPageReader
from mr_cli.worker.map.readers import SplitReader
from mr_cli.worker.map.table_reader import PageReader
from mr_cli.worker.tables import cells, types
from mr_cli.worker.tables.expressions import (
    FAILURES,
    UnfitError,
    collected,
    combined,
    place_of,
    reason_of,
)
from mr_cli.worker.tables.frames import Frame, FrameGroups

# Folding a leaf pays only if it is long and its keys repeat, which its last rows show.
# The choice depends on the split alone, or else float sums would vary from run to run.
_SHORT_LEAF = 1 << 14
_SAMPLED, _DISTINCT_SHARE = 16, 0.9


class TableMapper(Mapper):
    """A split is mapped in one call. Only to find certain rows is it halved, again and again."""

    def map(self, may_stop: bool) -> Leaf:
        self.bad.skips, self._totals, self._failed = [], Counters(), 0
        split = SplitRows(self.job, self.reader, self.bad.unreadable)
        found = self._mapped(split, 0, len(split.table)) if len(split.table) else self._typed(split)
        groups = FrameGroups()
        for pairs in found:
            groups.add(pairs)
        # A frame without rows still tells the columns.
        block = self._folded(groups.block()) or next(iter(found), Block([], []))
        return Leaf(
            block, len(split.table) - self._failed, self._totals or None, self.bad.in_order()
        )

    def _typed(self, split: "SplitRows") -> list[Block]:
        """For a split without rows: a frame without rows, if `map_table` can give one."""
        found = []
        with suppress(*FAILURES):  # It may well count on having a row.
            found = [self._pairs_of(split, 0, 0)] if split.table.width else []
        self.counters.clear()
        return [pairs.without(None) for pairs in found]

    def emitting(self, keys: set[Key]) -> Iterator[tuple[int | None, str]]:
        split = SplitRows(self.job, self.reader, lambda line, reason: None)

        def among(start: int, stop: int) -> Iterator[int]:
            try:
                if start == stop or not (found := self._pairs_of(split, start, stop).select(keys)):
                    return
            except FAILURES:
                found = Block([], [])
            if stop - start > 1:
                yield from among(start, (start + stop) // 2)
                yield from among((start + stop) // 2, stop)
            elif found:
                yield start

        for at in among(0, len(split.table)):
            record, line = split.records[at]
            yield line, dumps(record, True).decode()

    def _mapped(self, split: "SplitRows", start: int, stop: int) -> list[Block]:
        """The pairs of some rows. One that `map_table` raises for is skipped, or ends the run."""
        try:
            pairs = self._pairs_of(split, start, stop)
        except (*FAILURES, SystemExit) as caught:
            error = caught
        else:
            add_counters(self._totals, self.counters)
            self.counters.clear()
            return [pairs]
        skippable = self.bad.is_the_records(error) and not isinstance(error, UnfitError)
        if not skippable or (stop - start == len(split.table) and self._fails_on_any(split, error)):
            raise self._failure(error, self.reader.title()) from error
        if stop - start > 1:
            middle, failed = (start + stop) // 2, self._failed
            halves = self._mapped(split, start, middle) + self._mapped(split, middle, stop)
            if self._failed == failed:  # No row fails alone.
                raise self._failure(error, self.reader.title()) from error
            return halves
        if (reason := self.bad.skip(error, self.reader.offset(split.records[start][1]))) is None:
            raise self._failure(error, split.where(start)) from error
        self._failed += 1
        self.bad.skips[-1] = self.bad.skips[-1]._replace(reason=reason.partition("\n")[0])
        return []

    def _fails_on_any(self, split: "SplitRows", error: BaseException) -> bool:
        """Whether no row is to blame, as for a misspelt column."""
        try:
            self._pairs_of(split, 0, 0)
        except FAILURES as other:
            if not self.bad.is_the_records(other):
                raise self._failure(other, self.reader.title()) from other
            return type(other) is type(error)
        return False

    def _pairs_of(self, split: "SplitRows", start: int, stop: int) -> Block:
        self.counters.clear()
        rows = split.table.slice(start, stop - start)
        return pairs_of(self.job, split.name, self.job.map(split.name, rows))

    def _failure(self, error: BaseException, where: str) -> BaseException:
        job = self.job
        if job.raised(error):
            return job.failure(error, "map_table", where)
        own = isinstance(error, UnfitError | InvalidKeyError)
        reason = str(error) if own else reason_of(error)
        if job.takes_own_rows:
            return MrunError(f"{where}: {reason}")
        return MrunError(f"map_table failed on {where}\n{place_of(job, 'map_table')}\n{reason}")

    def _folded(self, pairs: Block) -> Block:
        job = self.job
        if not (isinstance(pairs, Frame) and pairs) or not job.settings.combines:
            return pairs
        if job.combine is not None:
            groups = Groups()
            groups.add(Block(pairs.keys, list(map(freeze, pairs.entries)), True))
            return fold(job, groups)
        if len(pairs) < _SHORT_LEAF:
            return pairs
        sample = pairs.table.tail(len(pairs) // _SAMPLED).get_columns()[: pairs.width]
        keys = sample[0] if pairs.width == 1 else cells.codes(sample)
        if keys.n_unique() > _DISTINCT_SHARE * len(keys):
            return pairs
        return pairs if any(map(types.is_open, pairs.table.dtypes)) else combined(job, pairs)


class PathMapper(TableMapper):
    """`map_table` reads the file itself, which is then the one record of its split."""

    def map(self, may_stop: bool) -> Leaf:
        self.bad.skips = []
        try:
            pairs = self._pairs()
        except (*FAILURES, SystemExit) as error:
            self.counters.clear()
            if isinstance(error, UnfitError) or self.bad.skip(error, None) is None:
                raise self._failure(error, self.reader.title()) from error
            return Leaf(Block([], []), 0, None, self.bad.in_order())
        counted = dict(self.counters)
        self.counters.clear()
        return Leaf(self._folded(pairs), 1, counted or None)

    def emitting(self, keys: set[Key]) -> Iterator[tuple[int | None, str]]:
        with suppress(*FAILURES):
            if self._pairs().select(keys):
                yield None, dumps(self.reader.title(), True).decode()

    def _pairs(self) -> Block:
        name, (path,) = self.reader.records(self.bad.unreadable)
        return pairs_of(self.job, name, self.job.map(name, path))


def pairs_of(job: Job, name: str, returned: Any) -> Block:
    """The pairs in whatever `map_table` may return."""
    returned = collected(job, f"map_table on {name}", returned)
    if returned is None or not returned.width:
        return Block([], [])
    if not (keys := list(job.settings.key_columns or ())):
        keys, returned = [cells.NO_KEY], returned.with_columns(pl.lit(True).alias(cells.NO_KEY))
    if (names := returned.columns)[: len(keys)] != keys:
        if missing := [key for key in keys if key not in names]:
            found = "the rows have" if job.takes_own_rows else "it returned"
            raise UnfitError(f"KEY_COLUMNS has {missing[0]!r}, but {found} only {names}.")
        returned = returned[[*keys, *(name for name in names if name not in keys)]]
    try:
        table = types.cast(returned, types.stored(types.schema_of(returned), len(keys)))
    except ValueError as error:
        raise UnfitError(error) from None
    columns = (_settled(column, at < len(keys)) for at, column in enumerate(table))
    return Frame(table_of(list(columns)), len(keys))


def _settled(column: pl.Series, is_key: bool) -> pl.Series:
    dtype = column.dtype
    if is_key and dtype.is_float():
        if column.is_nan().any():
            token(float("nan"))  # It raises, with the reason.
        return column.replace(-0.0, 0.0)  # Or chance would decide how the one key is spelt.
    if (
        isinstance(dtype, pl.Datetime)
        and not dtype.time_zone
        and 0 < column.null_count() == len(column)
    ):
        # No cell has shown whether the times have a zone, so other pieces decide.
        return column.cast(UNKNOWN_TIMES)
    return column


class SplitRows:
    """The rows of the split that the reader has loaded."""

    def __init__(self, job: Job, reader: SplitReader, bad: Any) -> None:
        self._job, self._reader = job, reader
        frames, loaded, table = _frame_reader(job), reader.raw(), None
        with self._reading():
            if isinstance(reader, PartPageReader):
                self.name, table = reader.names[0][0], reader.table()
            elif loaded:
                self.name, data, split, most = loaded
                table = frames.clean(self.name, data, split)
                table = table.head(most) if table is not None and most else table
            if table is None:
                self.name, records = reader.records(bad)
                table = frames.of_records(list(records))
        self.table: pl.DataFrame = table

    @cached_property
    def records(self) -> list[tuple[Any, int | None]]:
        """Each row as the ordinary reader gives it, with its line."""
        _, records = self._reader.records(lambda line, reason: None)
        return [(record, self._reader.line()) for record in records]

    def where(self, at: int) -> str:
        if isinstance(self._reader, PageReader | PartPageReader):
            return self._reader.title_of_row(at)
        return self._reader.where(self.records[at][1])

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except BadFileError as error:
            raise UnreadableError(f"{self._reader.title()}: {error.reason}") from None
        except Exception as error:
            if not self._job.raised(error):
                raise
            raise self._job.failure(error, "reading", self._reader.where()) from error


@lru_cache(1)
def _frame_reader(job: Job) -> FrameReader:
    return FrameReader(job.reading)
