"""Tables in a terminal. Every cell is plain text, never markup."""

import os
import sys
from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mr_cli.base.text import printable
from mr_cli.outputs.lines import cell

_BAR_WIDTH = 20
_EIGHTHS = " ▏▎▍▌▋▊▉"
_GAP = 2
_LONGEST_CELL = 400
_NARROWEST_TEXT = 16
_LONGEST_NUMBER = 30
_PIPE_WIDTH = 10_000


class _Terminal(Console):
    def on_broken_pipe(self) -> None:
        raise BrokenPipeError  # rich would exit with 1.


def terminal(stderr: bool = False) -> Console:
    """A console for rich. In a pipe no line is wrapped, so that `grep` finds it whole."""
    return _Terminal(
        stderr=stderr,
        width=None if (sys.stderr if stderr else sys.stdout).isatty() else _PIPE_WIDTH,
        color_system=None if os.environ.get("NO_COLOR") else "auto",
        highlight=False,
        markup=False,
        emoji=False,
    )


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


class DisplayColumn:
    """Long text is cut short unless `whole`. Numbers and `Text` stay on one line."""

    def __init__(self, name: str, values: Iterable[Any], whole: bool = False) -> None:
        values = list(values)
        self.name = name
        self.header = _text(name, whole=False)
        self.cells = [_text(value, whole) for value in values]
        self.width = max(text.cell_len for text in (self.header, *self.cells))
        kinds = set(map(type, values)) - {type(None), Text}
        self.numeric = bool(kinds) and kinds <= {int, float, Decimal}
        rigid = not kinds or (self.numeric and self.width <= _LONGEST_NUMBER)
        self.least_width = self.width if rigid else min(self.width, _NARROWEST_TEXT)


def columns_of(names: Sequence[str], rows: Iterable[Iterable[Any]]) -> list[DisplayColumn]:
    return [DisplayColumn(name, values) for name, values in zip(names, zip(*rows))]


def fits(columns: Sequence[DisplayColumn], width: int) -> bool:
    return sum(column.least_width + _GAP for column in columns) - _GAP <= width


def table(columns: Sequence[DisplayColumn], width: int, fold: bool = True) -> Table:
    """A table that fits `width`. The widest columns are narrowed first.

    Text that does not fit its column is wrapped if `fold`, and otherwise cut.
    """
    room = width - _GAP * (len(columns) - 1)
    for most in range(min(max(column.width for column in columns), width), -1, -1):
        widths = [max(column.least_width, min(column.width, most)) for column in columns]
        if sum(widths) <= room:
            break
    while not fold and sum(widths) > room and max(widths) > 1:
        widths[widths.index(max(widths))] -= 1
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, padding=(0, 1, 0, 0), pad_edge=False)
    for column, granted in zip(columns, widths):
        justify: Any = "right" if column.numeric else "left"
        overflow: Any = "fold" if fold else "ellipsis"
        grid.add_column(
            column.header, justify=justify, overflow=overflow, no_wrap=not fold, max_width=granted
        )
    for row in zip(*(column.cells for column in columns)):
        grid.add_row(*row)
    return grid


def bars(sizes: Sequence[Any]) -> DisplayColumn:
    """A bar for each size. That of a negative size is shaded."""
    longest = max(abs(Decimal(size)) for size in sizes) or 1
    drawn = []
    for size in sizes:
        full, rest = divmod(int(8 * _BAR_WIDTH * abs(Decimal(size)) / longest), 8)
        bar = "░" * full if size < 0 else ("█" * full + _EIGHTHS[rest]).rstrip()
        drawn.append(Text(bar, style="cyan"))
    return DisplayColumn("", drawn)


def _text(value: Any, whole: bool) -> Text:
    if isinstance(value, Text):
        return value
    text = cell(value).replace("\t", "\\t")
    return plain(text if whole else shortened(text, _LONGEST_CELL))


def shortened(text: str, most: int) -> str:
    """The text on one line, cut after `most` characters."""
    text = text if len(text) <= most else text[:most] + "…"
    return text.replace("\n", "\\n").replace("\u2028", "\\u2028").replace("\u2029", "\\u2029")
