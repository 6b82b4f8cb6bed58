"""Converts a chunk's cells to the types of COLUMNS, a column at a time."""

from collections.abc import Iterable, Sequence
from typing import Any

from mr_cli.formats.blame import is_fatal
from mr_cli.formats.csv.advice import for_footer
from mr_cli.formats.csv.columns import (
    CellReader,
    Cells,
    Convention,
    DoubtError,
    TwoWayCells,
    cell_reader,
)
from mr_cli.formats.csv.dialect import Dialect
from mr_cli.formats.csv.layout import SHEET_SEPARATOR, CsvLayout, why_unknown
from mr_cli.formats.csv.row import matches
from mr_cli.formats.model import Columns, RefusedError, quoted
from mr_cli.formats.optional import is_missing

# How many chunks are searched for a cell that shows a convention. The search goes further only if
# some cell needs one. Otherwise a column of whole numbers would make one core parse the whole file.
_SURVEYED = 16


class Converter:
    def __init__(self, columns: Columns, dialect: Dialect) -> None:
        self._columns = [cell_reader(name, kind, dialect) for name, kind in columns.items()]
        two_way = {at: c for at, c in enumerate(self._columns) if isinstance(c, TwoWayCells)}
        self._stated = [
            two_way[at].stated() if at in two_way else None for at in range(len(columns))
        ]
        self._open = {at: column for at, column in two_way.items() if column.stated() is None}

    def settle(
        self, chunks: Iterable[Sequence[Cells | None]], separator: str
    ) -> tuple[Convention, ...]:
        """Each column's convention: the one that DIALECT states, or else the first it shows."""
        conventions, unsettled, doubtful = self._stated.copy(), self._open.copy(), set()
        for count, chunk in enumerate(chunks if unsettled else (), 1):
            for at, column in list(unsettled.items()):
                conventions[at], doubt = column.evidence(chunk[at] or (), separator)
                if conventions[at] is not None or chunk[at] is None:
                    del unsettled[at]
                elif doubt:
                    doubtful.add(at)
            if not unsettled or (count >= _SURVEYED and doubtful.isdisjoint(unsettled)):
                break
        return tuple(conventions)

    def convert(
        self,
        chunk: Sequence[Cells | None],
        lines: Sequence[int],
        layout: CsvLayout,
        faults: dict[int, str],
    ) -> list[Sequence[Any]]:
        """The values of each column. The reason for each bad row goes into `faults`, by line."""
        values: list[Sequence[Any]] = []
        for column, cells, convention in zip(self._columns, chunk, layout.conventions):
            if cells is None or column.kind is str:
                values.append([None] * len(lines) if cells is None else cells)
                continue
            cells = column.field.without_marks(cells)
            values.append(
                column.read_plain(cells, convention, layout.separator)
                or _one_by_one(column, cells, lines, convention, layout, faults)
            )
        return values


def _one_by_one(
    column: CellReader,
    cells: Cells,
    lines: Sequence[int],
    convention: Convention,
    layout: CsvLayout,
    faults: dict[int, str],
) -> list[object]:
    values: list[object] = []
    read, separator = column.read, layout.separator
    for cell in cells:
        try:
            values.append(read(cell, convention, separator) if cell.strip() else None)
        except Exception as error:
            if is_fatal(error):
                raise
            subject, line = f"{quoted(cell)} in column {column.name!r}", lines[len(values)]
            if isinstance(error, DoubtError):
                raise RefusedError(f"{subject} {error}", line) from None
            if separator == SHEET_SEPARATOR and (cause := why_unknown(cell)):
                raise RefusedError(f"{subject} {cause}", line) from None
            reason = f"{subject} {column.why(cell, error)}"
            if not is_missing(cell) and matches(column.name, layout.names[:1]):
                reason = f"{reason} {for_footer(cell, layout)}".rstrip()
            faults.setdefault(line, reason)
            values.append(None)
    return values
