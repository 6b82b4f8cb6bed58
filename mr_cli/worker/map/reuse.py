"""Which kept work serves a batch: leaves by stamp or by key, ranges of records, and whole nodes.

The coordinator's `engine.reuse` has chosen the batches to look in. All else is decided here.
"""

import pickle
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from mr_cli.protocol.steps import MapStep
from mr_cli.store.blocks import Block
from mr_cli.store.leaves import (
    DROPPED,
    SHORT_KEY_BYTES,
    LeafInfo,
    StoredLeaf,
    StoredLeaves,
    decode_leaf,
    decode_ranges,
    short_keys,
)
from mr_cli.store.records import Batch, Node, SplitName
from mr_cli.store.segments import Pack, Segments
from mr_cli.worker.map.index import Index
from mr_cli.worker.map.partial import PartialSplit

_FEW_SEARCHES = 32  # Indexing all keys takes about as long as so many searches.


class KeptLeaf(NamedTuple):
    info: LeafInfo
    batch: StoredLeaves
    at: int

    def stored(self) -> StoredLeaf:
        return self.batch.leaves[self.at]


class NearNode(NamedTuple):
    """A node that was merged from nearly the same leaves."""

    node: Node
    went: dict[SplitName, Block]  # The pairs of the leaves that it has too many.
    came: list[int]  # The positions of those that it lacks.


class KeptLeaves:
    def __init__(self, step: MapStep, segments: Segments, bases: list[Batch]) -> None:
        self.by_stamp: dict[tuple[SplitName, Any], KeptLeaf] = {}
        self._step, self._segments, self._bases = step, segments, bases
        self._by_key: dict[bytes, KeptLeaf] = {}
        # The leaves that have ranges, by their input's name and by their key.
        self._ranged: dict[str | bytes, list[KeptLeaf]] = {}
        self._stored: dict[Pack, StoredLeaves] = {}
        for base in bases:  # A later base wins, so the newest come last.
            batch = self.stored(base.infos, base.leaves)
            for at, info in enumerate(batch.index):
                kept = KeptLeaf(info, batch, at)
                for handle in (info.name[0], info.key) if info.made_in else ():
                    self._ranged.setdefault(handle, []).append(kept)
                if not info.made_in or self._serves(info):
                    self.by_stamp[info.name, info.stamp] = self._by_key[info.key] = kept

    def find(self, key: bytes) -> KeptLeaf | None:
        """Among the bases, or else among all batches of the job's generation."""
        if kept := self._by_key.get(key):
            return kept
        if self._step.kept and (place := _all_keys(self._step.kept).find(key[:SHORT_KEY_BYTES])):
            batch, at = self.stored(*place[:2]), place[2]
            if (kept := KeptLeaf(batch.index[at], batch, at)).info.key == key:
                if self._serves(kept.info):
                    return kept
                self._ranged.setdefault(key, []).insert(0, kept)
        return None

    def begun(self, name: SplitName, stamp: Any) -> LeafInfo | None:
        """A leaf of this split that was handed in earlier in this run."""
        for info, _, _ in self._ranged.get(name[0], ()):
            if (info.name, info.stamp, info.made_in) == (name, stamp, self._step.run):
                return info
        return None

    def knows(self, key: bytes) -> bool:
        """Whether any work is kept under the key, even if it does not serve as it is."""
        return self.find(key) is not None or key in self._ranged

    def has_ranges(self, name: SplitName, key: bytes) -> bool:
        return bool(self._ranged) and any(self._with_ranges(name, key))

    def fill(self, split: PartialSplit, name: SplitName, key: bytes) -> None:
        """Give the split every range that is kept of its records."""
        for kept in self._with_ranges(name, key):
            info, missing = kept.info, split.missing
            if not missing:
                break
            # An error stands if this run met it, or if a complete leaf has it and no retry is due.
            stands = info.made_in == self._step.run or (
                info.complete and not self._step.retry_skipped
            )
            lists = map(decode_ranges, decode_leaf(kept.stored()).ranges)
            ranges = (range for some in lists for range in some if stands or range.error is None)
            if info.key == key:
                split.adopt(ranges, stored=True)
            else:
                split.adopt_by_content(ranges)
            split.inherit_seconds(info.seconds * (split.missing < missing))

    def twin(self, content: bytes) -> Batch | None:
        """A batch of the very same leaves. Only stamps or names differ, so its nodes serve too."""
        return next((base for base in self._bases if base.content == content), None)

    def near_node(self, index: Index) -> NearNode | None:
        """If at most half of the leaves came or went, patching it is quicker than merging all."""
        bases = [base for base in self._bases if len(base.merged.nodes) == 1]
        if not bases or sum(index.pairs) > self._step.node_values:
            return None
        before = self.stored(bases[-1].infos, bases[-1].leaves)
        old = {(info.name, info.outcome()): at for at, info in enumerate(before.index)}
        new = enumerate(zip(index.names, index.outcomes()))
        came = [at for at, leaf in new if old.pop(leaf, -1) < 0]
        if len(came) + len(old) > max(len(index) // 2, 2):
            return None
        if any(before.leaves[at] is DROPPED for at in old.values()):
            return None
        went = {name: decode_leaf(before.leaves[at]).pairs for (name, _), at in old.items()}
        return NearNode(bases[-1].merged.nodes[0], went, came)

    def stored(self, index: Pack, leaves: Pack) -> StoredLeaves:
        if index not in self._stored:
            self._stored[index] = StoredLeaves(self._segments, index, leaves)
        return self._stored[index]

    def _with_ranges(self, name: SplitName, key: bytes) -> Iterator[KeptLeaf]:
        """Those of this very split, and then those of its other versions. The newest come first.

        An edit to a large file may give a split a neighbouring number.
        """
        yield from reversed(self._ranged.get(key, ()))
        for kept in reversed(self._ranged.get(name[0], ()) if type(name[1]) is int else ()):
            if kept.info.slow and kept.info.key != key and abs(kept.info.name[1] - name[1]) <= 1:
                yield kept

    def _serves(self, info: LeafInfo) -> bool:
        retried = info.raised and self._step.retry_skipped and info.made_in != self._step.run
        return info.complete and not retried


class _AllKeys:
    """The short keys of all kept leaves. Most updates look for a few, so it is indexed late."""

    def __init__(self, pickled: bytes) -> None:
        self._batches: list[tuple[bytes, Pack, Pack]] = pickle.loads(pickled)
        self._searches = 0

    def find(self, key: bytes) -> tuple[Pack, Pack, int] | None:
        """The packs of the latest such leaf's index and leaves, and its position in them."""
        self._searches += 1
        if self._searches > _FEW_SEARCHES:
            return self._places.get(key)
        for keys, index, leaves in reversed(self._batches):
            if key in keys and key in (listed := short_keys(keys)):
                return index, leaves, listed.index(key)
        return None

    @cached_property
    def _places(self) -> dict[bytes, tuple[Pack, Pack, int]]:
        return {
            key: (index, leaves, at)
            for keys, index, leaves in self._batches
            for at, key in enumerate(short_keys(keys))
        }


_all_keys = lru_cache(1)(_AllKeys)
