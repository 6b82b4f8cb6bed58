"""Looking at jobs without running them. It takes no run's lock, and writes nothing."""

import os
from collections.abc import Mapping
from contextlib import ExitStack
from functools import cache
from typing import Any

from mr_cli.base import config
from mr_cli.base.disk import Disk
from mr_cli.base.errors import DamagedError, MrunError, UsageError
from mr_cli.base.text import counted, listed, shown
from mr_cli.engine.chains import Chains
from mr_cli.engine.pending import pending
from mr_cli.engine.publishing import results_publication
from mr_cli.engine.report import FIRST_RUN
from mr_cli.engine.stage import LoadedJob, Setup, Stage
from mr_cli.engine.verdict import judge
from mr_cli.executors.base import Executor
from mr_cli.executors.pool import Pool
from mr_cli.protocol.job import JobRef
from mr_cli.store.results import Snapshot
from mr_cli.store.store import Store


class NeverRunError(MrunError):
    """A job has no results yet."""

    job = ""


class Inspector(Chains):
    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        super().__init__(flags, setup)
        self._open = ExitStack()
        self._opened: set[Stage] = set()
        self.cleaned: Stage | None = None  # Loading this job removes its memos' old answers.
        self.reasons = cache(self._reasons)

    def close(self) -> None:
        super().close()
        self._open.close()

    def executor(self, stage: Stage) -> Executor:
        return Pool(stage.options.workers, lambda text: None)

    def adjusted(self, stage: Stage, ref: JobRef) -> JobRef:
        return ref._replace(inspected=True, drop_old_answers=stage is self.cleaned)

    def open(self, stage: Stage) -> Store:
        """The job's store as it is now. Its segments stay until `close`."""
        if stage not in self._opened:
            try:
                self._open.enter_context(stage.store.reading())
            except DamagedError as error:
                raise MrunError(f"{error}. The next run rebuilds it.") from None
            self._opened.add(stage)
        stage.check_owner()
        return stage.store

    def results(self, stage: Stage) -> Snapshot:
        if not self.open(stage).state.output:
            named = f" --name {stage.name}" if stage.name != stage.stem else ""
            command = f"mrun {shown(stage.path)}{named}"
            error = NeverRunError(f"{stage.name} has no results yet. Run `{command}`.")
            error.job = stage.name
            raise error
        return stage.results()

    def side_results(self, job: LoadedJob) -> Snapshot:
        return self.results(job.stage)

    def _reasons(self, stage: Stage) -> list[str]:
        """Why a run would map or reduce anything, as the run itself would say it."""
        store = self.open(stage)
        try:
            job = self.load(stage)
            behind = [other.stage.name for other in job.chain()[:-1] if self.reasons(other.stage)]
        except NeverRunError as error:  # The job cannot even load without that side input.
            behind = [error.job]
        if behind:
            return [f"{listed(behind)} must run first"] if store.generations else [FIRST_RUN]
        verdict = judge(job, full=False)
        same = verdict.generation == store.state.generation
        return [*filter(None, [verdict.reason]), *(pending(job) if same else [])]

    def repairs(self, stage: Stage) -> list[str]:
        """Why a run would write results though nothing else has changed."""
        store = self.open(stage)
        if not store.state.output:
            return []
        try:
            store.check_segments()
        except DamagedError as error:
            return [f"{error}, so the store is rebuilt"]
        if wrong := results_publication(stage, store.state).survey():
            return [f"{counted(len(wrong), 'result file')} to restore: {listed(wrong, 2)}"]
        return []


def locate(word: str, flags: Mapping[str, Any]) -> tuple[str, dict[str, Any]]:
    """The file and flags of a job that is given by its path, or by the name of its results."""
    try:
        return config.find_job(word, flags), dict(flags)
    except UsageError:
        options, name = config.resolve(None, flags), config.job_stem(word)
        with Store(options.layout.store(name), None, Disk()).reading() as store:
            if not store.get("owner"):
                raise
            path = os.path.normpath(f"{options.root}/{store.get('owner')}")
        return path, {**flags, "root": options.root, "name": name}


def repeatable(stage: Stage) -> bool:
    """Whether the job's file and name say all about how it was run."""
    partial = stage.name != stage.stem and stage.name.endswith((".selected", f".{stage.stem}"))
    return os.path.isfile(stage.path) and not partial
