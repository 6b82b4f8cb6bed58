"""Bringing one batch up to date: reuse the leaves that still hold, and map the rest."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack
from pickle import PicklingError
from typing import Any, NamedTuple, TypeVar

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Mapped, MapStep, MapUnit, Records
from mr_cli.store.leaves import Detail, Leaf, LeafInfo, ShortLeaf, Stretch
from mr_cli.store.records import Batch
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.kinds import kind_of
from mr_cli.worker.map.assembly import Assembly
from mr_cli.worker.map.mapper import SLOW_SECONDS, Mapper
from mr_cli.worker.map.readers import Content, reader_of
from mr_cli.worker.map.reuse import OldLeaves
from mr_cli.worker.map.slow import Call, SlowSplit

T = TypeVar("T")

# A batch has this long for each byte. Past that the job is a slow one, and what has been mapped
# is handed in, so that other workers can take over and a kill loses little.
_SECONDS_PER_BYTE = 1 / 3e6
# A task ends with a wait for its slowest call, so one with many in flight must last a while.
_WAVES, _LEAST_CONCURRENT_SECONDS = 8, 0.5


class Budget:
    """How many calls for single records a task makes before it hands in."""

    def __init__(self, step: MapStep) -> None:
        self.calls = 0
        self._step, self._began = step, time.monotonic()

    def spent(self) -> bool:
        step, seconds = self._step, time.monotonic() - self._began
        if step.width:
            return self.calls >= _WAVES * step.width and seconds > _LEAST_CONCURRENT_SECONDS
        slow = seconds > max(step.least_seconds, self.calls * SLOW_SECONDS)
        spent = seconds > step.seconds or (slow and self.calls >= step.calls)
        return spent and self.calls > 0 and step.calls > 0


class _Open(NamedTuple):
    """A slow split whose calls have begun."""

    split: SlowSplit
    content: Content
    unbegun: list[int]  # The records that this unit is still to call `map` on, the last first.
    held: ExitStack | None  # Keeps a `path` input in place.


# The slow split that this worker was last at. Its next records most likely come here too.
_recent: dict[tuple[bytes, bytes], tuple[SlowSplit, Content]] = {}


class BatchMapper:
    def __init__(
        self, step: MapStep, job: Job, writer: SegmentWriter, unit: MapUnit, budget: Budget
    ) -> None:
        self._step, self._job, self._unit, self._budget = step, job, unit, budget
        self._reader = reader = reader_of(unit.splits, job, writer.segments)
        self._mapper: Mapper = (kind_of(job).mapper or Mapper)(job, reader)
        self._old = OldLeaves(step, writer.segments, unit.bases)
        self._assembly = Assembly(step, job, writer, unit, reader, self._old)
        self._open: dict[int, _Open] = {}
        self._called: set[int] = set()  # The positions of the splits that `map` was called on.
        # Splits that were rewritten while units shared them. Sharing them again might never end.
        self._rewritten: set[int] = set()
        self._rest: list[int] = []
        self._records: list[Records] = []

    def calls(self) -> Iterator[Call]:
        """Go through the splits. Quick ones are mapped here, and slow ones yield their calls."""
        unit, reader, by_stamp = self._unit, self._reader, self._old.by_stamp
        self._job.context.counters = None if self._step.width else self._mapper.counters
        if unit.records:
            yield from self._continued(unit.records)
            return
        stale: Sequence[int] = range(len(reader.names)) if unit.whole else unit.positions
        if by_stamp:
            found = [(at, by_stamp.get((reader.names[at], reader.stamps[at]))) for at in stale]
            stale = [at for at, old in found if old is None]
            self._assembly.reuse_all((at, old) for at, old in found if old)
        if unit.share and len(stale) > 1:
            self._rest = list(stale)
            return
        reader.prefetch(stale)
        step, mapper, assembly, clock = self._step, self._mapper, self._assembly, time.monotonic
        deadline, overdue = clock() + step.seconds, False
        # There may be millions of splits, so the usual way through this loop makes few calls.
        for number, at in enumerate(stale):
            if overdue:
                self._rest = list(stale[number:])
                return
            started, leaf = clock(), None
            if not (content := self._unless_kept(at) if assembly.may_reuse else reader.load(at)):
                continue
            try:
                whole = not (step.width or self._old.traced) or self._in_one_go(at, content)
                if whole:
                    self._called.add(at)
                    leaf = self._observed(mapper.leaf, step.calls > 0)
                if not leaf:
                    self._open_slow(at, content, mapper.stretches() if whole else [], started)
            finally:
                reader.unload()  # This raises if a `path` input has changed, so it comes first.
            if leaf:
                self._keep(at, content, leaf, clock() - started, slow=False)
            else:
                yield from self._calls_of(at)
                if not step.width:
                    self._let_go(at)  # To the next call, a `path` input is a side file.
                overdue = self._budget.spent()
            if not step.width:
                deadline += content.size * _SECONDS_PER_BYTE
                overdue = overdue or clock() > deadline

    def finish(self, merge: bool) -> Mapped:
        """Requires that every call has been settled."""
        for at, (split, content, unbegun, _) in list(self._open.items()):
            self._let_go(at)
            del self._open[at]
            if not self._unit.records and not split.missing():
                self._keep(at, content, split.leaf(), split.seconds, slow=True)
                continue
            if split.made:
                self._keep(at, content, split.partial_leaf(), split.seconds, True, complete=False)
            if unbegun:
                self._records.append(
                    Records(at, unbegun[::-1], len(split.records), content.size, content.digest)
                )
            split.seconds = 0
            _recent.clear()
            _recent[self._step.run, content.key] = split, content
        if merge and self._unit.whole and self._assembly.is_complete():
            return self._outcome(self._assembly.merged())
        return self.hand_in()

    def hand_in(self) -> Mapped:
        """The outcome with just the new leaves, not merged."""
        return self._outcome(self._assembly.part())

    def _unless_kept(self, at: int) -> Content | None:
        """Load the split, unless a kept leaf serves it."""
        reader = self._reader
        if (content := reader.known(at)) and self._reuse(at, content):
            return None
        begun = self._old.begun(reader.names[at], reader.stamps[at])
        earlier = (begun.detail.size, begun.digest) if begun and begun.detail else None
        content = reader.load(at, earlier)
        if begun and begun.digest != content.digest:
            self._rewritten.add(at)
        if not self._reuse(at, content):
            return content
        reader.unload()
        return None

    def _in_one_go(self, at: int, content: Content) -> bool:
        """Whether to map the loaded split whole, and not record by record."""
        by_record = self._step.width or self._old.has_traces(self._reader.names[at], content.key)
        return self._job.settings.tables or not by_record

    def _open_slow(self, at: int, content: Content, head: list[Stretch], started: float) -> None:
        """Go on with the loaded split record by record, after the `head` that has been mapped."""
        split = self._observed(SlowSplit, self._mapper)
        split.adopt(head, errors_too=True, stored=False)
        split.seconds = time.monotonic() - started if head else 0
        self._old.fill(split, self._reader.names[at], content.key)
        self._budget.calls += sum(stretch.length for stretch in head)
        self._open[at] = _Open(split, content, split.missing()[::-1], self._reader.hold())

    def _let_go(self, at: int) -> None:
        """If the split is a `path` input that has changed, forget its calls and raise."""
        with self._open[at].held or ExitStack():
            opened = self._open.pop(at)
        self._open[at] = opened

    def _reuse(self, at: int, content: Content) -> bool:
        if found := self._old.find(content.key):
            self._assembly.reuse(at, content, found)
        return found is not None

    def _continued(self, records: Records) -> Iterator[Call]:
        reader, at = self._reader, records.position
        recent = _recent.get((self._step.run, reader.key(at, records.digest)))
        if recent and recent[0].title == reader.title(at):
            split, content = recent
        else:
            content = reader.load(at, (records.size, records.digest))
            try:
                split = self._observed(SlowSplit, self._mapper)
            finally:
                reader.unload()
        # If the file has been rewritten, the unit that merges the batch will find what is missing.
        wanted = records.indexes[::-1] if content.digest == records.digest else []
        self._open[at] = _Open(split, content, wanted, None)
        yield from self._calls_of(at)

    def _calls_of(self, at: int) -> Iterator[Call]:
        split, _, unbegun, _ = self._open[at]
        # The one record of a split is not left to another unit, which could not hold its file.
        undivided = len(split.records) == 1 or at in self._rewritten
        while unbegun and (undivided or not self._budget.spent()):
            self._budget.calls += 1
            self._called.add(at)
            yield Call(split, unbegun.pop())

    def _observed(self, function: Callable[[Any], T], argument: Any) -> T:
        """For what calls the job's code, as reading does with a converter in COLUMNS."""
        mute = self._job.observer.mute
        mute(False)
        try:
            return function(argument)
        finally:
            mute(True)

    def _keep(
        self,
        at: int,
        content: Content,
        leaf: Leaf | ShortLeaf,
        seconds: float,
        slow: bool,
        complete: bool = True,
    ) -> None:
        if not isinstance(leaf, Leaf):
            return self._assembly.add_short(at, content, leaf, seconds)
        reader, detail = self._reader, None
        raised = tuple(skip.offset for skip in leaf.skips if skip.raised) if leaf.skips else ()
        if leaf.trace or raised:
            slow = slow and bool(leaf.trace)
            detail = Detail(self._step.run, content.size, raised, slow, complete)
        try:
            blob = leaf.encode()
        except (PicklingError, TypeError, AttributeError) as error:
            raise self._job.failure(error, "map", reader.title(at)) from None
        name, stamp, pairs = reader.names[at], reader.stamps[at], len(leaf.pairs)
        info = LeafInfo(name, stamp, content.digest, content.key, pairs, seconds, False, detail)
        self._assembly.add(at, info, leaf, blob)

    def _outcome(self, batch: Batch | None) -> Mapped:
        self._reader.confirm()
        names = [self._reader.names[at] for at in self._called]
        files = [name for name, part in names if type(part) is int]
        return Mapped(batch, self._rest, self._records, files, len(names) - len(files))
