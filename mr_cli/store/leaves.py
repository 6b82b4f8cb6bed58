"""A *leaf* is what one split emitted. A batch keeps its leaves in one pack, behind an index."""

import pickle
from typing import Any, NamedTuple

from mr_cli.pickles import quickly
from mr_cli.store.blocks import Block
from mr_cli.store.records import Batch, Counters, Skip, SplitName
from mr_cli.store.segments import Pack, Segments, SegmentWriter


class Leaf(NamedTuple):
    pairs: Block  # In the order emitted, so a key may come many times.
    records: int
    counters: Counters | None
    skips: list[Skip] | None

    def encode(self) -> bytes:
        pairs = self.pairs
        return pickle.dumps((quickly(pairs.keys), pairs.entries, pairs.frozen, self[1:]), 5)


class LeafInfo(NamedTuple):
    name: SplitName
    stamp: Any
    digest: bytes
    pairs: int
    seconds: float


def decode_leaf(blob: bytes) -> Leaf:
    keys, entries, frozen, rest = pickle.loads(blob)
    return Leaf(Block(keys, entries, frozen), *rest)


def write_leaves(writer: SegmentWriter, index: list[LeafInfo], leaves: list[bytes]) -> Pack:
    return writer.add([pickle.dumps(list(zip(*index)), 5), *leaves])


def read_index(segments: Segments, batch: Batch) -> list[LeafInfo]:
    return list(map(LeafInfo, *pickle.loads(segments.blob(batch.leaves))))


def read_leaves(segments: Segments, batch: Batch) -> list[bytes]:
    return segments.read(batch.leaves, 1)
