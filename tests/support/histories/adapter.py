"""Runs the engine at a tiny scale. No other module of the model test uses mrun's internals."""

import errno
from contextlib import ExitStack, closing
from itertools import count
from typing import NamedTuple
from unittest.mock import patch

from mr_cli import MrunError
from mr_cli.base.disk import Disk
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.skips import located, skips_of
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.outputs.results import TableResults
from mr_cli.protocol.shape import Shape

TINY = Shape(
    split_bytes=24,
    batch_bytes=64,
    batch_splits=2,
    node_values=4,
    fan_out=4,
    page_rows=3,
    page_bytes=200,
)
SEARCH_ALWAYS = {"_LEAST_INDEXED": 1, "_SEARCHED_SHARE": 99, "_COMPARED_AT_ONCE": 1}
PLANTED = "a planted failure"


class Abort(NamedTuple):
    """Ends a run at an event: a call of `map` or `reduce`, `progress`, or a `disk` rename."""

    event: str
    after: int  # How many such events pass first.


class Finished(NamedTuple):
    """What one job's successful run left."""

    report: dict
    changes: list  # The old and the new line of each result that differs.
    results: dict
    skips: list
    partitions: int


class Outcome(NamedTuple):
    finished: dict  # By job, the earlier ones first.
    calls: list  # The job and the two arguments of each call of `map` in this process.
    aborted: bool


def run(path, *, inline=True, hasty=False, slow=False, abort=None, **options):
    """Run a job's chain.

    With `hasty`, workers plan the batches, and hand each in one split at a time. With `slow`, every
    split counts as slow after its first record, so that it is mapped record by record.
    """
    trap, calls, aborted = _Trap(abort), [], False
    recorder = _Recorder(trap)
    setup = Setup(recorder, shape=TINY, disk=_Disk(trap) if inline else Disk())
    with ExitStack() as stack:
        session = stack.enter_context(closing(Session({"allow_empty": True, **options}, setup)))
        stack.enter_context(patch("mr_cli.engine.mapping.task_seconds", lambda _: 10 - 11 * hasty))
        if hasty:
            stack.enter_context(patch("mr_cli.engine.scan._SURVEYED_FILES", 0))
        if slow:
            stack.enter_context(patch("mr_cli.worker.map.pace._LONG_CALL_SECONDS", -1))
        if inline:
            session.executor = lambda stage: _inline(stage, trap, calls)
            # Two partitions at first, so that each holds many keys when it splits.
            stack.enter_context(patch("mr_cli.engine.phases.Phases._least_depth", lambda _: 1))
            stack.enter_context(patch.multiple("mr_cli.store.blocks", **SEARCH_ALWAYS))
            stack.enter_context(
                patch.multiple("mr_cli.store.groups", _PAIRS_PER_PART=1, _CACHED_KEYS=3)
            )
        try:
            session.run(str(path))
        except (MrunError, KeyboardInterrupt) as error:
            if PLANTED not in str(error):
                raise
            aborted = True
        stages = {stage.name: stage for stage in session.stages.values()}
        finished = {job: _finished(stages[job], *told) for job, told in recorder.told.items()}
    assert aborted == trap.sprung, "a failure went unreported"
    return Outcome(finished, calls, aborted)


def _finished(stage, report, changes):
    results = dict(TableResults(stage.results()).items())
    if stage.results().parts:
        results = {key: part.to_dicts() for key, part in results.items()}
    skips = located(skips_of(stage.store.committed()), stage.store.state.splits)
    return Finished(report, changes, results, skips, len(stage.store.state.partitions))


def _inline(stage, trap, calls):
    """In this process, for speed, but dividing its work as for several workers."""

    def trapped(job, event, function):
        def call(first, second):
            if job.checking:
                return function(first, second)
            if event == "map":
                calls.append((stage.name, repr(first), repr(second)))
            trap.passes(event, MemoryError(PLANTED))  # MAX_BAD_RECORDS never skips this kind.
            return function(first, second)

        return call

    def loaded(job):
        job.map = trapped(job, "map", job.map)
        job.reduce = job.reduce and trapped(job, "reduce", job.reduce)
        job.reduce_table = job.reduce_table and trapped(job, "reduce", job.reduce_table)
        job.combine = job.combine and trapped(job, "reduce", job.combine)

    executor = Inline(loaded)
    executor.slots = stage.options.workers
    return executor


class _Trap:
    def __init__(self, abort):
        self.sprung = False
        self._abort, self._passed = abort, count()

    def passes(self, event, error):
        if self._abort and event == self._abort.event and next(self._passed) == self._abort.after:
            self.sprung = True
            raise error


class _Recorder(Listener):
    def __init__(self, trap):
        self.told, self._trap = {}, trap

    def advance(self, units, counts=()):
        self._trap.passes("progress", KeyboardInterrupt(PLANTED))

    def finished(self, report, delta):
        if report.ok:
            self.told[report.job] = report, list(delta.changes())

    def warn(self, text):
        assert " skipped " in text, text


class _Disk(Disk):
    def __init__(self, trap):
        self._trap = trap

    def sync(self, paths):
        """No history loses power, and syncing is slow."""

    def rename(self, old, new):
        self._trap.passes("disk", OSError(errno.EIO, PLANTED, new))
        super().rename(old, new)
