"""Which of a generation's kept work serves a run, and why the rest does not.

Batches whose splits have the same names and stamps serve as they are. For the others, this chooses
the *bases* in which a worker looks for single leaves.
"""

import pickle
from bisect import bisect_right
from collections.abc import Set
from functools import cached_property

from mr_cli.engine import changes
from mr_cli.engine.members import file_of
from mr_cli.engine.skips import skips_of
from mr_cli.protocol.batches import Planned
from mr_cli.store.leaves import dropped_key, short_keys
from mr_cli.store.records import Batch, KnownSplits
from mr_cli.store.store import Store


class Reuse:
    def __init__(self, store: Store, generation: str, retry_skipped: bool) -> None:
        self.generation, self.retry_skipped = generation, retry_skipped
        self._store = store

    @cached_property
    def kept(self) -> list[Batch]:
        """As they were before this run mapped anything. Ask only once its generation has begun."""
        return self._store.kept(self.generation)

    def cuts(self) -> dict[str, KnownSplits]:
        """Of the inputs whose leaves all stand, so that their bytes will not be needed."""
        state = self._store.state
        if self.generation != state.generation:
            return {}
        skipped = skips_of(self._store.committed()) if self.retry_skipped else []
        retried = {file_of(skip.split[0], state.splits) for skip in skipped if skip.raised}
        return {name: known for name, known in state.splits.items() if name not in retried}

    def whole_batches(self, planned: list[Planned]) -> dict[bytes, Batch]:
        """By listing."""
        merged = {batch.listing: batch for batch in self.kept if batch.content}
        found = (merged[batch.listing] for batch in planned if batch.listing in merged)
        return {batch.listing: batch for batch in found if not self._is_retried(batch)}

    def bases(self, missing: list[Planned], used: Set[bytes]) -> dict[bytes, list[Batch]]:
        """For each batch to be mapped: those that hold one of its keys, or whose names overlap it.

        `used` has the ids of the batches that serve whole.
        """
        # Retired batches are many, so they serve only by their keys. But when the job has gone back
        # to an earlier generation, all of that generation's batches are retired.
        current = self.generation == self._store.state.generation
        retired = self._store.retired.priorities if current else {}
        ordered = sorted(missing, key=lambda batch: batch.first)
        wanting: dict[bytes, list[bytes]] = {}
        for batch in missing:
            for key in (*batch.keys, *map(dropped_key, batch.keys)):
                wanting.setdefault(key, []).append(batch.listing)
        bases: dict[bytes, list[Batch]] = {batch.listing: [] for batch in missing}
        for old in reversed(self.kept):  # Of several that hold one key, the latest is enough.
            take = wanting.pop if old.content else wanting.get  # A partial leaf is not enough.
            served = (
                {n for key in short_keys(old.keys) for n in take(key, ())} if wanting else set()
            )
            if old.id not in used and (old.id not in retired or not old.content):
                stop = bisect_right(ordered, old.last, key=lambda batch: batch.first)
                while stop and ordered[stop - 1].last >= old.first:
                    stop -= 1
                    served.add(ordered[stop].listing)
            for listing in served:
                bases[listing].append(old)
        return {listing: newest_first[::-1] for listing, newest_first in bases.items()}

    def all_keys(self, missing: list[Planned]) -> bytes:
        """Only a worker learns the key of a whole file, so it may need those of all kept leaves."""
        kept = [(batch.keys, batch.infos, batch.leaves) for batch in self.kept if batch.keys]
        has_whole_files = any(len(batch.keys) < batch.length for batch in missing)
        return pickle.dumps(kept, 5) if kept and has_whole_files else b""

    def explained(self, after: list[Batch], mapped: Set[str]) -> changes.InputChanges:
        """After the map phase, which has found out what each input holds."""
        return changes.since_commit(self._store, after, mapped)

    def _is_retried(self, batch: Batch) -> bool:
        return self.retry_skipped and any(skip.raised for skip in batch.merged.skips)
