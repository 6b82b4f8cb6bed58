"""A bar for each phase of a run, in a terminal."""

from rich import progress
from rich.text import Text

from mr_cli.cli.tables import terminal
from mr_cli.text import printable

_ITEMS = {"split": "files", "map": "splits", "reduce": "keys"}


class _Rate(progress.ProgressColumn):
    def render(self, task: progress.Task) -> Text:
        seconds, noun = task.finished_time or task.elapsed, task.fields["noun"]
        rate = task.fields["items"] / seconds if seconds and noun else 0
        return Text(f"{rate:,.{0 if rate >= 10 else 1}f} {noun}/s" if rate else "", style="dim")


class Bars:
    def __init__(self) -> None:
        self._progress = progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(bar_width=24),
            progress.TaskProgressColumn(),
            _Rate(),
            progress.TimeRemainingColumn(elapsed_when_finished=True),
            console=terminal(stderr=True),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        )
        self._progress.start()

    def begin(self, job: str, phase: str, total: int) -> None:
        self._items = 0
        title = printable(f"{job} {phase}")
        self._task = self._progress.add_task(title, total=total, items=0, noun=_ITEMS.get(phase))

    def advance(self, units: int, items: int) -> None:
        self._items += items
        self._progress.update(self._task, advance=units, items=self._items)

    def print(self, text: str) -> None:
        self._progress.console.print(Text(text), soft_wrap=True)

    def close(self) -> None:
        self._progress.stop()
