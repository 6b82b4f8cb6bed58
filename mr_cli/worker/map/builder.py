"""Making a split's leaf out of its ranges.

Where pairs are folded depends on the split alone, and not on how it was divided into ranges. So
neither timing nor the number of workers changes a bit of a float sum.
"""

from collections.abc import Sequence

from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.groups import Groups
from mr_cli.store.keys import Key, check
from mr_cli.store.leaves import Leaf, LeafSkip, Range
from mr_cli.store.records import Counters, add_counters
from mr_cli.store.values import Stored, any_frozen
from mr_cli.worker.fold import fold

FOLD_EVERY = 1024  # Records. No range may reach across a multiple of this.
# Folding a leaf costs more than it saves, unless the leaf is long or its keys repeat much.
_LONG_LEAF = 1 << 15
_SAMPLE_PAIRS, _MUCH_REPEATED = 512, 4
_GROWTH = 4  # The pairs must grow to so many times a fold's result before the next fold.


class LeafBuilder:
    """Raises `InvalidKeyError` for a key that `map` must not emit."""

    def __init__(self, job: Job) -> None:
        self.folded = False
        self._job = job
        self._keys: list[Key] = []
        self._values: list[Stored] = []
        self._frozen, self._uniform = False, True
        self._counters: Counters = {}
        self._records = 0
        self._most = _LONG_LEAF

    def add(self, range: Range) -> None:
        """Requires the ranges in order."""
        if range.keys:
            same = not self._values or self._values[0] is range.values[0]
            self._uniform = self._uniform and range.uniform and same
            self._frozen = self._frozen or range.frozen
            self._keys += range.keys
            self._values += range.values
        if range.counters:
            add_counters(self._counters, range.counters)
        self._records += range.length if range.error is None else 0
        if len(self._keys) > self._most and not (range.start + range.length) % FOLD_EVERY:
            if self._job.settings.combines and range.length:
                self._fold()
                self._most = _LONG_LEAF + _GROWTH * len(self._keys)

    def leaf(self, skips: list[LeafSkip] | None, ranges: Sequence[bytes]) -> Leaf:
        text = check(self._keys)
        if self._job.settings.combines and len(self._keys) >= _MUCH_REPEATED:
            sample = self._keys[-_SAMPLE_PAIRS:]
            if len(self._keys) > _LONG_LEAF or _MUCH_REPEATED * len(set(sample)) <= len(sample):
                self._fold()
        block = Block(self._keys, self._values, self._frozen)
        block.text, block.uniform = text, self._uniform
        return Leaf(block, self._records, self._counters or None, skips, ranges)

    def _fold(self) -> None:
        groups = Groups()
        try:
            groups.add(Block(self._keys, self._values, self._frozen))
        except TypeError:  # A key cannot be hashed.
            check(self._keys)
            raise
        folded = fold(self._job, groups)
        self._keys, self._values = folded.keys, folded.entries
        self._frozen, self._uniform, self.folded = any_frozen(self._values), False, True
