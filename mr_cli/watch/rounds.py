"""The rounds of `mrun watch`: one warm session, until the configuration changes."""

import time
from collections.abc import Sequence
from typing import Any

from mr_cli.base.config import CONFIG_FILE, Options, resolve
from mr_cli.base.errors import MrunError
from mr_cli.dependencies.compare import differences
from mr_cli.dependencies.look import look, look_again
from mr_cli.engine.discovery import all_jobs, jobs_in
from mr_cli.engine.report import Listener, Report
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.store.records import Dependencies
from mr_cli.watch.interests import Interests, interests_of

_CLOCK_SECONDS = 10  # How often a job whose top level reads the clock is loaded again.


class WatchListener(Listener):
    targets: set[str]  # The names of the jobs that the user gave.

    def settled(self, failures: list[Report]) -> None:
        """Gets a round's lasting failures, each job before those that depend on it."""


class Rounds:
    def __init__(
        self, paths: list[str], selection: Sequence[str], flags: dict[str, Any], view: WatchListener
    ) -> None:
        """No `paths` stands for all the jobs that the project has at each round."""
        self._root = None if paths else resolve(None, flags).root
        paths = all_jobs(self._root) if self._root else paths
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
            # A `--set` that no job takes is checked only once. If an edit removes the parameter
            # later, the watch goes on, since the edit may be undone.
            if not self._parameters_checked:
                self._parameters_checked = session.check_shared_parameters(self._targets)
            session.bring_up_all(self._targets)
        session.drop_unused()
        for stage in session.stages.values():
            self._note_configuration(stage.options.root)
        return list(session.reports.values())

    def interests(self) -> Interests:
        files = (path for _, path in self._configuration)
        interests = interests_of(self._session, files)
        if self._root:
            interests.globs.add((f"{self._root}/jobs", "*.py"))
        return interests

    def _begin(self, flags: dict[str, Any]) -> None:
        self._aim(Session(flags, self._setup), self._paths)

    def _aim(self, session: Session, paths: list[str]) -> None:
        targets = session.targets(paths)
        self._session, self._paths, self._targets = session, paths, targets
        self._view.targets = {stage.name for stage in targets}

    def _reconfigure(self) -> None:
        if self._root and (paths := jobs_in(self._root)) and paths != self._paths:
            self._aim(self._session, paths)
        now = look_again(self._configuration, "/")
        if differences(self._configuration, now):
            self._session.close()
            self._begin({**self._session.flags, "full": False, "keep_answers": False})
        self._configuration = now

    def _note_configuration(self, root: str) -> None:
        if (key := ("file", f"{root}/{CONFIG_FILE}")) not in self._configuration:
            self._configuration[key] = look(*key, root)

    def _expire_clocks(self, rescan: bool) -> None:
        """Have jobs loaded again, since a constant such as `date.today()` changes by itself."""
        new_day = time.localtime()[:3] != time.localtime(self._clock_read)[:3]
        if new_day or (rescan and time.time() >= self._clock_read + _CLOCK_SECONDS):
            self._clock_read = time.time()
            for stage, job in self._session.jobs.items():
                if new_day or job.spec.loading_reads_clock:
                    self._session.warm.discard(stage)
