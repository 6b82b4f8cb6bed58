"""A *leaf* is what one split emitted. A batch keeps its leaves in one pack, behind an index."""

import pickle
from typing import Any, NamedTuple

from mr_cli.pickles import MANY_KEYS, quickly
from mr_cli.store.records import Batch, Counters, Skip, SplitName
from mr_cli.store.segments import Pack, Segments, SegmentWriter

# Keys, stored values, whether any of those is frozen, the number of records that were mapped,
# and counters and skips if there are any.
Leaf = tuple[list[Any], list[Any], bool, int, tuple[Counters, list[Skip]] | None]


class Entry(NamedTuple):
    name: SplitName
    stamp: Any
    digest: bytes
    pairs: int
    seconds: float


def encode_leaf(leaf: Leaf) -> bytes:
    return pickle.dumps(leaf if len(leaf[0]) < MANY_KEYS else (quickly(leaf[0]), *leaf[1:]), 5)


def write_leaves(writer: SegmentWriter, index: list[Entry], leaves: list[bytes]) -> Pack:
    return writer.add([pickle.dumps(list(zip(*index)), 5), *leaves])


def read_index(segments: Segments, batch: Batch) -> list[Entry]:
    return list(map(Entry, *pickle.loads(segments.blob(batch.leaves))))


def read_leaves(segments: Segments, batch: Batch) -> list[bytes]:
    return segments.read(batch.leaves, 1)
