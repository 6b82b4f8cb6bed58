"""From whole rows of bytes to columns of cells."""

import csv
import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from mr_cli.formats.blame import is_fatal
from mr_cli.formats.csv import advice, comments, quotes, repeats
from mr_cli.formats.csv.dialect import Skip, setting
from mr_cli.formats.csv.layout import SHEET_SEPARATOR, CsvLayout, sheet_cell
from mr_cli.formats.cutting import unclosed_quote
from mr_cli.formats.model import RefusedError
from mr_cli.formats.text import bad_byte, with_lf

_has_bad_byte = re.compile("[\udc80-\udcff]").search
Places = Sequence[int | None]  # Where each wanted column is, if the file has it.


class ParsedChunk(NamedTuple):
    lines: Sequence[int]  # Where each row starts.
    columns: Sequence[Sequence[Any] | None]
    faults: dict[int, str]  # Why rows are bad, by line.
    next_line: int


def parse(
    data: bytes, line: int, layout: CsvLayout, places: Places, skip: Skip | None
) -> ParsedChunk:
    try:
        text = data.decode()
    except UnicodeDecodeError:
        return _Parser(data, line, layout, skip, has_bad_bytes=True).chunk(places)
    if skip is None and (chunk := _split(text, line, layout, places)):
        return chunk
    return _Parser(data, line, layout, skip, has_bad_bytes=False).chunk(places)


def _lenient(data: bytes) -> str:
    return data.decode(errors="surrogateescape")


def _split(text: str, line: int, layout: CsvLayout, places: Places) -> ParsedChunk | None:
    """Split regular rows without quotes all at once, which takes 40% off reading a plain file."""
    separator, names, width = layout.separator, layout.names, layout.widest
    escape = "\x1b" if separator == SHEET_SEPARATOR else layout.escape
    if layout.spaced or (layout.quote and layout.quote in text) or (escape and escape in text):
        return None
    text = with_lf(text)
    if not text.endswith("\n"):
        text += "\n"
    if layout.comment and (text.startswith(layout.comment) or f"\n{layout.comment}" in text):
        return None
    count, step = text.count("\n"), width + 1
    # Each line end becomes a cell, so rows of the right width put them all in one column.
    cells = text.replace("\n", f"{separator}\n{separator}").split(separator)
    cells.pop()
    if len(cells) != count * step or cells[width::step].count("\n") != count:
        return None
    if any(any(cells[spare::step]) for spare in range(len(names), width)):
        return None
    # No row is empty if some column has no empty cell.
    if not any(all(map(str.strip, cells[at::step])) for at in range(len(names))):
        return None
    if repeats.has_a_name(cells[repeats.first_named(layout.header) :: step], layout.header):
        return None
    columns = [None if at is None else cells[at::step] for at in places]
    return ParsedChunk(range(line, line + count), columns, {}, line + count)


class _Parser:
    """Reads one chunk row by row."""

    def __init__(
        self, data: bytes, first: int, layout: CsvLayout, skip: Skip | None, has_bad_bytes: bool
    ) -> None:
        """`has_bad_bytes` says that some byte is not UTF-8, which makes its row a bad record."""
        self._has_bad_bytes, self._decode = (
            has_bad_bytes,
            _lenient if has_bad_bytes else bytes.decode,
        )
        self._raw = data.splitlines(keepends=True)
        self._first = self._line = first
        self._layout, self._skip = layout, skip
        self._faults: dict[int, str] = {}

    def chunk(self, places: Places) -> ParsedChunk:
        layout = self._layout
        lines, rows = self._rows()
        columns = list(zip(*rows)) or [()] * len(layout.names)
        if repeats.has_a_name(columns[repeats.first_named(layout.header)], layout.header):
            kept = [at for at, row in enumerate(rows) if not self._is_header(row, lines[at])]
            lines = [lines[at] for at in kept]
            columns = [tuple(map(column.__getitem__, kept)) for column in columns]
        found = [None if at is None else columns[at] for at in places]
        return ParsedChunk(lines, found, self._faults, self._first + len(self._raw))

    def _rows(self) -> tuple[list[int], list[list[str]]]:
        layout, raw, first = self._layout, self._raw, self._first
        reader = layout.reader(self._uncommented() if layout.comment else map(self._decode, raw))
        # A width of -1 matches no row, and so sends every row through `_admits`.
        careful = self._skip or self._has_bad_bytes or layout.separator == SHEET_SEPARATOR
        width = -1 if careful else len(layout.names)
        watchful = layout.doubts_quotes or bool(layout.comment)
        rows: list[list[str]] = []
        lines: list[int] = []
        line = first
        while line - first < len(raw):
            try:
                for row in reader:
                    if watchful:
                        self._watch(line, first + reader.line_num)
                    if (len(row) == width and row[0].strip()) or self._admits(row, line):
                        rows.append(row)
                        lines.append(line)
                    line = first + reader.line_num
            except csv.Error:
                if row := self._mended(line):
                    rows.append(row)
                    lines.append(line)
                self._line = line = line + 1
        return lines, rows

    def _uncommented(self) -> Iterator[str]:
        """The lines, with a blank one for each comment. No comment starts inside a quoted cell."""
        mark = self._layout.comment
        for line, text in enumerate(map(self._decode, self._raw), self._first):
            if self._layout.log:
                text = text.removeprefix("\ufeff")  # As after `cat *.log`.
            if line == self._line and text.startswith(mark):
                comments.check_fields(text, self._layout, line)
                text = "\n"
            yield text

    def _watch(self, line: int, end: int) -> None:
        """Record where the next row starts, and refuse a row in which stray quotes join lines."""
        self._line = end
        if end - line > 1 and self._layout.doubts_quotes:
            if quotes.holds_rows(self._raw[line - self._first : end - self._first], self._layout):
                raise RefusedError(
                    f"a quote here joins {end - line} lines that each look like a row. "
                    f"{advice.QUOTES_ARE_TEXT} If they are one row, set "
                    + setting("quote", "'\"'")
                    + ".",
                    line,
                )

    def _mended(self, line: int) -> list[str] | None:
        """Parse a line that `csv` refused, if its only fault is spaces after a closing quote."""
        layout, own = self._layout, self._raw[line - self._first]
        # Skipping is safe only if the fault cannot have swallowed other rows.
        if (finder := quotes.quotes_of(layout)) and finder.inside(own, 0, len(own)):
            raise unclosed_quote(own, line) from None
        mark, text = re.escape(layout.quote), self._decode(own)
        unpadded = re.sub(f"({mark}(?:[^{mark}]|{mark}{mark})*+{mark}) *", r"\1", text)
        try:
            row: list[str] = next(layout.reader([unpadded]))
        except csv.Error:
            if not self._skips(next(layout.reader([text], strict=False)), line):
                self._faults[line] = advice.text_after_quote(text, layout)
            return None
        return row if self._admits(row, line) else None

    def _admits(self, row: list[str], line: int) -> bool:
        """Whether a row is a record. Blank, skipped and header rows are not, nor are bad ones."""
        layout, width = self._layout, len(self._layout.names)
        if layout.separator == SHEET_SEPARATOR:
            row[:] = map(sheet_cell, row)
        if not "".join(row).strip() or self._skips(row, line):
            return False
        if self._has_bad_bytes and _has_bad_byte(joined := " ".join(row)):
            self._faults[line] = bad_byte(joined.encode(errors="surrogateescape"))[1]
            return False
        if layout.ragged:
            row += [""] * (width - len(row))
            return True
        if len(row) >= width and not "".join(row[width:]).strip():
            if len(row) <= layout.widest or layout.separator == " ":
                return True
        if not self._is_header(row, line):
            text = self._decode(self._raw[line - self._first])
            self._faults[line] = advice.wrong_width(row, text, layout)
        return False

    def _skips(self, row: list[str], line: int) -> bool:
        try:
            return self._skip is not None and bool(self._skip(row.copy()))
        except Exception as error:
            if is_fatal(error):
                raise
            if not self._is_header(row, line):
                self._faults[line] = (
                    "the skip function of DIALECT failed on this row of "
                    f"{advice.counted(len(row))} ({type(error).__name__}: {error})."
                )
            return True

    def _is_header(self, row: list[str], line: int) -> bool:
        if not repeats.is_header(row, self._layout, line):
            return False
        if len(self._layout.header) == 1:
            again = setting("skip", f"lambda cells: cells == {row!r}")
            self._faults[line] = (
                "this could be a value, or the header again. If it is a value, set "
                f"{setting('header', 'True')}; if it is the header, set {again}."
            )
        return True
