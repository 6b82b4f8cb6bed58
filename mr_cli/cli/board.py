"""The live view of `mrun watch`. It is drawn only when something happens."""

import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import islice

from rich.console import Group, RenderableType
from rich.live import Live
from rich.padding import Padding
from rich.text import Text

from mr_cli.cli.console import summary
from mr_cli.cli.tables import plain, terminal
from mr_cli.engine.report import Count, Report
from mr_cli.outputs.lines import key_and_value
from mr_cli.store.results import Delta

_SHOWN_CHANGES = 5
_SHOWN_ERROR_LINES = 12
_REDRAW_SECONDS = 0.2  # The least time between two drawings of progress.


@dataclass
class _Panel:
    working: str = ""
    time: str = ""
    update: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    error: str = ""

    def lines(self, job: str) -> Iterator[RenderableType]:
        state = plain("failed", "red") if self.error else plain("current", "green")
        state = plain(self.working, "yellow") or state
        yield plain(f"{job}  ", "bold") + state + plain(self.time, "dim")
        if self.error:
            error = self.error.splitlines()
            del error[1 : 1 - _SHOWN_ERROR_LINES]  # The ends of a traceback say the most.
            yield _indented(plain("\n".join(error), "red"), 2)
        else:
            yield from (_indented(plain(line, "dim"), 2) for line in self.update)
        for change in map(plain, self.changes):
            change.no_wrap, change.overflow = True, "ellipsis"
            yield _indented(change, 4)


class Board:
    def __init__(self) -> None:
        self._panels: dict[str, _Panel] = {}
        self._live = Live(
            console=terminal(stderr=True),
            auto_refresh=False,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._live.start()
        self._next_draw = 0.0

    def phase(self, job: str, name: str, total: int) -> None:
        panel = self._panels.setdefault(job, _Panel())
        if not panel.working and panel.update:  # Drawing would delay a quick update.
            self._next_draw = time.monotonic() + _REDRAW_SECONDS
        self._phase, self._done = (panel, name, max(total, 1)), 0.0
        self.advance(0)

    def advance(self, units: float, counts: Sequence[Count] = ()) -> None:
        panel, name, total = self._phase
        self._done += units
        panel.working = ", ".join([f"{name} {self._done / total:.0%}", *map(str, counts)])
        if time.monotonic() > self._next_draw:
            self._draw()

    def updated(self, report: Report, delta: Delta) -> None:
        panel = self._panels.setdefault(report.job, _Panel())
        panel.working = panel.error = ""
        panel.time = time.strftime("  updated %H:%M:%S")
        panel.update = [*filter(None, [report.reason]), summary(Report(report, output=None))]
        if report.changed:
            panel.changes = [_change(*pair) for pair in islice(delta.changes(), _SHOWN_CHANGES)]
            if report.changed > _SHOWN_CHANGES:
                panel.changes.append(f"and {report.changed - _SHOWN_CHANGES:,} more")
        self._draw()

    def settled(self, errors: dict[str, str]) -> None:
        """Show that no job is running, and that just the jobs in `errors` fail."""
        before = {job: (p.working, p.error) for job, p in self._panels.items()}
        for job in (*self._panels, *errors):
            panel = self._panels.setdefault(job, _Panel())
            panel.working, panel.error = "", errors.get(job, "")
        if before != {job: ("", panel.error) for job, panel in self._panels.items()}:
            self._draw()

    def print(self, text: str) -> None:
        self._live.console.print(plain(text), soft_wrap=True)

    def close(self) -> None:
        self._live.stop()

    def _draw(self) -> None:
        self._next_draw = time.monotonic() + _REDRAW_SECONDS
        lines = [line for job, panel in self._panels.items() for line in panel.lines(job)]
        self._live.update(Group(*lines, plain("Watching. Ctrl-C ends it.", "dim")), refresh=True)


def _indented(text: Text, columns: int) -> Padding:
    return Padding(text, (0, 0, 0, columns), expand=False)


def _change(old: bytes | None, new: bytes | None) -> str:
    key, value = key_and_value(new or old or b"")
    return f"{key}: {value[:200] if new else 'removed'}"
