"""Showing a run: progress and messages on standard error, reports and changes on the output."""

import os
import sys
import time
from collections.abc import Iterable, Sequence
from itertools import chain
from typing import TYPE_CHECKING, TextIO

from mr_cli.base.config import Options
from mr_cli.base.text import counted, printable, shown, size_text
from mr_cli.engine.report import FIRST_RUN, Count, Listener, Report
from mr_cli.store.results import Delta, unabridged

if TYPE_CHECKING:
    from mr_cli.cli.progress import Bars

_MANY_FILES = 10_000  # With more result files than this, a run suggests another output.
_PLAIN_PROGRESS_SECONDS = 10  # Between lines of progress, where there is no terminal.


class Console(Listener):
    def __init__(self, options: Options, bars: bool = True) -> None:
        self.options = options
        self.targets: set[str] = set()  # The jobs that --changes is about.
        self.live = bars and sys.stderr.isatty() and not options.quiet
        self._bars: Bars | None = None
        self._phase = ("", 1)
        self._done = 0.0
        self._told = 0.0

    def phase(self, job: str, name: str, total: int) -> None:
        self._phase, self._done, self._told = (f"{job}: {name}", total), 0, time.monotonic()
        if self.live:
            from mr_cli.cli.progress import Bars

            self._bars = self._bars or Bars()
            self._bars.begin(job, name, total)

    def advance(self, units: float, counts: Sequence[Count] = ()) -> None:
        self._done += units
        if self._bars:
            self._bars.advance(units, counts)
        elif time.monotonic() > self._told + _PLAIN_PROGRESS_SECONDS:
            self._told = time.monotonic()
            share = f"{self._phase[0]} {self._done / max(self._phase[1], 1):.0%}"
            self.note(", ".join([share, *map(str, counts)]))

    def note(self, text: str, level: int = 0) -> None:
        if not self.options.quiet and level <= self.options.verbose:
            self.echo(text)

    def echo(self, text: str) -> None:
        if self._bars:
            self._bars.print(printable(text))
        else:
            try:
                super().echo(text)
            except BrokenPipeError:  # As with `2>&1 | head`. The run is still wanted.
                silence(sys.stderr)

    def reason(self, job: str, reason: str) -> None:
        self.note(f"{job}: {reason}", level=int(reason == FIRST_RUN))

    def finished(self, report: Report, delta: Delta | None) -> None:
        self.close()
        if delta:
            self.summarize(report, delta)
        self.output(report, delta, self.options.since)

    def summarize(self, report: Report, delta: Delta) -> None:
        line = f"{report.job}: {summary(report)}"
        if self.live and 0 < os.get_terminal_size(sys.stderr.fileno()).columns < len(line):
            line = "\n  (".join(line.rsplit(" (", 1))
        self.note(line)
        if report.counters:
            totals = ", ".join(f"{name} {total:,}" for name, total in report.counters.items())
            self.note(f"{report.job}: counted {totals}")
        for name, use in report.memos.items():
            if use["hits"] or use["calls"]:
                used = f"{counted(use['hits'], 'hit')}, {counted(use['calls'], 'call')}"
                self.note(f"{report.job}: memo {name}: {used}, {size_text(use['bytes'])} kept")
        phases = ", ".join(f"{name} {seconds:.3f} s" for name, seconds in report.phases.items())
        self.note(f"{report.job}: {phases}", 1)
        if delta.file_each and report.results > _MANY_FILES and report.reduced:
            self.note('hint: for this many keys, OUTPUT = "jsonl" is much faster than a file each')

    def output(self, report: Report, delta: Delta | None, since: str | None = None) -> None:
        """`since` is the digest of the results that the reader of the changes has."""
        if self.options.changes and delta and report.job in self.targets:
            digest = b',"digest":"%b"' % str(report.digest).encode()
            done = b'{"done":true%b}\n' % (b"" if self.options.since is None else digest)
            write(chain(change_lines(delta if since is None else delta.since(since)), [done]))
        if self.options.json:
            try:
                write_json(report)
            except BrokenPipeError:
                if report.job in self.targets:  # Otherwise the rest of the chain is still to run.
                    raise

    def close(self) -> None:
        if self._bars:
            self._bars.close()
            self._bars = None


class Unsummarized(Console):
    """For `try` and `verify`, which have their own things to say about a run that succeeds."""

    def finished(self, report: Report, delta: Delta | None) -> None:
        self.close()
        if delta is None:
            self.output(report, None)


def summary(report: Report) -> str:
    results = counted(report.results, "result")
    if report.output:
        results += f" in {shown(report.output)}"
    if not (report.mapped or report.reduced or report.changed):
        return f"up to date, {results}"
    work = f"mapped {report.mapped:,} of {counted(report.inputs, 'input')}"
    skipped = f", {report.skipped:,} skipped" if report.skipped else ""
    return f"{results} ({report.changed:,} changed; {work}{skipped}; {report.seconds:.2f} s)"


def change_lines(delta: Delta) -> Iterable[bytes]:
    from mr_cli.outputs.lines import key_text

    if delta.before is None:
        yield b'{"reset":true}\n'
        yield from delta.snapshot.texts()
    else:
        for old, new in delta.changes():
            # If the key 1 has become 1.0, a reader of JSON must be told to delete the old one.
            start = old and b'{"key":%b,' % key_text(old).encode()
            if start and not (new and new.startswith(start)):
                yield start + b'"deleted":true}\n'
            if new:
                yield unabridged(new)


def write(chunks: Iterable[bytes]) -> None:
    """Write to standard output, and flush. For a terminal, control characters are escaped."""
    terminal = sys.stdout.isatty()
    for chunk in chunks:
        sys.stdout.buffer.write(printable(chunk.decode()).encode() if terminal else chunk)
    sys.stdout.buffer.flush()


def silence(stream: TextIO) -> None:
    """Point a stream whose reader has gone at /dev/null, so that the last flush cannot fail."""
    os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def write_json(value: object) -> None:
    import json

    write([json.dumps(value, default=str).encode() + b"\n"])
