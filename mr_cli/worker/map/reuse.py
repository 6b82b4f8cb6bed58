"""Finding the kept leaves that serve a split. This is the one place where reuse is decided."""

import pickle
from collections.abc import Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from mr_cli.protocol.steps import MapStep
from mr_cli.store.leaves import (
    SHORT_KEY_BYTES,
    EncodedLeaf,
    LeafInfo,
    StoredLeaves,
    decode_leaf,
    short_keys,
)
from mr_cli.store.records import Batch, SplitName
from mr_cli.store.segments import Pack, Segments
from mr_cli.worker.map.slow import SlowSplit

_FEW_SEARCHES = 32


class OldLeaf(NamedTuple):
    info: LeafInfo
    leaves: StoredLeaves
    at: int

    def encoded(self) -> EncodedLeaf:
        return self.leaves.encoded[self.at]


class OldLeaves:
    """Looks among a batch's bases by stamp, and among all kept leaves by key."""

    def __init__(self, step: MapStep, segments: Segments, bases: list[Batch]) -> None:
        self.by_stamp: dict[tuple[SplitName, Any], OldLeaf] = {}
        self._step, self._segments = step, segments
        self._by_key: dict[bytes, OldLeaf] = {}
        self.traced: dict[str, list[OldLeaf]] = {}  # By the input's name.
        self._stored: dict[Pack, StoredLeaves] = {}
        for base in bases:  # A later base wins, so the newest come last.
            leaves = self.stored(base.infos, base.leaves)
            for at, info in enumerate(leaves.index):
                old = OldLeaf(info, leaves, at)
                if info.detail:
                    self.traced.setdefault(info.name[0], []).append(old)
                if info.detail is None or self._serves(info):
                    self.by_stamp[info.name, info.stamp] = self._by_key[info.key] = old

    def find(self, key: bytes) -> OldLeaf | None:
        if old := self._by_key.get(key):
            return old
        if self._step.kept and (place := _shelf(self._step.kept).find(key[:SHORT_KEY_BYTES])):
            leaves, at = self.stored(*place[:2]), place[2]
            info = leaves.index[at]
            if info.key == key and info.detail:
                self.traced.setdefault("", []).append(OldLeaf(info, leaves, at))
            if info.key == key and self._serves(info):
                return OldLeaf(info, leaves, at)
        return None

    def begun(self, name: SplitName, stamp: Any) -> LeafInfo | None:
        """A part of this split that was mapped earlier in this run."""
        for info, _, _ in self.traced.get(name[0], ()):
            if (info.name, info.stamp) == (name, stamp) and self._of_this_run(info):
                return info
        return None

    def has_traces(self, name: SplitName, key: bytes) -> bool:
        return any(True for _ in self._traces(name, key))

    def fill(self, split: SlowSplit, name: SplitName, key: bytes) -> None:
        """Give the split every stretch that is kept of its records."""
        for old in sorted(self._traces(name, key), key=lambda old: old.info.key != key):
            assert old.info.detail
            stretches = pickle.loads(decode_leaf(old.encoded()).trace or pickle.dumps([]))
            # An error stands if this run met it, or if a finished leaf has it and no retry is due.
            stands = old.info.detail.complete and not self._step.retry_skipped
            errors_too, missing = stands or self._of_this_run(old.info), len(split.missing())
            if old.info.key == key:
                split.adopt(stretches, errors_too)
            elif missing:
                split.adopt_by_content(stretches, errors_too)
            split.seconds += old.info.seconds * (len(split.missing()) < missing)

    def stored(self, index: Pack, leaves: Pack) -> StoredLeaves:
        if index not in self._stored:
            self._stored[index] = StoredLeaves(self._segments, index, leaves)
        return self._stored[index]

    def _traces(self, name: SplitName, key: bytes) -> Iterator[OldLeaf]:
        """The newest first. A split of a large file may also have had a neighbouring number."""
        for old in reversed([*self.traced.get("", ()), *self.traced.get(name[0], ())]):
            (input, part), near = old.info.name, False
            if input == name[0] and type(part) is int:
                near = abs(part - name[1]) <= 1 and bool(old.info.detail and old.info.detail.slow)
            if near or old.info.key == key:
                yield old

    def _serves(self, info: LeafInfo) -> bool:
        if info.detail is None:
            return True
        retried = info.detail.raised and self._step.retry_skipped and not self._of_this_run(info)
        return info.detail.complete and not retried

    def _of_this_run(self, info: LeafInfo) -> bool:
        return bool(info.detail and info.detail.run == self._step.run)


class _Shelf:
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


_shelf = lru_cache(1)(_Shelf)
