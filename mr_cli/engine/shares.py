"""One partition's blocks, as a task reads and replaces them."""

import pickle
from collections.abc import Collection
from typing import Any

from mr_cli.keys import Key, label
from mr_cli.store.groups import Block, encode, scatter
from mr_cli.store.records import Counters, Partition, add_counters
from mr_cli.store.segments import SegmentWriter

# Besides a block for each branch of the tree, a partition has these, all by key:
TOTALS = b"totals"  # What `combine` made of all its values.
COUNTS = b"counts"  # For `unreduce`: in how many nodes it is. Absent unless that may be used.
YIELDS = b"yields"  # The tokens of the results that `reduce` yielded.
COUNTERS = b"counters"  # What `reduce` counted.
LARGEST = b"largest"  # The number of its values, for the few keys with the most.


class Shares:
    def __init__(self, writer: SegmentWriter, partition: Partition) -> None:
        self._writer = writer
        self._before = partition
        self._packs = dict(partition.blocks)
        self._saved: dict[bytes, dict[Key, Any]] = {}

    def block(self, name: bytes) -> Block:
        if name in self._saved:
            return list(self._saved[name]), list(self._saved[name].values())
        if name not in self._packs:
            return [], []
        block: Block = pickle.loads(self._writer.segments.blob(self._packs[name]))
        return block

    def load(self, name: bytes) -> dict[Key, Any]:
        return dict(zip(*self.block(name)))

    def save(self, name: bytes, entries: dict[Key, Any]) -> None:
        self._saved[name] = entries
        self._packs.pop(name, None)
        if entries:
            self._packs[name] = self._writer.add([encode(entries)])

    def alias(self, name: bytes, old: bytes) -> None:
        if old in self._packs:
            self._packs[name] = self._packs[old]

    def partition(self, weight: int | None, dropped: Collection[bytes] = ()) -> Partition:
        counters: Counters = self._before.counters
        if COUNTERS in self._saved:
            counters = {}
            for counted in self._saved[COUNTERS].values():
                add_counters(counters, counted)
        largest = self._before.largest
        if LARGEST in self._saved:
            largest = [(size, label(key)) for key, size in self._saved[LARGEST].items()]
        blocks = {name: pack for name, pack in self._packs.items() if name not in dropped}
        return Partition(self._before.depth, self._before.prefix, weight, blocks, counters, largest)

    def halves(self) -> list[Partition]:
        """Split on the next bit of the hash. No other partition's keys move."""
        depth, prefix = self._before[:2]
        empty = (Partition(depth + 1, 2 * prefix + bit, None, {}, {}, []) for bit in (0, 1))
        halves = [Shares(self._writer, half) for half in empty]
        for name in self._packs:
            for half, block in zip(halves, scatter(self.block(name), depth, 1)):
                half.save(name, dict(zip(*block)))
        return [half.partition(None) for half in halves]
