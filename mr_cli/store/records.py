"""The records of the catalog. Changing one, or a blob's layout, needs a new `FORMAT_VERSION`."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from mr_cli.base.stamps import Stamp
from mr_cli.store.segments import Pack

FORMAT_VERSION = 3

# An input's name and the number of its split, or an earlier job's name and a result's token.
SplitName = tuple[str, Any]
# The names of the key's columns. With several tables: those of each table, by its name.
KeyColumns = tuple[str, ...] | dict[str, tuple[str, ...]] | None
# What a table job's frames say of each table's columns, for when its results do not show them.
ResultColumns = dict[str, Any]
Counters = dict[str, int]
Move = Callable[[Pack], Pack]


class Skip(NamedTuple):
    split: SplitName
    title: str  # Of its input, as messages show it.
    key: bytes  # Of its leaf.
    offset: int | None  # In lines from the start of the split.
    reason: str
    raised: bool  # By `map`, as opposed to a record that could not be read.


class Node(NamedTuple):
    """Neighbouring leaves merged by key, as one block for each of `2 ** depth` hash ranges."""

    id: bytes
    first: SplitName
    depth: int
    keys: int
    weight: int  # About the bytes that it takes in memory.
    pack: Pack
    frozen: bool = True  # False if it is known to hold no frozen value.
    schema: bytes = b""  # The types of a table job's columns.


class Merged(NamedTuple):
    """What all the leaves of a batch come to."""

    nodes: tuple[Node, ...]
    records: int
    counters: Counters
    skips: list[Skip]
    slowest: list[tuple[float, SplitName]]


class Batch(NamedTuple):
    """The leaves of neighbouring splits. One that holds only some of them is a *part*."""

    id: bytes
    generation: str
    listing: bytes  # The digest of the splits' names and stamps.
    first: SplitName
    last: SplitName
    infos: Pack  # The index: a `LeafInfo` for each leaf.
    leaves: Pack
    keys: bytes  # The beginning of each leaf's key.
    seconds: float  # That mapping its leaves took.
    content: bytes | None = None  # The digest of the leaves' keys. A part has none.
    merged: Merged = Merged((), 0, {}, [], [])

    def packs(self) -> list[Pack]:
        return [self.infos, self.leaves, *(node.pack for node in self.merged.nodes)]

    def size(self) -> int:
        return sum(pack.size for pack in set(self.packs()))

    def moved(self, move: Move) -> "Batch":
        nodes = tuple(node._replace(pack=move(node.pack)) for node in self.merged.nodes)
        merged = self.merged._replace(nodes=nodes)
        return self._replace(infos=move(self.infos), leaves=move(self.leaves), merged=merged)


class Partition(NamedTuple):
    """The keys whose hash begins with the `depth` bits of `prefix`."""

    depth: int
    prefix: int
    weight: int | None  # The memory that its keys take in all nodes. None if not yet summed.
    # Its keys of each branch by id, and the blocks that `reduce.state` names.
    blocks: dict[bytes, Pack]
    counters: Counters
    largest: list[tuple[int, str]]  # The number of values and the label of a few keys.


class Page(NamedTuple):
    """Neighbouring results in key order."""

    first: str
    last: str
    rows: int
    size: int
    digest: bytes  # The digest of its lines.
    typed_digest: bytes  # The digest of its lines, keys and stored values.
    summary: Any  # What the job's output must know of every page before it reads any.
    pack: Pack


class Version(NamedTuple):
    """Earlier results, as their difference from the version after them."""

    digest: str
    went: list[Page]
    came: set[bytes]  # The digests of the pages that replaced those that went.


class Seen(NamedTuple):
    """One thing that a job depends on, as it was."""

    stamp: object
    digest: bytes


# By kind and name, such as ("file", "rates.csv").
Dependencies = dict[tuple[str, str], Seen]


class Fingerprint(NamedTuple):
    loaded: Dependencies  # Known once the job is loaded.
    observed: Dependencies  # Met while its functions ran.


class InputFolders(NamedTuple):
    """The folders with inputs that an unmounted disk could take away."""

    named: tuple[str, ...] = ()  # By INPUT.
    mounts: tuple[tuple[str, str], ...] = ()  # A folder's name, and the mount point that it is on.


class KnownSplits(NamedTuple):
    """What an input with this stamp was cut into."""

    stamp: Stamp
    splits: list[Any]  # Each is a `formats.Split`.
    digest: bytes | None = None  # Of a compressed input as it is on disk.


class State(NamedTuple):
    """The last commit."""

    batches: list[bytes]
    splits: dict[str, KnownSplits]  # For each input that is not mapped whole.
    folders: InputFolders
    reduce_side: Fingerprint | None  # None until every key has been reduced.
    partitions: list[Partition]
    results: list[Page]
    groups: list[Page]
    # The results as last reported, which lag if a run ends between commit and report.
    reported: list[Page] | None
    output: str
    key_columns: KeyColumns
    modules: dict[str, str]  # The job files that unpickling a result may need, by module name.
    generation: str = ""  # The generation that its batches were mapped under.
    history: tuple[Version, ...] = ()  # The results before `reported`, the latest first.
    followed: bool = False  # Whether a run has ever been given `--since`.
    checked: bool = False  # Whether a sample has shown that the job keeps the rules.
    parts: bool = False  # Whether the results are those of `reduce_table`.
    columns: ResultColumns = {}  # noqa: RUF012

    @classmethod
    def empty(cls) -> "State":
        return cls([], {}, InputFolders(), None, [], [], [], None, "", None, {})

    def packs(self) -> Iterator[Pack]:
        for partition in self.partitions:
            yield from partition.blocks.values()
        yield from (page.pack for page in (*self.results, *self.groups, *(self.reported or ())))
        yield from (page.pack for version in self.history for page in version.went)

    def moved(self, move: Move) -> "State":
        def pages(old: list[Page]) -> list[Page]:
            return [page._replace(pack=move(page.pack)) for page in old]

        partitions = [
            old._replace(blocks={name: move(pack) for name, pack in old.blocks.items()})
            for old in self.partitions
        ]
        return self._replace(
            partitions=partitions,
            results=pages(self.results),
            groups=pages(self.groups),
            reported=self.reported and pages(self.reported),
            history=tuple(old._replace(went=pages(old.went)) for old in self.history),
        )


def add_counters(total: Counters, more: Counters) -> None:
    for name, amount in more.items():
        total[name] = total.get(name, 0) + amount


def total_counters(batches: list[Batch], partitions: list[Partition]) -> Counters:
    total: Counters = {}
    for counters in [b.merged.counters for b in batches] + [p.counters for p in partitions]:
        add_counters(total, counters)
    return dict(sorted(total.items()))
