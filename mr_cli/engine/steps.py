"""The steps of the map, reduce and collate phases, with their units and outcomes.

These are plain data. The code that carries them out is imported by workers alone.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

from mr_cli.engine.shape import Shape, TreeChange
from mr_cli.engine.splits import FileSplits, ResultSplits
from mr_cli.store.records import Batch, Page, Partition
from mr_cli.store.segments import Pack, SegmentWriter

if TYPE_CHECKING:
    from mr_cli.job.loader import Job


class Work(NamedTuple):
    """A batch to be mapped, or a part of one."""

    id: bytes
    splits: FileSplits | ResultSplits
    stale: Sequence[int]  # The positions of the splits that may need mapping.
    bases: list[Batch]  # Older batches whose leaves may serve.
    whole: bool  # Go on to merge all the leaves.


class Mapped(NamedTuple):
    batch: Batch | None
    rest: list[int]  # Positions that time did not reach.
    files: list[str]  # The inputs that were mapped, if they are files,
    results: int  # or else their number.


class MapStep(NamedTuple):
    node_values: int
    depth: int  # That of the partitions, as far as it can be foreseen.
    seconds: float  # What a batch may take, beyond the time that its bytes call for.

    def start(self, job: Job, writer: SegmentWriter) -> Callable[[Work], Mapped]:
        from mr_cli.engine.batch_mapper import BatchMapper

        return lambda work: BatchMapper(self, job, writer, work).run()


class SortedRun(NamedTuple):
    pack: Pack
    lasts: list[str]  # The last token of each chunk.


class Changes(NamedTuple):
    """Rows that take results out, and rows that put results in."""

    deletions: list[SortedRun]
    insertions: list[SortedRun]
    page_ends: list[str]  # Inserted tokens after which a page must end.


class Reduced(NamedTuple):
    partition: Partition
    keys: int
    results: Changes
    groups: Changes
    returned: int  # How many keys had a result by `return`,
    lookalikes: int  # and how many of those look like `return key, value`.


class ReduceStep(NamedTuple):
    tree: TreeChange
    everything: bool  # Reduce every key, and start the results afresh.
    partition_weight: int
    key_weight: int
    page_rows: int

    def start(
        self, job: Job, writer: SegmentWriter
    ) -> Callable[[Partition], Reduced | list[Partition]]:
        """The outcome for a partition that is too heavy is its two halves."""
        from mr_cli.engine.partition_reducer import PartitionReducer

        return PartitionReducer(self, job, writer).run


class TokenRange(NamedTuple):
    after: str  # No token is empty.
    last: str | None


class Collation(NamedTuple):
    """A range of a table that ends where a page must."""

    table: int
    span: TokenRange
    old: list[Page]  # Those that overlap it.
    runs: list[SortedRun]


class CollateStep(NamedTuple):
    shape: Shape

    def start(self, job: Job, writer: SegmentWriter) -> Callable[[Collation], list[Page]]:
        from mr_cli.engine.collator import collate

        return lambda unit: collate(writer, self.shape, job.settings.output, unit)
