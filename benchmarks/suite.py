"""What the suites share: their options, how they repeat a measure, and what they hand back."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from statistics import median


@dataclass(frozen=True)
class Options:
    scale: float
    only: tuple[str, ...]
    repeat: int
    quick: bool
    updates: int
    kills: int

    def wants(self, name: str) -> bool:
        return not self.only or name in self.only

    def chosen(self, names: Iterable[str]) -> list[str]:
        return list(filter(self.wants, names))

    def medians(self, *measures: Callable[[], float], at_least: int = 1) -> list[float]:
        """The median of each measure. They take turns, so that a busy spell slows them alike."""
        rounds = [[measure() for measure in measures] for _ in range(max(self.repeat, at_least))]
        return [median(readings) for readings in zip(*rounds)]


@dataclass
class Table:
    title: str
    header: list[str]
    rows: list[list[str]] = field(default_factory=list)

    def add(self, *cells: str) -> None:
        self.rows.append([*cells, *[""] * (len(self.header) - len(cells))])

    def markdown(self) -> str:
        rule = ["---", *["---:"] * (len(self.header) - 1)]
        lines = (f"| {' | '.join(row)} |" for row in [self.header, rule, *self.rows])
        return "\n".join([f"### {self.title}", "", *lines, ""])


def duration(seconds: float) -> str:
    return f"{seconds * 1000:.0f} ms" if seconds < 1 else f"{seconds:.2f} s"


def megabytes(size: float) -> str:
    return f"{size / 1e6:.1f} MB"
