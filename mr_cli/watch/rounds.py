"""The rounds of `mrun watch`: one warm session, for as long as the configuration stands."""

import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from mr_cli.config import CONFIG_FILE, Options, resolve
from mr_cli.engine.attempts import note_failure
from mr_cli.engine.link import Setup
from mr_cli.engine.session import Session
from mr_cli.errors import MrunError, UsageError
from mr_cli.job.dependencies import differences, look, look_again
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
            reports = [Report.begin(link.name, time.time()) for link in self._targets]
            for report in reports:
                note_failure(report, error)
            return reports
        self._expire_clocks(rescan)
        session = self._session
        with session.round():
            self._check_parameters()
            for link in self._targets:
                with suppress(MrunError):  # Its report says so.
                    session.bring_up(link)
        session.drop_unused()
        for link in session.links.values():
            self._note_configuration(link.options.root)
        return list(session.reports.values())

    def interests(self) -> Interests:
        files = (path for _, path in self._configuration)
        return interests_of(self._session.links.values(), files)

    def _begin(self, flags: dict[str, Any]) -> None:
        session = Session(flags, self._setup)
        targets = list(map(session.target, self._paths))
        if len({link.store.folder for link in targets}) < len(targets):
            raise UsageError("two of the jobs have one name. Watch each under its own --name.")
        if len(targets) > 1 and targets[0].options.changes:
            raise UsageError("a change stream holds one job's results. Watch each job by itself.")
        self._session, self._targets = session, targets
        self._view.targets = {link.name for link in targets}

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
            for link in self._session.links.values():
                link.loaded = link.loaded and not (new_day or link.spec.timely)

    def _check_parameters(self) -> None:
        """Once: only a new command can mend a misspelt `--set`, but a later edit may be undone."""
        if not self._parameters_checked:
            try:
                for link in self._targets:
                    self._session.load(link)
            except (MrunError, OSError):
                return  # The round meets it again, and reports it.
            self._session.check_parameters(self._targets)
            self._parameters_checked = True
