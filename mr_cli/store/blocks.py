"""Blocks: keys with their values, in memory.

Only this module and `groups` know how a block is held. The rest of the engine merges, selects,
scatters, compares and encodes blocks through them. A table job has subclasses that hold a frame.
"""

import pickle
from array import array
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from contextlib import suppress
from functools import cached_property, reduce
from heapq import nlargest
from itertools import compress, pairwise, repeat
from operator import iadd, ne
from typing import Any

from mr_cli.store.key_index import KeyIndex
from mr_cli.store.keys import Key, all_of, hash_bits, hashes, plain
from mr_cli.store.pickles import SEPARATOR, joined_text, quickly, stable_pickle
from mr_cli.store.values import any_frozen

Keys = Set[Key] | None  # None stands for all keys.
Hashes = Callable[[list[Key]], list[int]]

MOST_DEPTH = 10  # A node is cut into at most `2 ** MOST_DEPTH` blocks.
# Estimates of the memory that Python's objects take beyond their pickles.
_KEY_BYTES = 120
VALUE_BYTES = 40
_VALUES_PER_KEY = 16  # In sizing a block, so many grouped values count as one key.
_LEAST_INDEXED = 256  # A block with fewer keys is quicker to decode than to search.
_SEARCHED_SHARE = 1 / 5  # So is one of which more than this share of the keys is wanted.
_COMPARED_AT_ONCE = 64  # The pairs in each step of the search for two blocks' common ends.
# Array codes for numbers, the narrowest first.
_ARRAYS: dict[type, str] = {int: "BHIq", float: "d"}


class Block:
    """Each key has an *entry*: one stored value or, if the block is `grouped`, a list of them.

    Unless it is grouped or folded, a key may come many times.
    """

    STORED_KEYS = 4096  # A node is cut into blocks of at most about so many.
    grouped = False
    # Facts that a block's maker may know, and that save a pass over it. None is "unknown".
    frozen: bool | None = None  # Whether any value is frozen.
    text: bool | None = None  # Whether every key is exactly a `str`.
    uniform = False  # All entries are the same.

    def __init__(self, keys: list[Key], entries: list[Any], frozen: bool | None = None) -> None:
        self.keys, self.entries, self.frozen = keys, entries, frozen

    @classmethod
    def of(cls, entries: Mapping[Key, Any], frozen: bool | None = None) -> "Block":
        return cls(list(entries), list(entries.values()), frozen)

    @staticmethod
    def decode(blob: bytes, frozen: bool | None = None) -> "Block":
        return Block.unpacked(pickle.loads(blob), frozen) if blob else Block([], [], frozen)

    @staticmethod
    def unpacked(packed: Any, frozen: bool | None) -> "Block":
        if isinstance(packed, Block):  # A frame is pickled as itself.
            return packed
        keys, entries, text, grouped = packed
        kind: Any = _IndexedBlock if type(keys) is tuple else Block
        block: Block = kind(keys, entries, frozen)
        block.text, block.grouped = text, grouped
        return block

    @staticmethod
    def joined(blocks: Iterable["Block"]) -> "Block":
        """The blocks' pairs, one block after another. Requires that all are grouped, or none."""
        blocks = [block for block in blocks if block]
        entries = _concatenated(block.entries for block in blocks)
        whole: Block
        if blocks and all(type(block) is _IndexedBlock for block in blocks):
            whole = _IndexedBlock(
                KeyIndex.joined(filter(None, [b._index() for b in blocks])), entries, None
            )
        else:
            whole = Block(_concatenated(block.keys for block in blocks), entries)
        known = {block.frozen for block in blocks}
        whole.frozen = True in known or (None if None in known else False)
        whole.text = all(block.text for block in blocks) or None
        whole.grouped = any(block.grouped for block in blocks)
        whole.uniform = all(b.uniform and b.entries[0] is entries[0] for b in blocks)
        return whole

    def packed(self) -> object:
        """An object whose pickle `unpacked` turns back into this block."""
        return quickly(self.keys, self.text), self.entries, self.text, self.grouped

    def encode(self) -> bytes:
        """The block as a blob. Many text keys get an index, so that updates can search them."""
        if not self:
            return b""
        if len(self) < _LEAST_INDEXED or not (index := self._index()):
            return pickle.dumps(self.packed(), 5)
        return pickle.dumps((tuple(index), _as_array(self.entries), True, self.grouped), 5)

    def count(self) -> int:
        """The number of its values."""
        return sum(map(len, self.entries)) if self.grouped else len(self)

    def weight(self, size: int) -> int:
        """About the bytes that it takes in memory, given its encoded size."""
        return 2 * size + _KEY_BYTES * len(self) + VALUE_BYTES * self.count()

    def schema(self) -> bytes:
        """The types of its columns, if it has any."""
        return b""

    def any_frozen(self) -> bool:
        """Whether any value is frozen. Requires that the block is not grouped."""
        return any_frozen(self.entries)

    def as_groups(self) -> "Block":
        """A grouped block with one value for each key. Requires that this block is folded."""
        groups = Block(self.keys, [[entry] for entry in self.entries], self.any_frozen())
        groups.grouped = True
        return groups

    def largest(self, count: int) -> dict[Key, int]:
        """In a grouped block: the keys with the most values, and how many they have."""
        lengths = list(map(len, self.entries))
        places = nlargest(count, range(len(lengths)), key=lengths.__getitem__)
        return {self.keys[at]: lengths[at] for at in places}

    def as_dict(self) -> dict[Key, Any]:
        return dict(zip(self.keys, self.entries))

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Block") -> "Block":
        return Block.joined([self, other]) if self and other else self or other

    def head(self, count: int) -> "Block":
        return self._like(self.keys[:count], self.entries[:count])

    def select(self, keys: Keys) -> "Block":
        return self if keys is None else self._where(list(map(keys.__contains__, self.keys)))

    def without(self, keys: Keys) -> "Block":
        if keys is None:
            return Block([], [])
        return self._where([key not in keys for key in self.keys])

    def within(self, depth: int, prefix: int) -> "Block":
        """The keys whose hash begins with the `depth` bits of `prefix`."""
        return self._where(
            [at == prefix for at in hash_bits(hashes(self.keys, self.text), 0, depth)]
        )

    def scatter(self, skip: int, depth: int, hashing: Hashes | None = None) -> list["Block"]:
        """Cut the block by `depth` bits of its keys' hashes, after the first `skip` bits."""
        if not depth:
            return [self]
        codes = hashing(self.keys) if hashing else hashes(self.keys, self.text)
        ranges = hash_bits(codes, skip, depth)
        keys = _dealt(self.keys, ranges, depth)
        if self.uniform:
            entries = [self.entries[:1] * len(some) for some in keys]
        else:
            entries = _dealt(self.entries, ranges, depth)
        return list(map(self._like, keys, entries))

    def compact(self) -> "Block":
        """The same block in less memory, with its keys joined if they are text."""
        if not (self.text and (text := joined_text(self.keys))):
            return self
        block = _CompactBlock(text, self.entries, self.frozen)
        block.grouped, block.uniform = self.grouped, self.uniform
        return block

    def indexed(self) -> "Block":
        """The same block in less memory, with its keys in a `KeyIndex` if they are text."""
        if not (self and (index := self._index())):
            return self
        block = _IndexedBlock(index, self.entries, self.frozen)
        block.grouped = self.grouped
        return block

    def differing(self, other: "Block") -> set[Key]:
        """The keys for which a job could tell the two blocks apart, as it can 1 from 1.0."""
        sides = self, other
        if not (self.grouped or other.grouped):
            sides = _without_common_ends(self, other)
            if (found := _differing_totals(*sides)) is not None:
                return found
        old, new = (side._by_key() for side in sides)
        both = old.keys() & new.keys()
        if both and not all(side._has_one_spelling() for side in sides):
            was, now = (
                {k: (type(k), repr((k, v))) for k, v in d.items() if k in both} for d in (old, new)
            )
            return {key for key in both if was[key] != now[key]} | (old.keys() ^ new.keys())
        return {key for key in both if old[key] != new[key]} | (old.keys() ^ new.keys())

    def _by_key(self) -> dict[Key, list[Any]]:
        if self.grouped:
            return self.as_dict()
        groups: dict[Key, list[Any]] = {}
        for key, entry in zip(self.keys, self.entries):
            groups.setdefault(key, []).append(entry)
        return groups

    def _has_one_spelling(self) -> bool:
        return plain(self.keys) and plain(self.entries, (tuple, list))

    def _index(self) -> KeyIndex | None:
        text = all_of(str, self.keys) if self.text is None else self.text
        return KeyIndex.of(self.keys) if text else None

    def _where(self, kept: list[bool]) -> "Block":
        return self._like(list(compress(self.keys, kept)), list(compress(self.entries, kept)))

    def _like(self, keys: list[Key], entries: list[Any]) -> "Block":
        """A block of some of these keys and entries, for which the known facts still hold."""
        part = Block(keys, entries, self.frozen)
        part.grouped, part.text, part.uniform = self.grouped, self.text or None, self.uniform
        return part


class _CompactBlock(Block):
    text = True

    def __init__(self, text: str, entries: list[Any], frozen: bool | None) -> None:
        self._text, self.entries, self.frozen = text, entries, frozen

    @cached_property
    def keys(self) -> list[Key]:  # type: ignore[override]
        return self._text.split(SEPARATOR)

    def __len__(self) -> int:
        return len(self.entries)


class _IndexedBlock(Block):
    """A stored block of text keys, which decodes only those that are asked for."""

    text = True

    def __init__(self, index: Iterable[Any], entries: Sequence[Any], frozen: bool | None) -> None:
        self._keys, self._entries, self.frozen = KeyIndex(*index), entries, frozen

    @cached_property
    def keys(self) -> list[Key]:  # type: ignore[override]
        return self._keys.keys()

    @cached_property
    def entries(self) -> list[Any]:  # type: ignore[override]
        return self._entries if isinstance(self._entries, list) else list(self._entries)

    def __len__(self) -> int:
        return len(self._keys.lengths)

    def __add__(self, other: Block) -> Block:
        return super().__add__(other.indexed())

    def select(self, keys: Keys) -> Block:
        if keys is None or len(keys) > _SEARCHED_SHARE * len(self):
            return super().select(keys)
        places = self._keys.candidates(keys)
        entries = list(map(self._entries.__getitem__, places))
        return self._like(self._keys.keys_at(places), entries).select(keys)

    def without(self, keys: Keys) -> Block:
        if keys is None or len(keys) > _SEARCHED_SHARE * len(self) or self.grouped:
            return super().without(keys)
        places, entries = self._keys.candidates(keys), self.entries
        places = list(compress(places, map(keys.__contains__, self._keys.keys_at(places))))
        gaps = pairwise([-1, *places, len(self)])
        kept = _concatenated(entries[after + 1 : before] for after, before in gaps)
        return _IndexedBlock(self._keys.without(places), kept, self.frozen)

    def _index(self) -> KeyIndex:
        return self._keys


def node_parts(blocks: list[Block], depth: int) -> list[Block]:
    """Cut the blocks of equal ranges of hashes into `2 ** depth`, or more if they are large."""
    keys, values = sum(map(len, blocks)), sum(block.count() for block in blocks)
    finer = (max(keys, values // _VALUES_PER_KEY) // blocks[0].STORED_KEYS).bit_length()
    skip = len(blocks).bit_length() - 1
    more = max(min(max(depth, finer), MOST_DEPTH) - skip, 0)
    return [part for block in blocks for part in block.scatter(skip, more)]


def _dealt(items: list[Any], ranges: Sequence[int], depth: int) -> list[list[Any]]:
    parts: list[list[Any]] = [[] for _ in range(1 << depth)]
    for at, item in zip(ranges, items):
        parts[at].append(item)
    return parts


def _as_array(entries: list[Any]) -> Sequence[Any]:
    """Numbers in an array are unpickled at no cost."""
    kind = type(entries[0])
    if kind in _ARRAYS and all_of(kind, entries):
        for code in _ARRAYS[kind]:
            with suppress(OverflowError):
                return array(code, entries)
    return entries


def _concatenated(lists: Iterable[list[Any]]) -> list[Any]:
    return reduce(iadd, lists, [])


def _differing_totals(old: Block, new: Block) -> set[Key] | None:
    """A quick `differing`. It gives None unless each old key has one plain value."""
    was: Sequence[Any] = old.entries
    now: Sequence[Any] = new.entries
    if all_of(float, was) and all_of(float, now):  # Their bits tell 0.0 from -0.0.
        was, now = (array("q", array("d", floats).tobytes()) for floats in (was, now))
    elif not (plain(was) and plain(now)):
        return None
    left = dict(zip(old.keys, was))
    if len(left) < len(old) or not all(side.text or plain(side.keys) for side in (old, new)):
        return None
    # A key that now comes twice is not found the second time, and so differs too.
    found = map(left.pop, new.keys, repeat(object()))
    return set(compress(new.keys, map(ne, found, now))).union(left)


def _without_common_ends(old: Block, new: Block) -> tuple[Block, Block]:
    """The blocks without the pairs that both begin or end with, which after an edit are most.

    Pickles are compared, since `==` would not tell 1 from 1.0.
    """

    def same(span: slice) -> bool:
        was, now = (stable_pickle((side.keys[span], side.entries[span])) for side in (old, new))
        return was == now

    step, room = _COMPARED_AT_ONCE, min(len(old), len(new))
    start = end = 0
    while start + step <= room and same(slice(start, start + step)):
        start += step
    while start + end + step <= room and same(slice(-end - step, -end or None)):
        end += step
    middle = slice(start, -end or None)
    return (
        old._like(old.keys[middle], old.entries[middle]),
        new._like(new.keys[middle], new.entries[middle]),
    )
