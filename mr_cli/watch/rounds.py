"""The rounds of `mrun watch`: one warm session, until the configuration changes."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mr_cli.config import CONFIG_FILE, Options, resolve
from mr_cli.dependencies.look import differences, look, look_again
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.errors import MrunError, UsageError
from mr_cli.report import Listener, Report
from mr_cli.store.records import Dependencies
from mr_cli.watch.interests import Interests, interests_of

_CLOCK_SECONDS = 10


class View(Listener):
    targets: set[str]  # The names of the jobs that the user gave.

    def settled(self, failures: list[Report]) -> None:
        """These jobs fail, and not just for a moment. One comes before those that wait for it."""


class Rounds:
    def __init__(
        self, paths: list[str], selection: Sequence[str], flags: dict[str, Any], view: View
    ) -> None:
        self._paths, self._view = list(dict.fromkeys(paths)), view
        self._setup = Setup(view, selection, watching=True)
        self._configuration: Dependencies = {}
        for path in paths:
            self._note_configuration(resolve(path, flags).root)
        self._begin(flags)
        self._parameters_checked = False
        self._clock_read = time.time()

    @property
    def options(self) -> Options:
        return self._targets[0].options

    def close(self) -> None:
        self._session.close()

    def run(self, rescan: bool) -> list[Report]:
        try:
            self._reconfigure()
        except MrunError as error:
            return [Report.begin(stage.name, time.time()).failed(error) for stage in self._targets]
        self._expire_clocks(rescan)
        session = self._session
        with session.round():
            self._check_parameters()
            for stage in self._targets:
                with suppress(MrunError):  # Its report says so.
                    session.bring_up(stage)
        session.drop_unused()
        for stage in session.stages.values():
            self._note_configuration(stage.options.root)
        return list(session.reports.values())

    def interests(self) -> Interests:
        files = (path for _, path in self._configuration)
        return interests_of(self._session, files)

    def _begin(self, flags: dict[str, Any]) -> None:
        session = Session(flags, self._setup)
        targets = list(map(session.target, self._paths))
        if len({stage.store.paths for stage in targets}) < len(targets):
            raise UsageError("two of the jobs have one name. Watch each under its own --name.")
        if len(targets) > 1 and targets[0].options.changes:
            raise UsageError("a change stream holds one job's results. Watch each job by itself.")
        self._session, self._targets = session, targets
        self._view.targets = {stage.name for stage in targets}

    def _reconfigure(self) -> None:
        now = look_again(self._configuration, "/")
        if differences(self._configuration, now):
            self._session.close()
            self._begin({**self._session.flags, "full": False})
        self._configuration = now

    def _note_configuration(self, root: str) -> None:
        if (key := ("file", f"{root}/{CONFIG_FILE}")) not in self._configuration:
            self._configuration[key] = look(*key, root)

    def _expire_clocks(self, rescan: bool) -> None:
        """A constant such as `date.today()` changes without any file changing."""
        new_day = time.localtime()[:3] != time.localtime(self._clock_read)[:3]
        if new_day or (rescan and time.time() >= self._clock_read + _CLOCK_SECONDS):
            self._clock_read = time.time()
            for stage, job in self._session.jobs.items():
                if new_day or job.spec.loading_reads_clock:
                    self._session.warm.discard(stage)

    def _check_parameters(self) -> None:
        """Once: only a new command can mend a misspelt `--set`, but a later edit may be undone."""
        if not self._parameters_checked:
            try:
                jobs = list(map(self._session.load, self._targets))
            except (MrunError, OSError):
                return  # The round meets it again, and reports it.
            self._session.check_parameters(jobs)
            self._parameters_checked = True
