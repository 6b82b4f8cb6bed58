"""A *leaf* is what one split emitted. A batch keeps its leaves in one pack, with an index.

A leaf is *short* if it is just a few pairs from one record. There may be millions of those, so
each is only its keys and values, and those of a batch are stored and merged together.
"""

import pickle
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Counters, SplitName
from mr_cli.store.segments import Pack, Segments, SegmentWriter, Verbatim, decompressed
from mr_cli.store.values import Stored

SHORT_KEY_BYTES = 8  # How much of each leaf's key the catalog holds.


class LeafSkip(NamedTuple):
    offset: int | None  # In lines from the start of the split, so the leaf can serve elsewhere.
    reason: str
    raised: bool  # By `map`, as opposed to a record that could not be read.


class Stretch(NamedTuple):
    """What `map` gave for some neighbouring records, before any folding."""

    start: int
    length: int
    keys: list[Key]
    values: list[Stored]
    counters: Counters | None
    error: str | None  # If `map` raised, the stretch is of that one record.
    digests: bytes = b""  # Of the records, so that it can be found in another version of the split.


class Leaf(NamedTuple):
    pairs: Block  # In the order emitted, so a key may come many times.
    records: int
    counters: Counters | None
    skips: list[LeafSkip] | None
    # A split that is slow, or on which `map` raised, keeps its stretches, pickled.
    trace: bytes | None = None

    def encode(self) -> bytes:
        return pickle.dumps((self.pairs.packed(), self.pairs.frozen, self[1:]), 5)


ShortLeaf = tuple[list[Key], list[Stored]]
EncodedLeaf = bytes | Verbatim | ShortLeaf


class Detail(NamedTuple):
    """What is known of a leaf that has a trace, or on which `map` raised."""

    run: bytes  # The map phase that made it.
    size: int  # Of the split's bytes.
    raised: tuple[int | None, ...]  # The offsets of the records that `map` raised for.
    slow: bool  # Whether its trace can serve another version of the split.
    complete: bool  # If not, the leaf has nothing but the trace of some records.


class LeafInfo(NamedTuple):
    name: SplitName
    stamp: Any
    digest: bytes  # Of the split's bytes.
    key: bytes  # Of all that `map` can see of the split. Equal keys mean equal leaves.
    pairs: int
    seconds: float
    short: bool
    detail: Detail | None

    def outcome(self) -> bytes:
        """Like `key`, but it changes when trying skipped records again has mended some."""
        if self.detail and self.detail.raised:
            return xxh3_128_digest(self.key + ascii(self.detail.raised).encode())
        return self.key


# From a tuple of all fields. This is three times as fast as calling the class.
leaf_info: Callable[[tuple[Any, ...]], LeafInfo] = partial(tuple.__new__, LeafInfo)


class StoredLeaves:
    """Those of one batch. Only its index is read at once."""

    def __init__(self, segments: Segments, index: Pack, leaves: Pack) -> None:
        self.index = read_index(segments, index)
        self._segments, self._pack = segments, leaves

    @cached_property
    def encoded(self) -> list[EncodedLeaf]:
        *blobs, last = self._segments.stored(self._pack)
        long, short = map(Verbatim, blobs), Block.decode(decompressed(last))
        leaves: list[EncodedLeaf] = []
        stop = 0
        for info in self.index:
            if info.short:
                start, stop = stop, stop + info.pairs
                leaves.append((short.keys[start:stop], short.entries[start:stop]))
            else:
                leaves.append(next(long))
        return leaves


def leaf_key(digest: bytes, name: str | None, context: tuple[Any, ...] = ()) -> bytes:
    """`name` is None if `map` cannot see it. `context` is all else that decides the records."""
    if name is None and not context:
        return digest
    return xxh3_128_digest(digest + ascii((name, context)).encode())


def short_key(split_digest: bytes, context: tuple[Any, ...], name: str | None) -> bytes:
    """Of the leaf of a split that was cut from a file."""
    return leaf_key(leaf_key(split_digest, None, context), name)[:SHORT_KEY_BYTES]


def short_keys(joined: bytes) -> list[bytes]:
    return [joined[at : at + SHORT_KEY_BYTES] for at in range(0, len(joined), SHORT_KEY_BYTES)]


def decode_leaf(leaf: EncodedLeaf) -> Leaf:
    if isinstance(leaf, Verbatim):
        leaf = decompressed(leaf.stored)
    if not isinstance(leaf, bytes):
        return together([leaf])
    packed, frozen, rest = pickle.loads(leaf)
    return Leaf(Block.unpacked(packed, frozen), *rest)


def together(short: Sequence[Any]) -> Leaf:
    """Short leaves, as if their records had been those of one split."""
    keys, values = (list(chain.from_iterable(map(itemgetter(at), short))) for at in (0, 1))
    return Leaf(Block(keys, values), len(short), None, None)


def write_leaves(writer: SegmentWriter, leaves: Sequence[EncodedLeaf]) -> Pack:
    """A blob for each long leaf, and a last one for all the short ones."""
    long: list[Any] = [leaf for leaf in leaves if type(leaf) is not tuple]
    short = together([leaf for leaf in leaves if type(leaf) is tuple] if long else leaves)
    return writer.add([*long, pickle.dumps(short.pairs.packed(), 5)])


def write_index(writer: SegmentWriter, index: list[LeafInfo]) -> Pack:
    return writer.add([stable_pickle(list(zip(*index)))])


def read_index(segments: Segments, index: Pack) -> list[LeafInfo]:
    return list(map(leaf_info, zip(*pickle.loads(segments.blob(index)))))
