"""The blocks that one partition keeps between runs, as a task reads and replaces them."""

from collections.abc import Collection
from heapq import nlargest

from mr_cli.store.blocks import Block, Hashes, Keys
from mr_cli.store.keys import Key, label
from mr_cli.store.nodes import write_blocks
from mr_cli.store.records import Counters, Partition, add_counters
from mr_cli.store.segments import SegmentWriter

# A partition has a block for each branch of the tree, and these. Each gives, for a key:
TOTALS = b"totals"  # what `combine` made of all its values;
COUNTS = b"counts"  # in how many nodes it is, if `unreduce` may be used for it;
YIELDS = b"yields"  # the tokens of the results that `reduce` yielded;
COUNTERS = b"counters"  # what `reduce` counted;
LARGEST = b"largest"  # the number of its values, for the few keys with the most.
BY_KEY = {TOTALS, COUNTS, YIELDS, COUNTERS, LARGEST}
MOST_LARGEST = 5  # How many of its keys with the most values a partition remembers, for `status`.


class PartitionState:
    def __init__(self, writer: SegmentWriter, partition: Partition) -> None:
        self._writer = writer
        self._before = partition
        self._packs = dict(partition.blocks)
        self._saved: dict[bytes, Block] = {}  # The writer cannot read these back yet.

    def load(self, name: bytes) -> Block:
        if name in self._saved:
            return self._saved[name]
        pack = self._packs.get(name)
        return Block.decode(self._writer.segments.blob(pack) if pack else b"")

    def save(self, name: bytes, block: Block) -> None:
        self._saved[name] = block
        self._packs.pop(name, None)
        if block:
            self._packs[name], _ = write_blocks(self._writer, [block])

    def note_largest(self, sizes: dict[Key, int], dirty: Keys) -> None:
        """`sizes` has the number of values of the dirty keys, or at least of the largest."""
        if dirty == set():
            return
        old = self.load(LARGEST).as_dict() if dirty else {}
        sizes = {key: size for key, size in old.items() if key not in (dirty or ())} | sizes
        largest = {key: sizes[key] for key in nlargest(MOST_LARGEST, sizes, key=sizes.__getitem__)}
        if largest != old or dirty is None:
            self.save(LARGEST, Block.of(largest))

    def alias(self, name: bytes, old: bytes) -> None:
        if old in self._packs:
            self._packs[name] = self._packs[old]

    def partition(self, weight: int | None, dropped: Collection[bytes] = ()) -> Partition:
        counters: Counters = self._before.counters
        if COUNTERS in self._saved:
            counters = {}
            for counted in self._saved[COUNTERS].entries:
                add_counters(counters, counted)
        largest = self._before.largest
        if LARGEST in self._saved:
            largest = [(size, label(key)) for key, size in self._saved[LARGEST].as_dict().items()]
        blocks = {name: pack for name, pack in self._packs.items() if name not in dropped}
        return Partition(self._before.depth, self._before.prefix, weight, blocks, counters, largest)

    def halves(self, hashing: Hashes | None) -> list[Partition]:
        """Halve the partition on the next bit of the hash. No other partition's keys move."""
        depth, prefix = self._before.depth, self._before.prefix
        empty = (Partition(depth + 1, 2 * prefix + bit, None, {}, {}, []) for bit in (0, 1))
        halves = [PartitionState(self._writer, half) for half in empty]
        for name in self._packs:
            for half, block in zip(halves, self.load(name).scatter(depth, 1, hashing)):
                half.save(name, block)
        return [half.partition(None) for half in halves]
