"""Merging blocks: into the values of each key, or into a node."""

import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Iterable
from heapq import nlargest
from itertools import repeat
from operator import is_, itemgetter

from mr_cli.store.blocks import VALUE_BYTES, Block, Keys, node_parts
from mr_cli.store.keys import Key
from mr_cli.store.values import EXACT, Stored

_PAIRS_PER_PART = 128  # Pairs wait until each range of hashes will get about so many at once.
# Keys "repeat much" unless this share of a sample is distinct.
_SAMPLED, _DISTINCT_SHARE = 2048, 0.6
_CACHED_KEYS = 1 << 13  # Their groups take about 1 MB, which a core's own cache holds.
_WEIGHED_KEYS, _WEIGHED_VALUES = 3, 64  # The sample that estimates the largest key's memory.


class Groups:
    """Merges blocks into each key's values, in order. Of equal keys (1, 1.0), the first stays."""

    def __init__(self, only: Keys = None) -> None:
        self.frozen = False
        self.text: bool | None = True
        self._only = only
        self._values: defaultdict[Key, list[Stored]] = defaultdict(list)
        # While every value is the same, as in a count, the keys are only counted. That is
        # kinder to the processor's cache than a list for each key.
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
        """Add a block's pairs. If it is grouped, its lists are reused and may be changed."""
        if self._only is not None:
            block = block.select(self._only)
        keys, entries = block.keys, block.entries
        if not keys:
            return
        if not block.text:
            self.text = None
        if block.grouped:
            return self._extend(block)
        if not self._values and self._all_the_same(block):
            return self._counts.update(keys)
        if not self.frozen:
            self.frozen = block.any_frozen() if block.frozen is None else block.frozen
        groups = self.values
        # With all look-ups first, the processor can wait for several cache misses at once.
        lists = itemgetter(*keys)(groups) if len(keys) > 1 else [groups[keys[0]]]
        deque(map(list.append, lists, entries), maxlen=0)

    def block(self) -> Block:
        block = Block.of(self.values, self.frozen)
        block.grouped, block.text = True, self.text
        return block

    def parts(self, depth: int, made: Callable[["Groups"], Block] | None = None) -> list[Block]:
        """The block, or that which is `made` of the groups, cut for a node."""
        return node_parts([made(self) if made else self.block()], depth)

    def weights(self) -> Iterable[tuple[Key, int]]:
        """The few keys with the most values, and about the bytes that those take in memory."""
        for key, values in nlargest(
            _WEIGHED_KEYS, self.values.items(), key=lambda item: len(item[1])
        ):
            sample = values[:: len(values) // _WEIGHED_VALUES + 1]
            each = 2 * len(pickle.dumps(sample, 5)) // len(sample) + VALUE_BYTES
            yield key, len(values) * each

    def _extend(self, block: Block) -> None:
        self.frozen = self.frozen or block.frozen is not False
        first = self.values.setdefault
        for key, values in zip(block.keys, block.entries):
            group = first(key, values)
            if group is not values:
                group += values

    def _all_the_same(self, block: Block) -> bool:
        first = block.entries[0]
        if not self._counts:
            self._same = first
        alike = type(first) is type(self._same) and type(first) in EXACT and first == self._same
        return alike and (block.uniform or all(map(is_, block.entries, repeat(first))))


class ShuffleBuffer(Groups):
    """Gathers a node's leaves.

    Grouping many keys is slow, since they do not fit the processor's cache. So pairs with many keys
    are scattered first, a few leaves at a time. If they are to be folded, each range of hashes is
    then grouped by itself. If not, grouping saves little, and is left to the reduce phase.
    """

    def __init__(self, depth: int, folds: bool) -> None:
        super().__init__()
        self._depth, self._folds = depth, folds
        self._waiting: list[Block] = []
        self._pairs = 0
        self._scattered: list[list[Block]] = []

    def add(self, block: Block) -> None:
        self._waiting.append(block)
        self._pairs += len(block)
        if self._pairs >= _PAIRS_PER_PART << self._depth:
            self._flush()

    def parts(self, depth: int, made: Callable[[Groups], Block] | None = None) -> list[Block]:
        self._flush()
        if not self._scattered:
            return super().parts(depth, made)
        ranges = list(zip(*self._scattered))[::-1]
        self._scattered = []
        if not made:
            return list(map(Block.joined, ranges[::-1]))
        # Each range is let go once it is grouped, so that the next one has the cache to itself.
        return node_parts(
            [made(_grouped(ranges.pop())).indexed() for _ in range(len(ranges))], depth
        )

    def _flush(self) -> None:
        waiting, self._waiting, self._pairs = self._waiting, [], 0
        if not (pairs := waiting[0] if len(waiting) == 1 else Block.joined(waiting)):
            return
        if not (self._scattered or self._has_many_keys(pairs)):
            return super().add(pairs)
        if self._counts or self._values:
            self._scatter(self._taken_pairs())
        self._scatter(pairs)

    def _has_many_keys(self, pairs: Block) -> bool:
        if self._folds:  # Only text is quick to hash.
            return bool(self.text) and len(self._counts or self._values) > _CACHED_KEYS
        return not self.values and _mostly_distinct(pairs.keys)

    def _scatter(self, pairs: Block) -> None:
        parts = pairs.scatter(0, self._depth)
        self._scattered.append(
            [part.compact() if self._folds else part.indexed() for part in parts]
        )

    def _taken_pairs(self) -> Block:
        if self._counts:
            keys = list(self._counts.elements())
            block = Block(keys, [self._same] * len(keys), False)
            block.text, block.uniform = self.text, True
        else:
            block = self.block()
        self._counts, self._values = Counter(), defaultdict(list)
        return block


def _grouped(blocks: Iterable[Block]) -> Groups:
    groups = Groups()
    for block in blocks:
        groups.add(block)
    return groups


def _mostly_distinct(keys: list[Key]) -> bool:
    sample = keys[:: len(keys) // _SAMPLED + 1]
    return len(set(sample)) > _DISTINCT_SHARE * len(sample)
