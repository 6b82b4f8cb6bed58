"""Making a split's leaf out of its ranges.

Where pairs are folded depends on the split alone, and not on how it was divided into ranges. So
neither timing nor the number of workers changes a bit of a float sum.
"""

from collections.abc import Sequence
from contextlib import suppress

from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.groups import Groups
from mr_cli.store.keys import Key, check
from mr_cli.store.leaves import Leaf, LeafSkip, Range
from mr_cli.store.records import Counters, add_counters
from mr_cli.store.values import Stored
from mr_cli.worker.fold import fold

FOLD_EVERY = 1024  # Records. Only that of `as_range` may reach across a multiple of this.
# Folding a leaf costs more than it saves, unless the leaf is long or its keys repeat much: if at
# most half of its first keys are distinct or, in a shorter leaf, a quarter.
_LONG_LEAF, _SAMPLE_PAIRS = 1 << 15, 1 << 12
_REPEATED, _MUCH_REPEATED = 2, 4
_GROWTH = 4  # The pairs must grow to so many times a fold's result before the next fold.


class LeafBuilder:
    """Raises `InvalidKeyError` for a key that `map` must not emit."""

    def __init__(self, job: Job) -> None:
        self.folded = False
        self._job = job
        self._held = _no_pairs()
        # Once the leaf is sure to be folded, pairs are grouped as they come, since they are then
        # still in the processor's cache.
        self._groups: Groups | None = None
        self._counters: Counters = {}
        self._records = self._pairs = 0
        self._most = _LONG_LEAF

    def add(self, range: Range) -> None:
        """Requires the ranges in order."""
        combines, before = self._job.settings.combines, self._pairs
        self._pairs += len(range.keys)
        if self._groups:
            self._group(_pairs_of(range))
        elif range.keys:
            self._hold(range)
        if range.counters:
            add_counters(self._counters, range.counters)
        self._records += range.length if range.error is None else 0
        if not combines:
            return
        sampled = before < _SAMPLE_PAIRS <= self._pairs
        if not self._groups:
            if self._pairs > _LONG_LEAF or (sampled and self._repeats(_REPEATED)):
                self._group_held()
        if self._pairs > self._most and range.length:
            if not (range.start + range.length) % FOLD_EVERY:
                self._fold()
                self._group_held()
                self._most = _LONG_LEAF + _GROWTH * self._pairs

    def is_grouping(self) -> bool:
        return self._groups is not None

    def as_range(self) -> Range:
        """All that was added. Requires that it is grouping, and has not folded or skipped.

        The pairs come key by key. A builder that begins with this range decides as this one has,
        since in that order the first keys repeat no less.
        """
        assert self._groups
        keys, values = list[Key](), list[Stored]()
        for key, some in self._groups.items():
            keys += [key] * len(some)
            values += some
        counters = dict(self._counters) or None
        return Range(0, self._records, keys, values, counters, self._groups.frozen)

    def leaf(self, skips: list[LeafSkip] | None, ranges: Sequence[bytes]) -> Leaf:
        short = self._job.settings.combines and _MUCH_REPEATED <= self._pairs < _SAMPLE_PAIRS
        if self._groups or (short and self._repeats(_MUCH_REPEATED)):
            self._fold()
        self._held.text = check(self._held.keys)
        return Leaf(self._held, self._records, self._counters or None, skips, ranges)

    def _hold(self, range: Range) -> None:
        held = self._held
        same = not held.entries or held.entries[0] is range.values[0]
        held.uniform = held.uniform and range.uniform and same
        held.frozen = held.frozen or range.frozen
        held.keys += range.keys
        held.entries += range.values

    def _repeats(self, times: int) -> bool:
        sample = self._held.keys[:_SAMPLE_PAIRS]
        with suppress(TypeError):  # A key cannot be hashed, which `check` will put in words.
            return times * len(set(sample)) <= len(sample)
        return False

    def _group_held(self) -> Groups:
        held, self._held = self._held, _no_pairs()
        return self._group(held)

    def _group(self, pairs: Block) -> Groups:
        self._groups = self._groups or Groups()
        try:
            self._groups.add(pairs)
        except TypeError:  # A key cannot be hashed.
            check(pairs.keys)
            raise
        return self._groups

    def _fold(self) -> None:
        self._held = held = fold(self._job, self._group_held())
        held.frozen = held.any_frozen()
        self._groups, self._pairs, self.folded = None, len(held), True


def _pairs_of(range: Range) -> Block:
    block = Block(range.keys, range.values, range.frozen)
    block.uniform = range.uniform
    return block


def _no_pairs() -> Block:
    return _pairs_of(Range(0, 0, [], [], uniform=True))
