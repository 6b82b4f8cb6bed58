"""Blocks: keys with their values, in memory.

This is the only module that knows how a block is held. The rest of the engine merges, selects,
scatters, compares and encodes blocks through it. A table job has subclasses that hold a frame.
"""

import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable, Mapping, Set
from heapq import nlargest
from itertools import compress, repeat
from operator import is_, itemgetter
from typing import Any

from mr_cli.keys import HASH_BITS, Key, hashes, plain
from mr_cli.pickles import quickly
from mr_cli.values import Stored, any_frozen

Keys = Set[Key] | None  # None stands for all keys.
Hashes = Callable[[list[Key]], list[int]]

_MISSING = object()
# Estimates of what Python's objects take beyond their pickles.
_KEY_BYTES = 120
_VALUE_BYTES = 40
_MANY = 16
_COUNTED = (int, str, bool, type(None))  # Equal values of one of these types are the same to a job.


class Block:
    """Each key has an *entry*: one stored value or, in a block of groups, a list of them."""

    __slots__ = ("entries", "frozen", "keys", "text")
    STORED_KEYS = 4096  # A node is cut into blocks of at most about so many.

    def __init__(self, keys: list[Key], entries: list[Any], frozen: bool | None = None) -> None:
        self.keys, self.entries = keys, entries
        self.frozen = frozen  # Whether any value is frozen, if that is known.
        self.text: bool | None = None  # Whether every key is exactly a `str`, if that is known.

    @classmethod
    def of(cls, entries: Mapping[Key, Any], frozen: bool | None = None) -> "Block":
        return cls(list(entries), list(entries.values()), frozen)

    @classmethod
    def decode(cls, blob: bytes, frozen: bool | None = None) -> "Block":
        return cls.unpacked(pickle.loads(blob) if blob else ([], []), frozen)

    @staticmethod
    def unpacked(packed: Any, frozen: bool | None) -> "Block":
        """A block of a subclass is pickled as itself."""
        return packed if isinstance(packed, Block) else Block(packed[0], packed[1], frozen)

    @classmethod
    def joined(cls, blocks: Iterable["Block"]) -> "Block":
        """One after another."""
        whole = cls([], [])
        for block in blocks:
            whole.keys += block.keys
            whole.entries += block.entries
        return whole

    def packed(self) -> object:
        """What to pickle."""
        return quickly(self.keys, self.text), self.entries

    def encode(self) -> bytes:
        return pickle.dumps(self.packed(), 5) if self else b""

    def weight(self, size: int, values: int) -> int:
        """About the bytes that it takes in memory, given its encoded size."""
        return 2 * size + _KEY_BYTES * len(self) + _VALUE_BYTES * values

    def schema(self) -> bytes:
        """The types of its columns, if it has any."""
        return b""

    def any_frozen(self) -> bool:
        """In a block of single values."""
        return any_frozen(self.entries)

    def as_groups(self) -> "Block":
        """From a block of single values."""
        return Block(self.keys, [[entry] for entry in self.entries], self.any_frozen())

    def largest(self, count: int) -> dict[Key, int]:
        """In a block of groups: the keys with the most values, and how many they have."""
        lengths = list(map(len, self.entries))
        places = nlargest(count, range(len(lengths)), key=lengths.__getitem__)
        return {self.keys[at]: lengths[at] for at in places}

    def as_dict(self) -> dict[Key, Any]:
        return dict(zip(self.keys, self.entries))

    def __len__(self) -> int:
        return len(self.keys)

    def __add__(self, other: "Block") -> "Block":
        return Block(self.keys + other.keys, self.entries + other.entries)

    def select(self, keys: Keys) -> "Block":
        return self if keys is None else self._where(list(map(keys.__contains__, self.keys)))

    def without(self, keys: Keys) -> "Block":
        return self._where([] if keys is None else [key not in keys for key in self.keys])

    def within(self, depth: int, prefix: int) -> "Block":
        """The keys whose hash begins with the `depth` bits of `prefix`."""
        return self._where([code >> HASH_BITS - depth == prefix for code in hashes(self.keys)])

    def scatter(self, skip: int, depth: int, hashes: Hashes = hashes) -> list["Block"]:
        """Cut the block by `depth` bits of its keys' hashes, after the first `skip` bits."""
        keys: list[list[Key]] = [[] for _ in range(1 << depth)]
        entries: list[list[Any]] = [[] for _ in range(1 << depth)]
        shift, mask = HASH_BITS - skip - depth, (1 << depth) - 1
        for code, key, entry in zip(hashes(self.keys), self.keys, self.entries):
            part = code >> shift & mask
            keys[part].append(key)
            entries[part].append(entry)
        return list(map(Block, keys, entries))

    def differing(self, other: "Block") -> set[Key]:
        """The keys whose entries differ in any way that a job could see, or whose spelling does."""
        old, new = self.as_dict(), other.as_dict()
        if old and new and not (self._has_one_spelling() and other._has_one_spelling()):
            old, new = ({item[0]: repr(item) for item in side.items()} for side in (old, new))
        changed = {key for key, entry in new.items() if old.get(key, _MISSING) != entry}
        return changed | (old.keys() - new.keys())

    def _has_one_spelling(self) -> bool:
        return plain(self.keys) and plain(self.entries, (tuple, list))

    def _where(self, kept: list[bool]) -> "Block":
        keys, entries = compress(self.keys, kept), compress(self.entries, kept)
        return Block(list(keys), list(entries), self.frozen)


class Groups:
    """Merges blocks into the values of each key, in order. A key keeps its first spelling."""

    def __init__(self, only: Keys = None) -> None:
        self.frozen = False
        self._only = only
        self._values: defaultdict[Key, list[Stored]] = defaultdict(list)
        # While every value is the same, as in a count, the keys are only counted. That runs in C.
        self._counts: Counter[Key] = Counter()
        self._same: Stored = None

    @property
    def values(self) -> defaultdict[Key, list[Stored]]:
        if self._counts:
            self._values.update(self.items())
            self._counts = Counter()
        return self._values

    def items(self) -> Iterable[tuple[Key, list[Stored]]]:
        if self._counts:
            return zip(self._counts, map([self._same].__mul__, self._counts.values()))
        return self._values.items()

    def keys(self) -> list[Key]:
        return list(self._counts or self._values)

    def add(self, block: Block) -> None:
        """Add a block of single values."""
        if self._only is not None:
            block = block.select(self._only)
        keys, entries = block.keys, block.entries
        if entries and not self._values and self._all_the_same(entries):
            return self._counts.update(keys)
        if not self.frozen:
            self.frozen = any_frozen(entries) if block.frozen is None else block.frozen
        groups = self.values
        if len(keys) < _MANY:
            for key, value in zip(keys, entries):
                groups[key].append(value)
        else:  # With all look-ups first, the processor can wait for several cache misses at once.
            deque(map(list.append, itemgetter(*keys)(groups), entries), maxlen=0)

    def extend(self, block: Block) -> None:
        """Add a block of groups. Its lists are taken over, and may be changed."""
        block = block.select(self._only)
        self.frozen = self.frozen or block.frozen is not False
        first = self.values.setdefault
        for key, values in zip(block.keys, block.entries):
            group = first(key, values)
            if group is not values:
                group += values

    def block(self) -> Block:
        return Block.of(self.values, self.frozen)

    def weights(self) -> Iterable[tuple[Key, int]]:
        """The few keys with the most values, and about the bytes that those take in memory."""
        for key, values in nlargest(3, self.values.items(), key=lambda item: len(item[1])):
            sample = values[:: len(values) // 64 + 1]
            each = 2 * len(pickle.dumps(sample, 5)) // len(sample) + _VALUE_BYTES
            yield key, len(values) * each

    def _all_the_same(self, entries: list[Stored]) -> bool:
        first = entries[0]
        if not self._counts:
            self._same = first
        alike = type(first) is type(self._same) and type(first) in _COUNTED and first == self._same
        return alike and all(map(is_, entries, repeat(first)))
