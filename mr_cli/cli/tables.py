"""Tables in a terminal. Every cell is plain text, never markup."""

from collections.abc import Iterable, Sequence
from decimal import Decimal
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from mr_cli.outputs.lines import cell
from mr_cli.text import printable

_BAR_WIDTH = 24
_EIGHTHS = " ▏▎▍▌▋▊▉"
_LONGEST_CELL = 400


def plain(text: str, style: str = "") -> Text:
    return Text(printable(text), style=style)


def is_number(value: object) -> bool:
    return type(value) in (int, float, Decimal)


def table(names: Sequence[str], columns: Sequence[Sequence[Any]], whole: bool = False) -> Table:
    """Long text is cut short unless `whole`. Numbers never are."""
    grid = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    texts = [[_text(value, whole) for value in column] for column in columns]
    for name, column, cells in zip(names, columns, texts):
        numeric = all(is_number(value) or value is None for value in column)
        rigid = numeric or all(isinstance(value, Text) for value in column)
        grid.add_column(
            plain(name),
            justify="right" if numeric else "left",
            overflow="fold",
            no_wrap=rigid,
            min_width=max((text.cell_len for text in cells), default=0) if rigid else None,
        )
    for row in zip(*texts):
        grid.add_row(*row)
    return grid


def bars(sizes: Iterable[Any]) -> list[Text]:
    numbers = [abs(Decimal(size)) for size in sizes]
    eighths = [int(8 * _BAR_WIDTH * size / (max(numbers) or 1)) for size in numbers]
    return [Text(("█" * (n // 8) + _EIGHTHS[n % 8]).rstrip(), style="cyan") for n in eighths]


def output() -> Console:
    return Console(highlight=False, markup=False, emoji=False)


def _text(value: Any, whole: bool) -> Text:
    if isinstance(value, Text):
        return value
    text = cell(value)
    if not whole:
        text = text.replace("\n", "\\n")
        text = text if len(text) <= _LONGEST_CELL else text[:_LONGEST_CELL] + "…"
    return plain(text)
