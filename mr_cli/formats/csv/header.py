"""Finds a CSV file's separator and header from its first rows."""

import csv
import re
from collections import Counter
from functools import lru_cache
from itertools import zip_longest
from typing import NamedTuple

from mr_cli.errors import suggestion
from mr_cli.formats.csv.row import fold, listed, matches
from mr_cli.formats.cutting import MAX_ROW, UNCLOSED
from mr_cli.formats.model import BadFileError, quoted
from mr_cli.formats.text import from_utf8

csv.field_size_limit(max(MAX_ROW, csv.field_size_limit()))

SEPARATORS = ",;\t|"
# Stands for the separator of a file with one column, whose commas are text.
NO_SEPARATOR = "\x1f"
_SAMPLE = 100
_SEP_LINE = re.compile(r'"?sep=([\t!#-/:-@^|~])"?[,;\s]*', re.IGNORECASE).fullmatch
_TWO_LINES = re.compile(rb"([^\r\n]*+(?:\r\n?|\n))([^\r\n]*)").match
_is_number = re.compile(r"\s*[-+]?\d[-\d.,:/ ]*").fullmatch


class Layout(NamedTuple):
    separator: str
    spaced: bool  # A space follows each separator, and is not part of the cell.
    names: tuple[str, ...]
    widest: int  # Rows may have empty cells after the named ones, up to this many in all.


class _Row(NamedTuple):
    start: int  # Lines before it.
    end: int
    width: int
    cells: list[str]  # Stripped, without the empty ones at the end.
    after_gap: bool
    prose: bool  # A space follows a separator.


class _Table(NamedTuple):
    separator: str
    rows: list[_Row]  # The header first.

    def fit(self) -> tuple[int, int]:
        width = len(self.rows[0].cells)
        return sum(len(row.cells) <= width <= row.width for row in self.rows), width


def find_header(head: bytes, wanted: tuple[str, ...]) -> tuple[Layout, int, int]:
    """The layout, and the bytes and lines before the first row of data.

    `head` is the file's first lines, and `wanted` the names in COLUMNS.
    """
    if (two := _TWO_LINES(head)) and (layout := _plain_header(two[1], wanted)):
        unquoted = b"".join(two[2].split(b'"')[::2])
        separator = layout.separator.encode()
        alike = unquoted.count(separator + b" " * layout.spaced) == layout.widest - 1
        if alike and two[2].strip(separator + b' "'):
            return layout, two.end(1), 1
    from_utf8(head, 1)
    raw = head.splitlines(keepends=True)
    lines = [line.decode() for line in raw]
    separators = SEPARATORS
    if lines and (declared := _SEP_LINE(lines[0])):
        separators, lines[0] = declared[1], "\n"
    else:
        separators += NO_SEPARATOR
    samples = {separator: _sample(lines, separator) for separator in separators}
    if not all(samples.values()):
        return Layout(separators[0], False, (), 0), len(head), len(raw)
    table = _by_names(samples, wanted) if wanted else _by_shape(samples)
    end = table.rows[0].end
    return _layout(lines, table, wanted), sum(map(len, raw[:end])), end


@lru_cache(maxsize=256)
def _plain_header(line: bytes, wanted: tuple[str, ...]) -> Layout | None:
    """The layout, if a first line leaves little doubt. This spares most files the search."""
    text = from_utf8(line, 1)
    present = [separator for separator in SEPARATORS if separator in text]
    if len(present) != 1 or text.count('"') % 2 or _SEP_LINE(text):
        return None
    rows = _sample([text], present[0])
    if not rows or rows[0].width < 2 or rows[0].width != sum(map(bool, rows[0].cells)):
        return None
    if not all(matches(name, rows[0].cells) for name in wanted):
        return None
    return _layout([text], _Table(present[0], rows), wanted)


def _sample(lines: list[str], separator: str) -> list[_Row]:
    """The first rows that are not empty."""
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=True)
    rows: list[_Row] = []
    start, gap = 0, False
    for raw in reader:
        cells = [cell.strip() for cell in raw]
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            prose = f"{separator} " in lines[start]
            rows.append(_Row(start, reader.line_num, len(raw), cells, gap, prose))
            if len(rows) == _SAMPLE:
                break
        start, gap = reader.line_num, not cells
    return rows


def _by_names(samples: dict[str, list[_Row]], wanted: tuple[str, ...]) -> _Table:
    """The table under the first row that has every name in COLUMNS."""
    folded = set(map(fold, wanted))
    scored = [
        (len(folded.intersection(map(fold, row.cells))), -row.start, row.width, separator, at)
        for separator, rows in samples.items()
        for at, row in enumerate(rows)
    ]
    found, _, width, separator, at = max(scored)
    if width == 1 and NO_SEPARATOR in samples and found:
        # A title can be a column's name too.
        wider = [score for score in scored if score[0] == found and score[2] > 1]
        _, _, _, separator, at = max(wider or [s for s in scored if s[3] == NO_SEPARATOR])
    table = _Table(separator, samples[separator][at:]) if found else _by_shape(samples)
    header = table.rows[0]
    if missing := [name for name in wanted if not matches(name, header.cells)]:
        _refuse_nul(header)
        raise BadFileError(
            f"there is no column {listed(missing)}. The columns are {listed(header.cells)}."
            f"{suggestion(missing[0], header.cells)} Change COLUMNS or the header.",
            header.start + 1,
        )
    return table


def _by_shape(samples: dict[str, list[_Row]]) -> _Table:
    """The table that the most rows fit, or else one column."""
    tables = [
        _Table(separator, rows[at:])
        for separator, rows in samples.items()
        if (at := _skip_titles(rows)) is not None
    ]
    if not tables:
        # A trailing separator, or a declared one, still applies.
        separator = next((s for s, rows in samples.items() if rows and rows[0].width > 1), None)
        separator = separator or list(samples)[-1]
        return _Table(separator, samples[separator])
    best, *others = sorted(tables, key=_Table.fit, reverse=True)
    if others and others[0].fit() == best.fit() and others[0].rows[0].start == best.rows[0].start:
        raise BadFileError(
            f"the separator could be {best.separator!r} or {others[0].separator!r}. "
            f"Name the columns in COLUMNS, or add a first line such as sep={others[0].separator}",
            best.rows[0].start + 1,
        )
    _refuse_wide_title(best.rows)
    return best


def _refuse_wide_title(rows: list[_Row]) -> None:
    """A title may be as wide as its table. Stop if the row under it makes the better header."""
    if len(rows) < 3:
        return
    top, under, *below = rows
    set_apart = under.after_gap and not below[0].after_gap
    title_like = set_apart or not all(top.cells) or (top.prose and not under.prose)
    words = all(cell and not _is_number(cell) for cell in under.cells)
    if title_like and words and len(under.cells) == len(top.cells):
        columns = zip_longest(*(row.cells for row in below), fillvalue="")
        if any(any(cells) and all(map(_is_number, filter(None, cells))) for cells in columns):
            raise BadFileError(
                f"this could be the header, or a title above the header on line {under.start + 1}."
                " Name the columns in COLUMNS.",
                top.start + 1,
            )


def _skip_titles(rows: list[_Row]) -> int | None:
    """The place of the header, or None if the rows do not look like several columns."""
    first = next((at for at, row in enumerate(rows) if len(row.cells) > 1), None)
    if first is None:
        return None
    widths = Counter(len(row.cells) for row in rows[first:])
    usual = max(widths, key=lambda width: (widths[width], width))
    full = next(at for at in range(first, len(rows)) if len(rows[at].cells) >= usual)
    # A short row of several cells may be a faulty header, so passing it takes more evidence.
    if full > first and _heads(rows, full):
        return full
    if first == 0:
        return 0
    # What is above is a title, or else the header of one column whose cells hold separators.
    header, below = rows[first], rows[first + 1 :]
    if _is_number(header.cells[0]) or (header.prose and not _heads(rows, first)):
        return None
    several = 2 * sum(row.width > 1 for row in below) > len(below)
    return first if several or (header.after_gap and not below) else None


def _heads(rows: list[_Row], at: int) -> bool:
    """Whether a row of words stands out: by a gap above it, or by numbers below it."""
    below = [cell for row in rows[at + 1 : at + 2] for cell in row.cells]
    stands_out = rows[at].after_gap or any(map(_is_number, below))
    return stands_out and not any(map(_is_number, rows[at].cells))


def _layout(lines: list[str], table: _Table, wanted: tuple[str, ...]) -> Layout:
    separator, (header, *rows) = table
    own, line = lines[header.start : header.end], header.start + 1
    _refuse_nul(header)
    try:
        next(csv.reader(own, delimiter=separator, skipinitialspace=True, strict=True))
    except csv.Error:
        if len(own) > 1 or own[0].count('"') % 2:
            raise BadFileError(UNCLOSED, line) from None
    names = header.cells
    if wanted:
        repeated = [name for name in wanted if len(matches(name, names)) > 1]
    else:
        repeated = [name for name, count in Counter(names).items() if count > 1]
    if repeated:
        problem = f"is named {quoted(repeated[0])}" if repeated[0] else "has no name"
        advice = "Rename one" + ("" if wanted else ", or name the columns you need in COLUMNS")
        raise BadFileError(f"more than one column {problem}. {advice}.", line)
    later = next(csv.reader(own, delimiter=separator))[1 : len(names)]
    spaced = bool(later) and all(cell.startswith(" ") for cell in later)
    # One row with a spare separator may have had its cells pushed along; half of them have not.
    padded = Counter(row.width for row in rows if len(row.cells) <= len(names))
    usual = [width for width, count in padded.items() if 2 * count >= len(rows)]
    return Layout(separator, spaced, tuple(names), max([header.width, *usual]))


def _refuse_nul(header: _Row) -> None:
    if any("\0" in name for name in header.cells):
        raise BadFileError(
            "the header holds NUL characters. If the file is text, set ENCODING to the encoding "
            'that it was saved in, such as "utf-16".',
            header.start + 1,
        )
