"""The steps that workers carry out. Each is followed by its unit and its outcome."""

import pickle
from collections.abc import Sequence
from typing import NamedTuple

from mr_cli.base.stamps import Stamp
from mr_cli.formats import Split
from mr_cli.protocol.shape import Shape, TreeChange
from mr_cli.store.keys import Key
from mr_cli.store.records import Batch, KeyColumns, Page, Partition, ResultColumns, SplitName
from mr_cli.store.results import Snapshot
from mr_cli.store.segments import Pack, Segments

WHOLE = -1  # The number of a split that is a whole file.


class Planning(NamedTuple):
    """All that decides a job's batches, besides its inputs."""

    place: str
    shape: Shape
    tables: bool
    sees_name: bool
    most_records: int | None


class SurveyStep(NamedTuple):
    """Gives a section's batches or, if one of its files needs a closer look, their stamps."""

    planning: Planning


class Section(NamedTuple):
    number: int
    names: str  # Joined by NUL, which is far quicker to send than a list.
    tails: dict[str, Stamp]  # That of a file's `Listed`, by the file's name or else by its prefix.
    has_suspects: bool  # Whether a file may need cutting though its name and size do not say so.


class CutStep(NamedTuple):
    """Gives a `Cut` for each input in a file, by name, or none if the file is to be read whole."""

    place: str
    split_bytes: int
    most_splits: int | None
    spool: bool  # Whether to keep unpacked splits in the store until the map phase.
    mapped: bytes = b""  # The short keys of leaves that need no spool, since they are kept.


class CutUnit(NamedTuple):
    name: str
    stamp: Stamp
    known: list[Split]  # What an earlier version of the input was cut into.
    # By digest: compressed inputs of its size, all of whose leaves would serve it.
    twins: dict[bytes, list[Split]]


class StoredSplit(NamedTuple):
    split: Split
    spool: Pack | None  # Its bytes, if they are not a plain range of the input.


class Cut(NamedTuple):
    splits: list[StoredSplit]
    digest: bytes | None  # Of a compressed input as it is on disk.


class MapStep(NamedTuple):
    generation: str
    run: bytes  # Unique to this map phase.
    kept: bytes  # Pickled: the keys, index and leaves of each of the generation's batches.
    retry_skipped: bool
    node_values: int
    cheap_ratio: float
    seconds: float  # What a batch may take, beyond the time that its bytes call for.
    depth: int = 0  # That of the partitions, as far as it can be foreseen.
    # A task hands in after so many slow calls, but not before these seconds. With 0, never.
    calls: int = 0
    least_seconds: float = 0
    width: int = 0  # How many calls the task keeps in flight, for a job with CONCURRENCY.
    has_others: bool = False  # Whether there are other workers that could take some of its work.


class FileSplits(NamedTuple):
    place: str
    listing: bytes  # The names and stamps, pickled once because they may be sent several times.
    cut: dict[SplitName, StoredSplit]  # Those that are not whole files.
    most_records: int | None

    def listed(self) -> tuple[list[SplitName], list[Stamp]]:
        names, stamps = pickle.loads(self.listing)
        return names, stamps


class ResultSplits(NamedTuple):
    """Each result of a page is a split, so only changed results are mapped again."""

    job: str
    segments: Segments
    page: Page
    named: bool  # Whether `map` gets `(job name, key)`.
    key_columns: KeyColumns = None  # The earlier job's, if a table job reads it.


class PartSplits(NamedTuple):
    """The parts that some pages hold of one table of an earlier job with `reduce_table`."""

    job: str
    segments: Segments
    pages: list[Page]
    named: bool  # Whether `map` gets `(job name, key)`.
    table: str
    schema: bytes  # Of the whole table.

    @property
    def name(self) -> str:
        return f"{self.job}/{self.table}" if self.table else self.job


BatchSplits = FileSplits | ResultSplits | PartSplits


class Records(NamedTuple):
    """Those of a slow split that are still to be mapped."""

    position: int
    indexes: Sequence[int]
    size: int  # With `digest`: the split's bytes as they were first read.
    digest: bytes


class MapUnit(NamedTuple):
    """A batch to be mapped, or some of its splits, or some records of one."""

    listing: bytes
    splits: BatchSplits
    positions: Sequence[int]  # Of the splits to be looked at.
    bases: list[Batch]  # Older batches whose leaves or nodes may serve.
    whole: bool  # Whether to go on and merge all the batch's leaves.
    share: bool = False  # Other workers are idle, so hand back the stale splits if there are many.
    records: Records | None = None


class Progress(NamedTuple):
    """Of a split that is mapped record by record."""

    position: int
    done: int  # Records, since the last outcome.
    total: int


class Mapped(NamedTuple):
    batch: Batch | None
    rest: list[int]  # The positions of the stale splits that were not begun.
    records: list[Records]
    progress: list[Progress]
    files: list[str]  # The inputs that were mapped, if they are files or parts.
    results: int  # Their number, if they are results of an earlier job.

    def without_news(self) -> "Mapped":
        """For a unit that is told of again at the end of its task."""
        merged = self.batch if self.batch and self.batch.content else None
        return Mapped(merged, self.rest, self.records, [], [], 0)


class CheckStep(NamedTuple):
    """Raises if the job breaks a rule. Gives whether its sample could have shown that."""


class CheckUnit(NamedTuple):
    batches: list[tuple[Batch, BatchSplits]]  # Each has some pairs.


class ReduceStep(NamedTuple):
    """Turns a `Partition` into `Reduced` or, if it is too heavy, into its two halves."""

    tree: TreeChange
    everything: bool  # Whether to reduce every key, and start the results afresh.
    partition_weight: int
    key_weight: int
    page_rows: int


class Spill(NamedTuple):
    """Rows in key order, stored in chunks so that merging many spills takes little memory."""

    pack: Pack
    lasts: list[str]  # The last token of each chunk.


class RowChanges(NamedTuple):
    deletions: list[Spill]
    insertions: list[Spill]
    page_ends: list[str]  # Inserted tokens after which a page must end.
    inserted: int  # How many rows.


class Reduced(NamedTuple):
    partition: Partition
    keys: int
    results: RowChanges
    groups: RowChanges
    returned: int  # How many keys had a result by `return`.
    lookalikes: int  # How many of those look like `return key, value`.
    columns: ResultColumns | None = None  # Only one partition tells them.


class SortStep(NamedTuple):
    """Merges changes into a range of pages."""

    shape: Shape


class SortUnit(NamedTuple):
    """The tokens above `after` and up to `last`, both of which end a page."""

    of_groups: bool  # Whether these are the pages of the group files, and not of the results.
    after: str  # No token is empty.
    last: str | None
    old: list[Page]
    spills: list[Spill]
    page_ends: list[str]  # Those of the spills that lie in the range, in order.


class Sorted(NamedTuple):
    pages: list[Page]
    changed: int  # How many rows were added, altered or removed.


class DraftStep(NamedTuple):
    """Writes the files that a `PageDrafts` lists."""


class Sourced(NamedTuple):
    """A value or a record behind a key, as JSON."""

    split: SplitName
    line: int | None
    text: str  # Empty for a dropped leaf, which may or may not have values of the key.


class ValuesStep(NamedTuple):
    """Finds the values of some keys in a `Batch`, as a list of `Sourced`."""

    results: Snapshot
    keys: list[Key]  # All that a word on the command line may mean.


class RecordsStep(NamedTuple):
    """Maps `FileSplits` again to find the records that emit the keys, as a list of `Sourced`."""

    values: ValuesStep
    raw: bool = True  # Otherwise it gives the values that those records emit.


Step = (
    SurveyStep
    | CutStep
    | MapStep
    | CheckStep
    | ReduceStep
    | SortStep
    | DraftStep
    | ValuesStep
    | RecordsStep
)


def on_map_side(step: Step) -> bool:
    """Whether what the job reads during this step can change its leaves."""
    return isinstance(step, CutStep | MapStep)
