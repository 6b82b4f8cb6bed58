"""A *leaf* is what `map` gave for one split. A batch keeps its leaves in one pack, with an index.

A *partial* leaf has only the ranges of some records. It is what a slow split hands in, so that
other workers can do the rest and a kill loses little.

A *dropped* leaf is only in the index. Making it again is about as quick as loading it would be.

A *small* leaf is a few pairs from one record. There may be millions, so each stays the `Range` that
`map` filled, and those of a batch are stored and merged as one block. Until then, one of them may
hold the pairs of those that follow it.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import cached_property, partial, reduce
from itertools import accumulate, pairwise
from operator import attrgetter, iadd
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Counters, SplitName
from mr_cli.store.segments import Pack, Segments, SegmentWriter, Verbatim, decompressed
from mr_cli.store.values import Stored

SHORT_KEY_BYTES = 8  # How much of each leaf's key the catalog holds.
DROPPED = Verbatim(b"")
_KEYS, _VALUES = attrgetter("keys"), attrgetter("values")


class LeafSkip(NamedTuple):
    offset: int | None  # In lines from the start of the split, so the leaf can serve elsewhere.
    reason: str
    raised: bool  # By `map`, as opposed to a record that could not be read.


class Range(NamedTuple):
    """What `map` gave for some neighbouring records of a split, before any folding."""

    start: int
    length: int
    keys: list[Key]
    values: list[Stored]
    counters: Counters | None = None
    frozen: bool = False  # Whether any value is.
    uniform: bool = False  # Whether all values are the same.
    error: str | None = None  # If `map` raised, the range is of that one record.
    digests: bytes = b""  # Of the records, to find them in another version of the split.


class Leaf(NamedTuple):
    pairs: Block  # In the order emitted, so a key may come many times.
    records: int
    counters: Counters | None = None
    skips: list[LeafSkip] | None = None
    # If the split was slow, or `map` raised on it: pickled lists of its ranges, so that single
    # records can be mapped again.
    ranges: Sequence[bytes] = ()

    def encode(self) -> bytes:
        return pickle.dumps((self.pairs.packed(), self.pairs.frozen, self[1:]), 5)


StoredLeaf = Leaf | Range | bytes | Verbatim


class LeafInfo(NamedTuple):
    name: SplitName
    stamp: Any
    digest: bytes  # Of the split's bytes.
    key: bytes  # Of all that `map` can see of the split. Equal keys mean equal leaves.
    size: int  # Of the split's bytes.
    pairs: int
    seconds: float
    made_in: bytes = b""  # The map phase that made it, if it has ranges or `map` raised.
    raised: tuple[int | None, ...] = ()  # The offsets of the records that `map` raised for.
    slow: bool = False  # Whether its ranges can serve another version of the split.
    complete: bool = True

    def outcome(self) -> bytes:
        """Like `key`, but it changes when trying skipped records again has mended some."""
        return xxh3_128_digest(self.key + ascii(self.raised).encode()) if self.raised else self.key


# These take a tuple of all fields, which is three times as quick as calling the class.
new_range: Callable[[tuple[Any, ...]], Range] = partial(tuple.__new__, Range)
new_info: Callable[[tuple[Any, ...]], LeafInfo] = partial(tuple.__new__, LeafInfo)


class RowsElsewhere(ABC):
    """The last blob of a pack in which the rows of all leaves are merged, to serve as a node."""

    @abstractmethod
    def restored(self, blobs: Sequence[bytes]) -> list[Leaf]:
        """The leaves, given the other blobs as they are stored."""


class StoredLeaves:
    """Those of one batch. Only its index is read at once."""

    def __init__(self, segments: Segments, index: Pack, leaves: Pack) -> None:
        self.index = read_index(segments, index)
        self._segments, self._pack = segments, leaves

    @cached_property
    def leaves(self) -> list[StoredLeaf]:
        *blobs, last = self._segments.stored(self._pack)
        if isinstance(contents := pickle.loads(decompressed(last)), RowsElsewhere):
            return [*contents.restored(blobs)]
        places, packed = contents
        large = {at: Verbatim(blob) if blob else DROPPED for at, blob in zip(places, blobs)}
        block = Block.unpacked(packed, None)
        pairs = [info.pairs for at, info in enumerate(self.index) if at not in large]
        small = small_leaves(block.keys, block.entries, pairs)
        return [large[at] if at in large else next(small) for at in range(len(self.index))]


def leaf_key(digest: bytes, name: str | None, context: tuple[Any, ...] = ()) -> bytes:
    """`name` is None if `map` cannot see it. `context` is all else that decides the records."""
    if name is None and not context:
        return digest
    return xxh3_128_digest(digest + ascii((name, context)).encode())


def short_key(split_digest: bytes, context: tuple[Any, ...], name: str | None) -> bytes:
    """Of the leaf of a split that was cut from a file."""
    return leaf_key(leaf_key(split_digest, None, context), name)[:SHORT_KEY_BYTES]


def dropped_key(key: bytes) -> bytes:
    """A dropped leaf has a key of its own, so that it serves only a split that can be read again.

    This turns a short key into the short form of that key too.
    """
    return bytes([key[0] ^ 0xFF]) + key[1:]


def short_keys(joined: bytes) -> list[bytes]:
    return [joined[at : at + SHORT_KEY_BYTES] for at in range(0, len(joined), SHORT_KEY_BYTES)]


def decode_leaf(leaf: StoredLeaf) -> Leaf:
    if isinstance(leaf, Leaf):
        return leaf
    if isinstance(leaf, Range):
        return together([leaf])
    packed, frozen, rest = pickle.loads(
        leaf if isinstance(leaf, bytes) else decompressed(leaf.stored)
    )
    return Leaf(Block.unpacked(packed, frozen), *rest)


def encode_ranges(ranges: list[Range]) -> bytes:
    return pickle.dumps(list(map(tuple, ranges)), 5)


def decode_ranges(encoded: bytes) -> Iterator[Range]:
    return map(new_range, pickle.loads(encoded))


def small_leaves(
    keys: list[Key], values: list[Stored], pairs: Iterable[int], frozen: bool = False
) -> Iterator[Range]:
    """A leaf of one record for each number of `pairs`."""
    for start, stop in pairwise(accumulate(pairs, initial=0)):
        yield new_range(
            (0, 1, keys[start:stop], values[start:stop], None, frozen, False, None, b"")
        )


def together(small: Sequence[Any]) -> Leaf:
    """Small leaves, as if their records had been those of one split."""
    filled = list(filter(_KEYS, small))
    keys, values = (reduce(iadd, map(part, filled), list[Any]()) for part in (_KEYS, _VALUES))
    return Leaf(Block(keys, values), len(small))


def write_leaves(writer: SegmentWriter, leaves: Sequence[StoredLeaf]) -> Pack:
    """A blob for each large leaf, and a last one with their positions and all the small leaves."""
    large: dict[int, Any] = {
        at: leaf.encode() if type(leaf) is Leaf else leaf
        for at, leaf in enumerate(leaves)
        if type(leaf) is not Range
    }
    small = together([leaf for leaf in leaves if type(leaf) is Range] if large else leaves)
    return writer.add([*large.values(), pickle.dumps((list(large), small.pairs.packed()), 5)])


def write_index(writer: SegmentWriter, columns: Sequence[Sequence[Any]]) -> Pack:
    """`columns` has one for each field of `LeafInfo`."""
    return writer.add([stable_pickle(columns)])


def read_index(segments: Segments, index: Pack) -> list[LeafInfo]:
    return list(map(new_info, zip(*pickle.loads(segments.blob(index)))))
