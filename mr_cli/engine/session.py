"""Bringing chains up to date: in a *round* each job runs at most once, the earlier ones first."""

import os
import time
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from typing import Any

from mr_cli.base import config
from mr_cli.base.errors import (
    BusyError,
    ChangedError,
    DamagedError,
    MrunError,
    NeedsCuttingError,
    UsageError,
    as_mrun_error,
)
from mr_cli.engine.chains import Chains
from mr_cli.engine.report import Report
from mr_cli.engine.run import Demands, Run
from mr_cli.engine.stage import LoadedJob, Setup, Stage
from mr_cli.executors.base import ATTEMPTS
from mr_cli.outputs import output_named
from mr_cli.protocol.job import JobRef
from mr_cli.store import health
from mr_cli.store.results import Snapshot

_SETTLE_SECONDS = 0.02  # Lets the program that is changing a file finish.


class Session(Chains):
    """When watching, it keeps workers warm from one round to the next."""

    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        super().__init__(flags, setup)
        self.reports: dict[Stage, Report] = {}  # Of this round, in the order of their ends.
        self._errors: dict[Stage, MrunError] = {}
        self._begun: dict[Stage, Report] = {}  # A report goes on through all attempts.
        self._mapped: dict[Stage, set[str]] = {}  # So does the set of its mapped files.
        self._retries: Counter[Stage] = Counter()
        self._running: Stage | None = None
        self._damage: dict[Stage, str] = {}  # Why each of these must be rebuilt.
        self._started_over: set[Stage] = set()
        self._succeeded: set[Stage] = set()
        self._pins = ExitStack()
        self._tally, self._tally_file = "", ExitStack()  # It counts calls for --max-calls.
        self._began = time.time()  # Of the next job's run, whose time includes loading it.

    def close(self) -> None:
        super().close()
        self._tally_file.close()

    def adjusted(self, stage: Stage, ref: JobRef) -> JobRef:
        most = stage.options.max_calls
        if most is not None and not os.path.exists(self._tally):
            from tempfile import NamedTemporaryFile

            file = NamedTemporaryFile(prefix="mrun-")  # noqa: SIM115
            self._tally = self._tally_file.enter_context(file).name
        return ref._replace(
            keep_answers=stage.options.keep_answers and stage not in self._succeeded,
            most_calls=None if most is None else (most, self._tally),
        )

    def run(self, path: str) -> Report:
        with self.round():
            return self.bring_up(self.target(path), alone=True)

    @contextmanager
    def round(self) -> Iterator[None]:
        """Until the round ends, no other process removes the segments of a job that has run."""
        self.reports, self._errors, self._begun, self._began = {}, {}, {}, time.time()
        self._retries.clear()
        self._mapped.clear()
        with self._pins:
            yield

    def check_shared_parameters(self, targets: list[Stage]) -> bool:
        """Some job must read each. Tell whether that could be checked, for all must load."""
        if config.given_parameters(self.flags):
            try:
                jobs = [self.load(self.held(stage)) for stage in targets]
            except (MrunError, OSError):
                return False  # The round meets it again, and reports it.
            self.check_parameters(jobs)
        return True

    def bring_up_all(self, targets: list[Stage]) -> dict[Stage, MrunError]:
        """A job that fails stops only those that read it. Return the errors, the causes first."""
        for stage in targets:
            with suppress(MrunError):
                self.bring_up(self.held(stage), alone=False)
            if not self.setup.watching:
                self.end_workers()
        return self._errors

    def bring_up(self, target: Stage, alone: bool) -> Report:
        """Run the job's chain. This is the one place where a failed run is tried again."""
        wait = target.options.wait or self.setup.watching
        while True:
            self._running = None
            try:
                with as_mrun_error():
                    job = self.load(target)
                    if alone:
                        self.check_parameters([job])
                    self.check_selection(job)
                    return self._update(job, wait)
            except MrunError as error:
                failed = self._running or target
                if not self._prepare_retry(failed, error):
                    if isinstance(error, ChangedError):
                        error = MrunError(f"{error} keeps changing while it is read")
                    self._fail([failed, target], error)
                    raise error from error.__cause__
                wait = True  # Another run may take the lock between two attempts.

    def side_results(self, job: LoadedJob) -> Snapshot:
        self._update(job, wait=True)
        return job.stage.results()

    def _update(self, job: LoadedJob, wait: bool) -> Report:
        stage, store = job.stage, job.stage.store
        if stage in self._errors:
            raise self._errors[stage]
        if stage not in self.reports:
            if any(other.stage.store.paths == store.paths for other in job.chain()[:-1]):
                raise UsageError(f"two jobs of one chain have the name {stage.name}")
            # Later jobs are locked before earlier ones, so no two runs wait for each other.
            with store.locked(self.setup.listener.note if wait else None):
                job = self.load(stage)  # It may have been edited while we waited for the lock.
                output_named(job.spec.settings.output, job.spec.settings.parts).check()
                for earlier in job.after:
                    self._update(earlier, wait=True)
                self._attempt(job)
                self._pins.enter_context(store.pinned())
            if not self.setup.watching:
                job.executor.close()
        return self.reports[stage]

    def _attempt(self, job: LoadedJob) -> None:
        self._running = stage = job.stage
        report = self._begun.setdefault(stage, Report.begin(stage.name, self._began))
        full = stage.options.full and stage not in self._started_over
        repeated, last = stage in self._succeeded, self._retries[stage] + 1 >= ATTEMPTS
        demands = Demands(full, stage.options.retry_skipped and not repeated, repeated, last)
        try:
            with as_mrun_error(), health.running(stage.store.paths):
                if stage in self._damage:
                    why = self._damage[stage]
                    self.setup.listener.warn(f"{why}. Rebuilding {stage.name} from its inputs.")
                    stage.store.discard(rebuilding=True)
                    del self._damage[stage]
                Run(job, report, demands, self._mapped.setdefault(stage, set())).execute()
        except MrunError:
            stage.store.check_intact()  # A deleted store explains any other error.
            raise
        finally:
            if report.reason:
                self._started_over.add(stage)
        self._succeeded.add(stage)
        if job.ref.keep_answers:  # That holds for today's code, and not for a watch's later edits.
            self.warm.discard(stage)
        stage.inspects_inputs = False
        self.reports[stage], self._running, self._began = report, None, time.time()

    def _prepare_retry(self, failed: Stage, error: MrunError) -> bool:
        """Tell whether another attempt may get past the error."""
        if isinstance(error, NeedsCuttingError) and not failed.inspects_inputs:
            failed.inspects_inputs = True
            return True
        self._retries[failed] += 1
        retries = self._retries[failed]
        if isinstance(error, ChangedError) and retries <= ATTEMPTS:
            self.setup.listener.note(f"{failed.name}: {error} changed during the run; going on", 1)
            time.sleep(_SETTLE_SECONDS * retries)
            return True
        if isinstance(error, DamagedError) and retries < ATTEMPTS:
            owners = (s for s in self.stages.values() if s.store.segments.place == error.segments)
            if owner := next(owners, None) if error.segments else self._running:
                self._damage[owner] = str(error)
                if self.reports.pop(owner, None):
                    del self._begun[owner], self._mapped[owner]
                return True
        return False

    def _fail(self, stages: list[Stage], error: MrunError) -> None:
        for stage in stages:
            if stage not in self.reports:
                report = self._begun.get(stage) or Report.begin(stage.name, self._began)
                self.reports[stage], self._errors[stage] = report.failed(error), error
                if not isinstance(error, BusyError):  # The other run will tell how it went.
                    with suppress(UsageError):  # The store is another job's.
                        stage.check_owner()
                        health.note_failure(stage.store.paths, str(error))
                self.setup.listener.finished(report, None)
        self._began = time.time()
