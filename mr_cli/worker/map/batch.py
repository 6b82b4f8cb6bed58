"""Bringing one batch up to date: reuse the leaves that still hold, and map the rest."""

import time
from array import array
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from itertools import islice, takewhile

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit, Progress, Records
from mr_cli.store.leaves import Leaf, Range, dropped_key
from mr_cli.store.records import Batch
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.map.assembly import Assembly
from mr_cli.worker.map.budget import Budget
from mr_cli.worker.map.factory import mapper_of, reader_of
from mr_cli.worker.map.partial import Call, PartialSplit
from mr_cli.worker.map.readers import Loaded
from mr_cli.worker.map.reuse import KeptLeaves
from mr_cli.worker.map.streaks import LONGEST_STREAK, map_streak

# A batch has this long for each byte. Past that the job is a slow one, and what has been mapped
# is handed in, so that other workers can take over and a kill loses little.
_SECONDS_PER_BYTE = 1 / 3e6


class _Open:
    """A split whose records this unit maps one by one."""

    def __init__(self, split: PartialSplit, loaded: Loaded, wanted: Sequence[int]) -> None:
        self.split, self.loaded = split, loaded
        self.wanted = array("I", split.unmapped(wanted))  # The records that are this unit's.
        self.begun = 0  # How many of those.
        # How many of the split's records will be missing when this unit's are all done.
        self.others = split.missing - len(self.wanted)
        self.held: ExitStack | None = None  # Keeps a `path` input in place.
        self.told = 0  # How many records the coordinator knows to be done.

    def is_settled(self) -> bool:
        return self.split.missing == self.others + len(self.wanted) - self.begun


# The split that this worker last left unfinished. Its next records most likely come here too.
_recent: dict[tuple[bytes, bytes], tuple[PartialSplit, Loaded]] = {}


class BatchMapper:
    def __init__(
        self, step: MapStep, job: Job, writer: SegmentWriter, unit: MapUnit, budget: Budget
    ) -> None:
        self._step, self._job, self._unit, self._budget = step, job, unit, budget
        self._reader = reader = reader_of(unit.splits, job, writer.segments)
        self._mapper = mapper_of(job, reader)
        self._kept = KeptLeaves(step, writer.segments, unit.bases)
        self._assembly = Assembly(step, job, writer, unit, reader, self._kept)
        self._open: dict[int, _Open] = {}  # By position.
        self._called: set[int] = set()  # The splits that were mapped since the last outcome.
        # Splits that were rewritten while units shared them. Sharing them again might never end.
        self._rewritten: set[int] = set()
        self._begun_all = False
        self._rest: list[int] = []
        self._records: list[Records] = []
        self._progress: list[Progress] = []

    def calls(self) -> Iterator[Call]:
        """Go through the splits. Quick ones are mapped here, and slow ones yield their calls."""
        self._job.context.counters = None if self._step.width else self._mapper.counters
        yield from self._resumed(self._unit.records) if self._unit.records else self._each_split()
        self._begun_all = True

    def is_settled(self) -> bool:
        return self._begun_all and all(map(_Open.is_settled, self._open.values()))

    def progress(self) -> Mapped:
        """What has been done since the last outcome. Calls may still be in flight."""
        for at, opened in list(self._open.items()):
            if opened.split.missing:
                self._store_partial(at, opened)
            else:
                self._close(at)
        return self._outcome(self._assembly.partial(), [], [])

    def finish(self, merge: bool) -> Mapped:
        """Requires that no call is in flight."""
        for at in list(self._open):
            self._close(at)
        if merge and self._unit.whole and self._assembly.is_complete():
            return self._outcome(self._assembly.merged(), [], [])
        return self.hand_in()

    def hand_in(self) -> Mapped:
        """The outcome with just the new leaves, not merged."""
        return self._outcome(self._assembly.partial(), self._rest, self._records)

    def _each_split(self) -> Iterator[Call]:
        unit, reader, step, assembly = self._unit, self._reader, self._step, self._assembly
        stale: Sequence[int] = range(len(reader.names)) if unit.whole else unit.positions
        if by_stamp := self._kept.by_stamp:
            found = [(at, by_stamp.get((reader.names[at], reader.stamps[at]))) for at in stale]
            stale = [at for at, old in found if old is None]
            assembly.reuse_all({at: old for at, old in found if old})
        if unit.share and len(stale) > 1:
            self._rest = list(stale)
            return
        reader.prefetch(stale)
        map_split, mute, clock = self._mapper.map, self._job.observer.mute, time.monotonic
        may_reuse, tables = bool(unit.bases or step.kept), self._job.settings.tables
        streaks = not self._job.call_status  # A crash in reading is blamed on one input.
        deadline, overdue = clock() + step.seconds, False
        number = small = 0  # How many splits are done, and how many of the latest had small leaves.
        while number < len(stale):
            if overdue:
                self._rest = list(stale[number:])
                return
            # Streaks double in length, so little is looked at in vain when one ends early.
            some = stale[number : number + min(small, LONGEST_STREAK)]
            if some:
                number += len(sizes := self._streak(some, deadline))
                small = small + len(sizes) if sizes and assembly.is_small(stale[number - 1]) else 0
                deadline += sum(sizes) * _SECONDS_PER_BYTE
                overdue = clock() > deadline
                continue
            at, started = stale[number], clock()
            number += 1
            if not (loaded := self._unless_kept(at) if may_reuse else reader.load(at)):
                continue
            mapped: Leaf | Range | list[Range] = []
            try:
                singly = step.width or (
                    may_reuse and self._kept.has_ranges(reader.names[at], loaded.key)
                )
                mute(False)  # Even reading may call the job's code, as a converter in COLUMNS.
                if tables or not singly:
                    self._called.add(at)
                    mapped = map_split(step.calls > 0)
                split = PartialSplit(self._job, reader) if isinstance(mapped, list) else None
            except BaseException:
                mute(True)
                reader.unload()
                raise
            mute(True)
            if not isinstance(mapped, list):
                reader.unload()  # This raises if a `path` input has changed, so it comes first.
                assembly.add(at, loaded, mapped, (now := clock()) - started)
                small = streaks and assembly.is_small(at)
            else:
                assert split
                yield from self._singly(at, loaded, split, mapped, clock() - started)
                overdue, now = self._budget.spent(), clock()
            if not step.width:
                deadline += loaded.size * _SECONDS_PER_BYTE
                overdue = overdue or now > deadline

    def _streak(self, positions: Sequence[int], deadline: float) -> list[int]:
        """Map the first of these splits as a streak, and give their sizes."""
        reader, mapper, assembly = self._reader, self._mapper, self._assembly
        loaded, arguments = reader.streak(positions)
        new = loaded.keys
        if self._unit.bases or self._step.kept:
            new = list(takewhile(lambda key: not self._kept.knows(key), new))
        with self._job.calling(mapper.counters):
            streak = map_streak(mapper, islice(arguments, len(new)), deadline)
        positions = positions[: len(streak.seconds)]
        self._called.update(positions)
        assembly.add_streak(positions, loaded, streak)
        for number, only in enumerate(streak.others, streak.small.length):
            reader.load(at := positions[number])  # For its name in any message.
            with self._job.calling(mapper.counters):
                leaf = mapper.leaf_of_one(only, streak.error if at == positions[-1] else None)
            reader.unload()
            one = Loaded._make(column[number] for column in loaded)
            assembly.add(at, one, leaf, streak.seconds[number])
        return loaded.sizes[: len(positions)]

    def _unless_kept(self, at: int) -> Loaded | None:
        """Load the split, unless a kept leaf serves it."""
        reader = self._reader
        if (loaded := reader.known(at)) and self._reuse(at, loaded):
            return None
        begun = self._kept.begun(reader.names[at], reader.stamps[at])
        loaded = reader.load(at, (begun.size, begun.digest) if begun else None)
        if begun and begun.digest != loaded.digest:
            self._rewritten.add(at)
        if not self._reuse(at, loaded):
            return loaded
        reader.unload()
        return None

    def _reuse(self, at: int, loaded: Loaded) -> bool:
        found = self._kept.find(loaded.key)
        if not found and self._job.settings.tables and self._reader.is_at_hand(at):
            found = self._kept.find(dropped_key(loaded.key))
        if found:
            self._assembly.reuse(at, loaded, found)
        return found is not None

    def _singly(
        self, at: int, loaded: Loaded, split: PartialSplit, head: list[Range], seconds: float
    ) -> Iterator[Call]:
        """Go on with the loaded split record by record, after the `head` that has been mapped."""
        held = self._reader.hold()
        self._reader.unload()
        split.adopt(head, stored=False)
        split.seconds = seconds if head else 0
        self._budget.calls += sum(range.length for range in head)
        self._kept.fill(split, self._reader.names[at], loaded.key)
        self._open[at] = opened = _Open(split, loaded, range(len(split.records)))
        opened.held = held
        yield from self._calls_of(at, opened)
        if not self._step.width:
            self._close(at)  # To the next call, a `path` input is a side file.

    def _resumed(self, records: Records) -> Iterator[Call]:
        reader, at = self._reader, records.position
        recent = _recent.pop((self._step.run, reader.key(at, records.digest)), None)
        if recent and recent[0].title == reader.title(at):
            split, loaded = recent
        else:
            loaded = reader.load(at, (records.size, records.digest))
            try:
                with self._job.calling(self._job.context.counters):
                    split = PartialSplit(self._job, reader)
            finally:
                reader.unload()
        # If the file has been rewritten, the unit that merges the batch will find what is missing.
        wanted = records.indexes if loaded.digest == records.digest else ()
        self._kept.fill(split, reader.names[at], loaded.key)
        self._open[at] = opened = _Open(split, loaded, wanted)
        opened.told = len(split.records) - split.missing
        yield from self._calls_of(at, opened)

    def _calls_of(self, at: int, opened: _Open) -> Iterator[Call]:
        # The one record of a split is not left to another unit, which could not hold its file.
        undivided = len(opened.split.records) == 1 or at in self._rewritten
        for index in opened.wanted:
            if not undivided and self._budget.spent():
                return
            self._budget.calls += 1
            self._called.add(at)
            opened.begun += 1
            yield Call(opened.split, index)

    def _close(self, at: int) -> None:
        """If the split is a `path` input that has changed, this forgets its calls and raises."""
        opened = self._open.pop(at)
        split, loaded = opened.split, opened.loaded
        if opened.held:
            opened.held.close()
        if not self._unit.records and not split.missing:
            self._note_progress(at, opened)
            return self._assembly.add(at, loaded, split.leaf(), split.seconds, slow=True)
        self._store_partial(at, opened)
        if rest := opened.wanted[opened.begun :]:
            self._records.append(Records(at, rest, loaded.size, loaded.digest))
        _recent.clear()
        _recent[self._step.run, loaded.key] = split, loaded

    def _store_partial(self, at: int, opened: _Open) -> None:
        self._note_progress(at, opened)
        if new := opened.split.partial_leaf():
            self._assembly.add_partial(at, opened.loaded, *new)

    def _note_progress(self, at: int, opened: _Open) -> None:
        total = len(opened.split.records)
        done, opened.told = total - opened.split.missing - opened.told, total - opened.split.missing
        self._progress.append(Progress(at, done, total))

    def _outcome(self, batch: Batch | None, rest: list[int], records: list[Records]) -> Mapped:
        self._reader.confirm()
        files, results = self._reader.inputs(self._called)
        progress, self._called, self._progress = self._progress, set(), []
        return Mapped(batch, rest, records, progress, files, results)
