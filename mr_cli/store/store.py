"""One job's store: opening it safely, committing to it, and keeping it small."""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from typing import Any

from mr_cli.base.disk import Disk
from mr_cli.base.errors import DamagedError, MrunError
from mr_cli.base.layout import StorePaths
from mr_cli.base.text import is_url, redacted, shown
from mr_cli.store import generations, placement, trust
from mr_cli.store.catalog import Catalog
from mr_cli.store.locks import Lock
from mr_cli.store.records import Batch, Dependencies, Fingerprint, State
from mr_cli.store.retention import Retired, retire
from mr_cli.store.segments import Pack, SegmentWriter

_COMPACT_ABOVE = 1.5  # Compaction starts when segments take this many times their live bytes,
_COMPACT_TO = 1.2  # and stops at this many, so that the next run need not start it again.
_KEPT_RUNS = 10  # The reports that `status` can show.


class Store:
    """Holds the catalog's records in memory. Those with a `bytes` name are batches."""

    def __init__(self, paths: StorePaths, elsewhere: str | None, disk: Disk) -> None:
        """`elsewhere` is where `--store` puts the segments."""
        self.paths = paths
        self.disk = disk
        self._catalog_files = [paths.catalog + end for end in ("", "-wal", "-shm", "-journal")]
        self._elsewhere = elsewhere
        self._records: dict[Any, Any] = {}
        self._inherited = State.empty()  # What outlives a discarded catalog.
        self.segments = placement.segments_at(paths, elsewhere, disk)

    @property
    def state(self) -> State:
        return self._records.get("state") or State.empty()

    @property
    def generations(self) -> dict[str, Fingerprint]:
        return generations.read(self._records)

    @property
    def retired(self) -> Retired:
        return self._records.get("retired") or Retired({})

    @property
    def batches(self) -> dict[bytes, Batch]:
        """Those of the last commit, those mapped since, and the retired ones."""
        return {name: batch for name, batch in self._records.items() if type(name) is bytes}

    def kept(self, generation: str) -> list[Batch]:
        """A generation's batches: the retired ones, then the committed, then those mapped since."""
        retired, committed = self.retired.priorities, set(self.state.batches)
        own = (batch for batch in self.batches.values() if batch.generation == generation)
        return sorted(own, key=lambda b: 0 if b.id in retired else 1 if b.id in committed else 2)

    def committed(self) -> list[Batch]:
        return [self._records[name] for name in self.state.batches]

    def get(self, name: str | bytes, default: Any = None) -> Any:
        return self._records.get(name, default)

    def exists(self) -> bool:
        return trust.exists(self.paths.catalog)

    @contextmanager
    def reading(self) -> Iterator["Store"]:
        """Load the last commit, and keep its segments from being removed meanwhile."""
        self._records = {}
        with ExitStack() as stack:
            if self.exists():
                self._check_private()
                stack.enter_context(self.pinned())
                with closing(Catalog(self.paths.catalog, self.disk, writable=False)) as catalog:
                    self._records = catalog.load()
                elsewhere = self._elsewhere or self.get("elsewhere")
                self.segments = placement.segments_at(self.paths, elsewhere, self.disk)
            yield self

    @contextmanager
    def pinned(self) -> Iterator[None]:
        lock = Lock(self.paths.readers)
        try:
            lock.take(wait=True, shared=True)
            yield
        finally:
            lock.release()

    @contextmanager
    def locked(self, waiting: Callable[[str], None] | None) -> Iterator[None]:
        """Hold the job against other runs."""
        while True:
            placement.make_folder(self.paths, self.disk)
            self._lock = Lock(self.paths.lock)
            try:
                self._lock.take_for_run(self.paths.job, waiting)
                if self._lock.intact():
                    yield
                    return
            finally:
                self._lock.release()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Load the catalog for a run, and check its segments. Requires `locked`."""
        self.segments = placement.segments_at(self.paths, self._elsewhere, self.disk)
        if not is_url(self.segments.place):
            self.disk.make_lasting_folder(self.segments.place, 0o700)
        self.segments.create()
        self._check_private()
        if self.exists() and not os.path.getsize(self.paths.catalog) and self.segments.sizes():
            raise DamagedError(f"the catalog {shown(self.paths.catalog)} is empty")
        self._catalog = Catalog(self.paths.catalog, self.disk, writable=True)
        with closing(self._catalog):
            self._records = self._catalog.load()
            place = self._elsewhere and redacted(self._elsewhere)
            if "state" in self._records and self.get("elsewhere") != place:
                raise DamagedError("--store names another place than in the last run")
            if place:
                placement.record_first_host(self.paths, self.disk)
            if self.get("elsewhere") != place:
                self.record({"elsewhere": place})
            if self._inherited != State.empty():
                self.record({"state": self._inherited}, durable=True)
                self._inherited = State.empty()
            if not self.batches.keys() >= set(self.state.batches):
                raise DamagedError(f"the catalog in {shown(self.paths.folder)} lacks a record")
            self._take_stock()
            yield

    def check_segments(self) -> dict[str, int]:
        """Raise unless the last commit's are all there. Return the size of each segment."""
        return self._checked_sizes(self._committed_packs(self.state, self.batches))

    def _checked_sizes(self, packs: Iterable[Pack]) -> dict[str, int]:
        sizes = self.segments.sizes()
        for pack in packs:
            if _cut_short(pack, sizes):
                raise self.segments.damaged(pack, "is missing or cut short")
        return sizes

    def _take_stock(self) -> None:
        sizes, batches = self.check_segments(), self.batches
        # Only committed batches are sure to be synced, so a power loss may have taken others.
        since = batches.keys() - set(self.state.batches)
        if lost := [n for n in since if any(_cut_short(p, sizes) for p in batches[n].packs())]:
            self.record(dict.fromkeys(lost))
        self._untidy = sizes.keys() != _segments_of(self._packs())

    def discard(self, rebuilding: bool = False) -> None:
        """Forget all that can be rebuilt. Requires `locked`, and not `writing`."""
        from mr_cli.store.upgrade import handed_on

        self.segments.create()
        kept = None
        with suppress(DamagedError):  # Nothing is read from a store that others can write.
            self._check_private()
            kept = handed_on(self.paths.catalog) if rebuilding and self.exists() else None
        # If an unmounted disk took the segments away, it may have taken inputs too. The check for
        # that needs the input folders, so they outlive the catalog.
        self._inherited = (kept or State.empty())._replace(folders=self.state.folders)
        # Close the folders first, so that no other user can put a file back.
        trust.make_private(self._local_folders())
        for path in self._catalog_files:
            with suppress(FileNotFoundError):
                self.disk.remove(path)
        self.segments.remove(self.segments.sizes().keys() - _segments_of(self._inherited.packs()))

    def record(self, records: dict[Any, object], durable: bool = False) -> None:
        """Set records, or delete those given as None."""
        self._catalog.write(records, durable)
        for name, record in records.items():
            if record is None:
                self._records.pop(name, None)
            else:
                self._records[name] = record

    def begin_generation(self, name: str, map_side: Fingerprint, owner: str, forget: bool) -> None:
        """With `forget`, drop all that was mapped. The results stay until new ones replace them."""
        state = self.state
        if forget:
            state = state._replace(batches=[], splits={}, partitions=[], generation="")
        records = self._retirement(state, name, map_side, keep=not forget)
        self.record({**records, "owner": owner, **({"state": state} if forget else {})})

    def record_progress(
        self, generation: str, batches: list[Batch], observed: Dependencies
    ) -> None:
        """Keep what has been mapped, and in the same transaction what mapping it has read."""
        records: dict[Any, object] = {batch.id: batch for batch in batches}
        if observed:
            records[generations.addition_name(generation, self._records)] = observed
        self.record(records)

    def record_run(self, run: dict[str, Any], **records: object) -> None:
        self.record({"runs": [*self.get("runs", []), run][-_KEPT_RUNS:], **records})

    def commit(self, state: State, map_side: Fingerprint, owner: str, quick_too: bool) -> None:
        """Make `state` the last commit, and retire the batches that it does not use."""
        stored = self.state, self.generations.get(state.generation), self.get("owner")
        if (state, map_side, owner) == stored:
            return
        batches = self.batches
        before = _segments_of(self._committed_packs(self.state, batches))
        packs = list(self._committed_packs(state, batches))
        self._checked_sizes(packs)  # One may have gone since the run began.
        self.segments.sync(_segments_of(packs) - before)
        self.check_intact()
        # After the sync: a crash may orphan a segment, but never a record.
        records = self._retirement(state, state.generation, map_side, quick_too=quick_too)
        self.record({**records, "state": state, "owner": owner}, durable=True)
        self._untidy = True

    def check_intact(self) -> None:
        if not self._lock.intact():
            raise MrunError(f"{shown(self.paths.folder)} was deleted during the run")

    def tidy(self, failed: bool = False) -> None:
        """Remove dead segments, and compact sparse ones, unless the store is being read."""
        if not (self._untidy or failed) or not self._lock.intact():
            return
        readers = Lock(self.paths.readers)
        try:
            # A reader that comes after this check sees only what is live now.
            if readers.take(wait=False):
                sizes = self._checked_sizes(() if failed else self._packs())
                if not failed:
                    self._compact(sizes)
                self.segments.remove(sizes.keys() - _segments_of(self._packs()))
        finally:
            readers.release()

    def _compact(self, sizes: dict[str, int]) -> None:
        live: Counter[str] = Counter()
        for pack in set(self._packs()):
            live[pack.segment] += pack.size
        total = sum(sizes[segment] for segment in live)
        if total <= _COMPACT_ABOVE * live.total():
            return
        sparse = set()
        for segment in sorted(live, key=lambda segment: live[segment] / sizes[segment]):
            if total > _COMPACT_TO * live.total():
                sparse.add(segment)
                total -= sizes[segment] - live[segment]
        writer = SegmentWriter(self.segments)
        moved = {pack: writer.copy(pack) for pack in set(self._packs()) if pack.segment in sparse}
        writer.flush()
        self.segments.sync(_segments_of(moved.values()))

        def move(pack: Pack) -> Pack:
            return moved.get(pack, pack)

        batches = {name: batch.moved(move) for name, batch in self.batches.items()}
        changed = {name: batch for name, batch in batches.items() if batch != self._records[name]}
        self.record({**changed, "state": self.state.moved(move)}, durable=True)

    def _retirement(
        self,
        state: State,
        current: str,
        side: Fingerprint,
        keep: bool = True,
        quick_too: bool = True,
    ) -> dict[Any, object]:
        """The records that retire what `state` does not use, and delete what is not worth it."""
        batches, used, known = self.batches, set(state.batches), self.generations
        retired = self.retired if keep else Retired({})
        unused = batches.keys() - used - retired.priorities.keys() if keep else ()
        leaving = [
            batches[n] for n in unused if generations.can_recur(known[batches[n].generation])
        ]
        arrived = [batches[name] for name in used - set(self.state.batches)]
        retired = retire(retired, batches, used, leaving, arrived, state.generation, quick_too)
        gone = batches.keys() - used - retired.priorities.keys()
        in_use = {batch.generation for name, batch in batches.items() if name not in gone}
        records = generations.changes(self._records, current, side, in_use | {state.generation})
        return {**dict.fromkeys(gone), **records, "retired": retired}

    def _packs(self) -> Iterator[Pack]:
        yield from self.state.packs()
        for batch in self.batches.values():
            yield from batch.packs()

    @staticmethod
    def _committed_packs(state: State, batches: dict[bytes, Batch]) -> Iterator[Pack]:
        yield from state.packs()
        for name in state.batches:
            yield from batches[name].packs()

    def _local_folders(self) -> list[str]:
        return [place for place in (self.paths.folder, self.segments.place) if not is_url(place)]

    def _check_private(self) -> None:
        trust.check_private([*self._local_folders(), *self._catalog_files])


def _cut_short(pack: Pack, sizes: dict[str, int]) -> bool:
    return sizes.get(pack.segment, 0) < pack.offset + pack.size


def _segments_of(packs: Iterable[Pack]) -> set[str]:
    return {pack.segment for pack in packs}
