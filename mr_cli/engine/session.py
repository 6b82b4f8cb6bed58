"""Bringing chains up to date: in a *round* each job runs at most once, the earlier ones first."""

import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

from mr_cli.engine.attempts import as_mrun_error, note_failure, run_to_end
from mr_cli.engine.chains import Chains
from mr_cli.engine.link import Link, Setup
from mr_cli.errors import DamagedError, MrunError, UsageError
from mr_cli.executors.base import ATTEMPTS
from mr_cli.report import Report
from mr_cli.store.results import Table


class Session(Chains):
    """When watching, it keeps workers warm from one round to the next."""

    def __init__(self, flags: Mapping[str, Any], setup: Setup) -> None:
        super().__init__(flags, setup)
        self.reports: dict[Link, Report] = {}  # Of this round, in the order of their ends.
        self._errors: dict[Link, MrunError] = {}
        self._pins = ExitStack()
        self._began = time.time()  # Of the next job's run, whose time includes loading it.

    def run(self, path: str) -> Report:
        with self.round():
            return self.bring_up(self.target(path))

    @contextmanager
    def round(self) -> Iterator[None]:
        """Until it ends, no other process removes the segments of a job that has run."""
        self.reports, self._errors, self._began = {}, {}, time.time()
        with self._pins:
            yield

    def bring_up(self, link: Link) -> Report:
        """Run the job's chain. Every failure is told to the listener as a report of the job."""
        report = Report.begin(link.name, time.time())
        try:
            with as_mrun_error():
                for _ in range(ATTEMPTS - 1):
                    try:
                        return self._check_and_update(link)
                    except DamagedError as error:
                        if not self._condemn(error):
                            raise
                return self._check_and_update(link)
        except MrunError as error:
            if link not in self.reports:
                self._fail(link, report, error)
            raise

    def side_table(self, link: Link) -> Table:
        self._update(link, wait=True)
        return link.table()

    def _check_and_update(self, link: Link) -> Report:
        self.load(link)
        if not self.setup.watching:  # A watch checks all its jobs together.
            self.check_parameters([link])
        self.check_selection(link)
        return self._update(link, wait=link.options.wait or self.setup.watching)

    def _update(self, link: Link, wait: bool) -> Report:
        if link in self._errors:
            raise self._errors[link]
        if link not in self.reports:
            store = link.store
            if any(other.store.folder == store.folder for other in self.chain(link)[:-1]):
                raise UsageError(f"two jobs of one chain have the name {link.name}")
            waiting = self.setup.listener.note if wait else None
            # Later jobs are locked before earlier ones, so no two runs wait for each other.
            with as_mrun_error(), store.locked(link.name, waiting):
                self._run(link)
                self._pins.enter_context(store.pinned())
            if not self.setup.watching:
                link.executor.close()
        return self.reports[link]

    def _run(self, link: Link) -> None:
        self._prepare(link)
        report = Report.begin(link.name, self._began)
        try:
            run_to_end(link, report, partial(self._prepare, link))
        except MrunError as error:
            if not isinstance(error, DamagedError):  # Which `bring_up` may yet mend.
                self._fail(link, report, error)
            raise
        self.reports[link], self._began = report, time.time()

    def _prepare(self, link: Link) -> None:
        self.load(link)  # It may have been edited while we waited for its lock.
        for earlier in link.after:
            self._update(earlier, wait=True)

    def _condemn(self, error: DamagedError) -> bool:
        """Have the earlier job whose segments are damaged rebuilt."""
        for link in self.links.values():
            if link.store.segments.place == error.segments:
                link.damage = str(error)
                self.reports.pop(link, None)
                return True
        return False

    def _fail(self, link: Link, report: Report, error: MrunError) -> None:
        note_failure(report, error)
        self.reports[link], self._errors[link], self._began = report, error, time.time()
        self.setup.listener.finished(report, None)
