"""The record that says how the rows of one file are read."""

import csv
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import partial
from typing import Any, NamedTuple

from mr_cli.formats.cutting import MAX_ROW

csv.field_size_limit(max(MAX_ROW, csv.field_size_limit()))

# The header is sought in so many bytes, and rows are parsed so many at a time. Each column of a
# chunk has a fixed cost, so a smaller one would slow a wide table.
CHUNK_BYTES = 1 << 16
CACHED_HEADERS = 256  # The size of each cache by header. Most jobs meet only a few headers.
# Stands for the separator of a file with one column, whose commas are text.
NO_SEPARATOR = "\x1f"
# A sheet is held as text with this separator and no quotes. Line ends within its cells are
# escaped, so that a line's number is that of the sheet's row.
SHEET_SEPARATOR = "\x1e"
SHEET_ESCAPES = {"\x1b": "\x1be", "\n": "\x1bn", "\r": "\x1br", SHEET_SEPARATOR: "\x1bs"}
EARLY_DATE = "#DATE!"  # The text of a sheet's date that lies before its calendar begins.


class CsvLayout(NamedTuple):
    """How one file's rows are written. As a plain tuple, this is the `context` of its splits.

    With the job's COLUMNS and `skip`, it decides the rows of a split's bytes. It holds neither a
    line number nor the file's name, so that equal splits of different files are equal.
    """

    separator: str
    quote: str = '"'  # This and the next two are empty if there is none.
    escape: str = ""
    comment: str = ""
    spaced: bool = False  # Spaces after a separator are not part of the cell.
    ragged: bool = False  # Short rows are filled up, and long ones are cut.
    doubts_quotes: bool = False  # A quoted cell that seems to hold whole rows is refused.
    doubts_header: bool = False  # A row or comment that seems to rename the columns is refused.
    log: bool = False  # A `#Fields:` line gave the names. Each line is a row.
    names: tuple[str, ...] = ()  # Each one differs from the rest.
    header: tuple[str, ...] = ()  # A row of these cells is the header again, and not a record.
    widest: int = 0  # Rows may have empty cells after the named ones, up to this many in all.
    # These two only choose the advice for a bad row.
    numbered: bool = False  # The first or second row starts with a number or a date.
    lacks_names: bool = False  # Each of the first rows is wider than the header.
    sheet: str = ""  # The sheet's title, if several are read from its workbook.
    conventions: tuple[int | None, ...] = ()  # For each of COLUMNS: see `spellings`.

    def reader(self, lines: Iterable[str], strict: bool = True) -> Any:
        """A `csv.reader`. It knows nothing of comments."""
        if self.log and self.quote:
            lines = map(self._as_one_row, lines)
        if self.escape:
            # Python drops an escape wherever it stands, which would spoil `C:\new` and `\N`.
            special = re.escape(self.escape + self.quote + self.separator)
            escapes = re.compile(f"({re.escape(self.escape)})([{special}])?")
            lines = map(
                partial(escapes.sub, lambda found: found[1] + (found[2] or found[1])), lines
            )
        return csv.reader(
            lines,
            delimiter=self.separator,
            quotechar=self.quote or None,
            quoting=csv.QUOTE_MINIMAL if self.quote else csv.QUOTE_NONE,
            escapechar=self.escape or None,
            skipinitialspace=self.spaced,
            strict=strict,
        )

    def _as_one_row(self, line: str) -> str:
        """A log's line, in which quotes are made text unless they give it a cell for each name.

        Some servers quote their strings. Others log whatever a visitor sent, quotes included.
        """
        if self.quote not in line:
            return line
        with suppress(csv.Error):
            cells = next(self._replace(log=False).reader([line]))
            if len(cells) >= len(self.names) and not any(cells[len(self.names) :]):
                return line
        quote, cells = self.quote, next(self._replace(quote="").reader([line]))
        return self.separator.join(quote + cell.replace(quote, 2 * quote) + quote for cell in cells)


def sheet_cell(text: str) -> str:
    """A cell of a sheet, without its escapes."""
    for character, escape in reversed(SHEET_ESCAPES.items()) if "\x1b" in text else ():
        text = text.replace(escape, character)
    return text


def why_unknown(cell: str) -> str | None:
    """Why a sheet does not hold the value of a cell, if it does not."""
    if cell.startswith("=") and not cell.startswith("=="):
        return (
            "is a formula that was never calculated. Open the workbook in a spreadsheet program, "
            "have it recalculate everything, and save it."
        )
    if cell == EARLY_DATE:
        return (
            "is a date before the workbook's calendar begins, which programs count in different "
            "ways. Write such dates as text."
        )
    return None
