"""Merging blocks: into the values of each key, or into a node."""

import pickle
from collections import Counter, defaultdict, deque
from collections.abc import Iterable
from heapq import nlargest
from itertools import repeat
from operator import is_, itemgetter

from mr_cli.store.blocks import VALUE_BYTES, Block, Keys
from mr_cli.store.keys import Key
from mr_cli.store.values import Stored

_COUNTED = (int, str, bool, type(None))  # Equal values of one of these types are the same to a job.
_PAIRS_PER_PART = 128  # Pairs wait until each range of hashes will get about so many at once.
# Keys "repeat much" unless this share of a sample is distinct.
_SAMPLED, _DISTINCT_SHARE = 2048, 0.6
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

    def parts(self, depth: int) -> list[Block]:
        """The block, cut for a node."""
        return self.block().parts(depth)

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
        alike = type(first) is type(self._same) and type(first) in _COUNTED and first == self._same
        return alike and (block.uniform or all(map(is_, block.entries, repeat(first))))


class ShuffleBuffer(Groups):
    """Gathers the leaves of a job without `combine`, whose values must all be kept.

    Grouping many keys is slow, since they do not fit the processor's cache, and saves little. So
    unless keys repeat much, pairs are only scattered, a few leaves at a time. The reduce phase
    groups them, with a small share of the keys in each partition.
    """

    def __init__(self, depth: int) -> None:
        super().__init__()
        self._depth = depth
        self._waiting: list[Block] = []
        self._pairs = 0
        self._scattered: list[list[Block]] = []

    def add(self, block: Block) -> None:
        self._waiting.append(block)
        self._pairs += len(block)
        if self._pairs >= _PAIRS_PER_PART << self._depth:
            self._flush()

    def parts(self, depth: int) -> list[Block]:
        self._flush()
        if self._scattered:
            return list(map(Block.joined, zip(*self._scattered)))
        return super().parts(depth)

    def _flush(self) -> None:
        pairs, self._waiting, self._pairs = Block.joined(self._waiting), [], 0
        if not self.values and (self._scattered or _mostly_distinct(pairs.keys)):
            self._scattered.append([part.indexed() for part in pairs.scatter(0, self._depth)])
        else:
            super().add(pairs)


def _mostly_distinct(keys: list[Key]) -> bool:
    sample = keys[:: len(keys) // _SAMPLED + 1]
    return len(set(sample)) > _DISTINCT_SHARE * len(sample)
