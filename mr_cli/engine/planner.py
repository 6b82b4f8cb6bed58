"""From a scan to the job's batches. Workers survey and cut the inputs, and this gathers the plan.

Batches end where the inputs before them say, so the first ones are *settled* long before the last
input is cut. They can be mapped meanwhile.
"""

from bisect import bisect_left
from collections import deque
from collections.abc import Mapping
from functools import cached_property
from itertools import accumulate
from typing import Any, NamedTuple

from mr_cli import formats
from mr_cli.dependencies.tracker import Tracker
from mr_cli.engine import plan
from mr_cli.engine.dispatch import Work
from mr_cli.engine.members import EarlierCuts, Found
from mr_cli.engine.scan import Inputs, mark_growing
from mr_cli.engine.stage import LoadedJob
from mr_cli.inputs import folder_at
from mr_cli.protocol.batches import Planned, file_batches
from mr_cli.protocol.steps import Cut, CutStep, CutUnit, SurveyStep
from mr_cli.protocol.tasks import Done
from mr_cli.store.records import KnownSplits

_MOST_TWINS = 16  # Only small files share their size with more, and those are quick to unpack.


class Plan(NamedTuple):
    inputs: int  # An archive counts as its members.
    batches: list[Planned]
    splits: dict[str, KnownSplits]  # Of the inputs that are not mapped whole.


class Planner:
    """Dispatch its `surveys` and `cuts`, and give it their answers, until it `is_complete`."""

    def __init__(
        self,
        job: LoadedJob,
        inputs: Inputs,
        known: Mapping[str, KnownSplits],
        *,
        spool: bool = True,
        mapped: bytes = b"",
        early: bool = False,
    ) -> None:
        """`spool` and `mapped` are those of `CutStep`. With `early`, batches are wanted at once."""
        self.inputs, self.early = inputs, early
        self.share = 0.0  # Of the inputs, about so much is in settled batches.
        self._job, self._known, self._planning = job, known, plan.planning_of(job)
        self._earlier = EarlierCuts(known, job.spec.settings.input)
        self._stamps = inputs.stamps  # Of the files that are planned here.
        self._surveyed: dict[int, list[Planned]] = {}  # By the number of the section.
        self._found: dict[str, Found] = {}
        self._uncut: dict[str, Cut | None] = {}  # With its first splits, if those are known.
        self._cut_units: list[CutUnit] = []
        self._settled: set[bytes] = set()
        self._sections = self._resume = 0  # How many sections, and how many files, are settled.
        sample, survey = job.stage.setup.sample, SurveyStep(self._planning)
        size = job.shape.split_bytes
        cut = CutStep(self._planning.place, size, 1 if sample else None, spool, mapped)
        self.surveys = Work(lambda: survey, deque(inputs.sections))
        self.cuts = Work(lambda: cut, deque(), goes_on=early and job.executor.slots > 1)
        if not self.surveys:
            self._begin_cutting()

    def is_complete(self) -> bool:
        return not (self.surveys or self.cuts)

    def cut_so_far(self) -> tuple[int, int]:
        """How many inputs workers have cut, and how many they are to."""
        return len(self._cut_units) - len(self._uncut), len(self._cut_units)

    def take(self, work: Work, units: list[Any], done: Done, tracker: Tracker | None) -> None:
        if tracker and work is self.cuts:  # Cutting may call a converter in COLUMNS.
            tracker.note(done.observations, mapping=True)
        if done.error:
            raise done.error
        answers = list(zip(units, done.outcomes))
        if done.ongoing_from is not None:
            unit, found = answers.pop()
            self._uncut[unit.name] = found[unit.name]
        for unit, outcome in answers:
            if work is self.cuts:
                self._found[unit.name] = outcome
                self._uncut.pop(unit.name, None)
            elif isinstance(outcome, dict):
                self._stamps |= outcome
            else:
                self._surveyed[unit.number] = outcome
        if work is self.surveys and not work:
            mark_growing(self._job, self._stamps)
            self._begin_cutting()

    def settled(self) -> list[Planned]:
        """Those batches that have been settled since the last call."""
        new = []
        while self._sections in self._surveyed:
            new += self._surveyed[self._sections]
            self._sections += 1
            self.share = self._sections / len(self.inputs.sections)
        if self._uncut and not self._sections:
            new += [batch for batch in self._before_uncut() if batch.listing not in self._settled]
            self._settled.update(batch.listing for batch in new)
        return new

    @cached_property
    def plan(self) -> Plan:
        """Requires that it is complete."""
        stamps, units = self._stamps, self._cut_units
        folder_at(self._planning.place).confirm((unit.name, unit.stamp) for unit in units)
        splits = {name: cut for found in self._found.values() for name, cut in found.items()}
        surveyed = [batch for some in self._surveyed.values() for batch in some]
        files = len(stamps) + sum(batch.length for batch in surveyed)
        inputs = self.inputs.number if self._job.after else files
        for name, found in self._found.items():
            if name in found and not found[name].splits:  # An archive, with its members.
                inputs += len(found) - 2
                stamps.update(dict.fromkeys(found, self._earlier.archive_stamp(stamps[name])))
        batches = plan.batches(self._job, stamps, splits, surveyed)
        return Plan(inputs, batches, plan.known_splits(stamps, splits))

    def _begin_cutting(self) -> None:
        """Cut the inputs that are large or packed, unless their stamps are the known ones."""
        job, stamps, known = self._job, self._stamps, self._known
        if (kind := job.spec.settings.format) in ("bytes", "path"):
            return
        suspects = stamps.keys() & (stamps if job.stage.inspects_inputs else known).keys()
        units = self._cut_units
        for name in sorted(formats.needing_cuts(stamps, kind, job.shape.split_bytes) | suspects):
            if found := self._earlier.found(name, stamps[name]):
                self._found[name] = found
            else:
                old = known[name].splits if name in known else []
                units.append(CutUnit(name, stamps[name], old, {}))
        if units:
            # Hashing a large file takes as long as starting the workers that come next.
            job.executor.expect(len(units), sum(unit.stamp[0] for unit in units))
            self._add_twins(units)
            self._uncut = dict.fromkeys(unit.name for unit in units)
            # Either the first batches are settled soonest, or no core is left with a long file.
            self.cuts.queue += units if self.early else sorted(units, key=lambda u: -u.stamp[0])

    def _add_twins(self, units: list[CutUnit]) -> None:
        by_size: dict[int, list[str]] = {}
        known, spec = self._known, self._job.spec
        for name, old in known.items():
            if old.digest:
                by_size.setdefault(old.stamp[0], []).append(name)
        for unit in units:
            alike = by_size.get(unit.stamp[0], [])[:_MOST_TWINS]
            for name in [*alike, unit.name] if unit.name in known else alike:
                serves = name == unit.name or not (spec.sees_name or spec.reads_by_name)
                if serves and (digest := known[name].digest):
                    unit.twins[digest] = known[name].splits

    def _before_uncut(self) -> list[Planned]:
        """The batches up to the first split that is still unknown, but for the last of them."""
        names, (first, begun) = self._names, next(iter(self._uncut.items()))
        size = sum(stored.split.length for stored in begun.splits) if begun else 0
        # Until a file has filled a batch, it may yet prove small enough to share its neighbours'.
        counts = bool(begun and len(begun.splits) > 1 and size > self._job.shape.batch_bytes)
        some = names[self._resume : bisect_left(names, first) + counts]
        cuts = {name: cut for name in some for name, cut in self._found.get(name, {}).items()}
        if any(not cut.splits for cut in cuts.values()):
            return []  # An archive's members may sort among the inputs that follow it.
        cuts |= {first: begun} if begun and counts else {}
        batches = file_batches(self._planning, {name: self._stamps[name] for name in some}, cuts)
        # Planning can begin afresh wherever a batch and a file begin together.
        starts = [name for name, number in (batch.first for batch in batches) if number <= 0]
        self._resume = bisect_left(names, starts[-1]) if starts else self._resume
        before = self._sizes[bisect_left(names, first)] + min(size, self._stamps[first][0])
        self.share = before / max(self._sizes[-1], 1)
        return batches[:-1]

    @cached_property
    def _names(self) -> list[str]:
        return sorted(self._stamps)

    @cached_property
    def _sizes(self) -> list[int]:
        """The bytes of all the files before each."""
        return list(accumulate((self._stamps[name][0] for name in self._names), initial=0))
