"""The live view of `mrun watch`. It is drawn only when something happens."""

import time
from dataclasses import dataclass, field
from itertools import islice

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from mr_cli.cli.console import summary
from mr_cli.cli.tables import plain
from mr_cli.outputs.lines import key_and_value
from mr_cli.report import Report
from mr_cli.store.results import Delta

_SHOWN_CHANGES = 5
_SHOWN_ERROR_LINES = 12
_REDRAW_SECONDS = 0.2


@dataclass
class _Panel:
    working: str = ""
    update: list[str] = field(default_factory=list)
    changes: list[str] = field(default_factory=list)
    error: str = ""


class Board:
    def __init__(self) -> None:
        self._panels: dict[str, _Panel] = {}
        self._live = Live(
            console=Console(stderr=True),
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
        self._phase, self._done = (panel, name, max(total, 1)), 0
        self.advance(0)

    def advance(self, units: int) -> None:
        panel, name, total = self._phase
        self._done += units
        panel.working = f"{name} {self._done / total:.0%}"
        if time.monotonic() > self._next_draw:
            self._draw()

    def updated(self, report: Report, delta: Delta) -> None:
        panel = self._panels.setdefault(report.job, _Panel())
        panel.working = panel.error = ""
        panel.update = [f"{time.strftime('%H:%M:%S')} {report.reason or ''}", summary(report)]
        if report.changed:
            panel.changes = [_change(*pair) for pair in islice(delta.changes(), _SHOWN_CHANGES)]
        self._draw()

    def settled(self, errors: dict[str, str]) -> None:
        """No job is at work, and just these fail."""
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
        lines: list[Text] = []
        for job, panel in self._panels.items():
            state = plain("failed", "red") if panel.error else plain("current", "green")
            lines.append(plain(f"{job}  ", "bold") + (plain(panel.working, "yellow") or state))
            lines += [plain(f"  {line}", "dim") for line in panel.update]
            for change in panel.changes:
                lines.append(plain(f"    {change}"))
                lines[-1].truncate(self._live.console.width, overflow="ellipsis")
            error = panel.error.splitlines()
            del error[1 : 1 - _SHOWN_ERROR_LINES]
            lines += [plain(f"  {line}", "red") for line in error]
        self._live.update(Group(*lines, plain("Watching. Ctrl-C ends it.", "dim")), refresh=True)


def _change(old: bytes | None, new: bytes | None) -> str:
    key, value = key_and_value(new or old or b"")
    return f"{key}: {value[:200] if new else 'removed'}"
