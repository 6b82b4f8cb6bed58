"""What `mrun watch` shows: a live view in a terminal, and otherwise a line for each update."""

import os
import stat
import sys
import time
from collections import deque
from collections.abc import Sequence
from contextlib import closing
from typing import Any

from mr_cli.base import config
from mr_cli.cli.console import Console, summary
from mr_cli.engine.report import Count, Report
from mr_cli.store.results import Delta
from mr_cli.watch.loop import watch
from mr_cli.watch.rounds import Rounds, WatchListener

_REMEMBERED = 1000  # So many errors and warnings are remembered, so as not to repeat them.


def keep_current(paths: list[str], selection: Sequence[str], flags: dict[str, Any]) -> None:
    """No `paths` stands for all jobs."""
    options = config.resolve(paths[0] if paths else None, flags)
    writes = options.changes or options.json
    piped = writes and stat.S_IFMT(os.fstat(1).st_mode) in (stat.S_IFIFO, stat.S_IFSOCK)
    # Lines on the same terminal would tear the live view.
    live = sys.stderr.isatty() and not options.quiet and not writes
    with (
        closing(_WatchConsole(options, live)) as console,
        closing(Rounds(paths, selection, flags, console)) as rounds,
    ):
        watch(rounds, console, 1 if piped else None)


class _WatchConsole(Console, WatchListener):
    """Tells each change, error and warning once, and nothing of a round that finds none."""

    def __init__(self, options: config.Options, live: bool) -> None:
        super().__init__(options)
        self.live = False  # No progress bars.
        self._board = None
        if live:
            from mr_cli.cli.board import Board

            self._board = Board()
        # The digest of the results that were last shown, by job.
        self._digests: dict[str, str | None] = {}
        # The errors shown since each job last succeeded. With two bad inputs, rounds may fail on
        # either one, so the last error alone would not do.
        self._errors: dict[str, deque[str | None]] = {}
        self._warnings: deque[str] = deque(maxlen=_REMEMBERED)

    def phase(self, job: str, name: str, total: int) -> None:
        if self._board:
            self._board.phase(job, name, total)
        else:
            super().phase(job, name, total)

    def advance(self, units: float, counts: Sequence[Count] = ()) -> None:
        if self._board:
            self._board.advance(units, counts)
        else:
            super().advance(units, counts)

    def reason(self, job: str, reason: str) -> None:
        """Show nothing now. `finished` puts the reason in the update's line."""

    def note(self, text: str, level: int = 0) -> None:
        super().note(_stamped(text), level)

    def warn(self, text: str) -> None:
        if text not in self._warnings:
            self._warnings.append(text)
            self.echo(_stamped(f"warning: {text}"))

    def echo(self, text: str) -> None:
        if self._board:
            self._board.print(text)
        else:
            super().echo(text)

    def finished(self, report: Report, delta: Delta | None) -> None:
        if delta is None:
            return  # `settled` shows the failure, unless it passes at once.
        job = report.job
        recovered, told = self._errors.pop(job, None), self._digests.get(job)
        if told == report.digest and not (report.mapped or report.reduced or recovered):
            return
        # Another process may have run the job since, and its changes were not told here.
        self.output(report, delta, since=told or self.options.since or "")
        self._digests[job] = report.digest
        if self._board:
            self._board.updated(report, delta)
        else:
            why = f"{report.reason}: " if report.reason else ""
            self.note(f"{job}: {why}{summary(report)}")

    def settled(self, failures: list[Report]) -> None:
        errors: dict[str, str] = {}
        causes: dict[str | None, str] = {}
        for report in failures:
            cause = causes.setdefault(report.error, report.job)
            errors[report.job] = str(report.error) if cause == report.job else f"as in {cause}"
            told = self._errors.setdefault(report.job, deque(maxlen=_REMEMBERED))
            if report.error not in told:
                told.append(report.error)
                self.output(report, None)
                if not self._board:
                    self.echo(_stamped(f"{report.job}: error: {errors[report.job]}"))
        if self._board:
            self._board.settled(errors)

    def close(self) -> None:
        if self._board:
            self._board.close()


def _stamped(text: str) -> str:
    return f"{time.strftime('%Y-%m-%d %H:%M:%S')} {text}"
