"""A bar for each phase of a run, in a terminal."""

from collections.abc import Sequence

from rich import progress
from rich.table import Column
from rich.text import Text

from mr_cli.base.text import printable
from mr_cli.cli.tables import terminal
from mr_cli.engine.report import Count


class _TimeLeft(progress.TimeRemainingColumn):
    def render(self, task: progress.Task) -> Text:
        return Text.assemble(super().render(task), " left") if task.time_remaining else Text()


class Bars:
    def __init__(self) -> None:
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=16),
            progress.TextColumn("{task.fields[counts]}", markup=False, table_column=Column()),
            # It moves even while one long call is under way.
            progress.TimeElapsedColumn(Column(no_wrap=True)),
            _TimeLeft(table_column=Column(no_wrap=True)),
            console=terminal(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._progress.start()

    def begin(self, job: str, phase: str, total: int) -> None:
        title = printable(f"{job} {phase}")
        self._task = self._progress.add_task(title, total=total, counts="")

    def advance(self, units: float, counts: Sequence[Count]) -> None:
        self._progress.update(self._task, advance=units, counts=", ".join(map(str, counts)))

    def print(self, text: str) -> None:
        self._progress.console.print(Text(text), soft_wrap=True)

    def close(self) -> None:
        self._progress.stop()
