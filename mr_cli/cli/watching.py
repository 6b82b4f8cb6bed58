"""What `mrun watch` shows: a live view in a terminal, and otherwise a line for each update."""

from __future__ import annotations

import os
import stat
import sys
import time
from collections.abc import Sequence
from contextlib import closing
from typing import TYPE_CHECKING, Any

from mr_cli import config
from mr_cli.cli.console import Console, summary
from mr_cli.report import Report
from mr_cli.store.pages import digest_of
from mr_cli.store.results import Delta
from mr_cli.watch.loop import Watch

if TYPE_CHECKING:
    from mr_cli.cli.board import Board


def keep_current(paths: list[str], selection: Sequence[str], flags: dict[str, Any]) -> None:
    options = config.resolve(paths[0], flags)
    console = _WatchConsole(options)
    suffix = ".selected" if selection else ""
    for path in paths:
        console.targets.add(config.resolve(path, flags).name or config.job_stem(path) + suffix)
    writes = options.changes or options.json
    piped = writes and not stat.S_ISREG(os.fstat(1).st_mode) and not sys.stdout.isatty()
    with closing(console):
        Watch(paths, selection, flags, console, console.failed).forever(1 if piped else None)


class _WatchConsole(Console):
    """Tells each change once, and nothing of a round that finds none."""

    def __init__(self, options: config.Options) -> None:
        super().__init__(options)
        self._board: Board | None = None
        if self.live:
            from mr_cli.cli.board import Board

            self._board, self.live = Board(), False
        self._digests: dict[str, str | None] = {}  # Of the results that were last told.
        self._errors: dict[str, str] = {}
        self._failures: dict[str, Report] = {}
        self._warnings: set[str] = set()
        self._warned_before: set[str] = set()

    def phase(self, job: str, name: str, total: int) -> None:
        super().phase(job, name, total)
        if self._board:
            self._board.phase(job, name, total)

    def advance(self, units: int, items: int | None = None) -> None:
        self._board.advance(units) if self._board else super().advance(units)

    def reason(self, job: str, reason: str) -> None:
        """It is part of the update's one line."""

    def warn(self, text: str) -> None:
        if text not in self._warned_before:
            super().warn(text)
        self._warnings.add(text)

    def echo(self, text: str) -> None:
        self._board.print(text) if self._board else super().echo(text)

    def finished(self, report: Report, delta: Delta | None) -> None:
        job = report.job
        if delta is None:
            self._failures[job] = report
            return
        recovered = self._errors.pop(job, None)
        told = self._digests.get(job)
        self._digests[job] = report.digest
        if told == report.digest and not (report.mapped or report.reduced or recovered):
            return self._board.rest(job) if self._board else None
        # Another process may have run the job since, and its changes were not told here.
        reset = delta.before is None or told != digest_of(delta.before.pages)
        self.output(report, delta, reset)
        if self._board:
            self._board.updated(report, delta)
        else:
            why = f"{report.reason}: " if report.reason else ""
            self.note(f"{_now()} {job}: {why}{summary(report)}")

    def failed(self, errors: dict[str, str]) -> None:
        for job, error in errors.items():
            if self._errors.get(job) != error:
                if self._board:
                    self._board.failed(job, error)
                else:
                    self.echo(f"{_now()} {job}: error: {error}")
                report = self._failures.get(job) or Report.begin(job, time.time())
                self.output(Report(report, error=error), None, False)
        self._errors, self._failures = dict(errors), {}
        self._warned_before, self._warnings = self._warnings, set()

    def close(self) -> None:
        if self._board:
            self._board.close()


def _now() -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S")
