"""Picks a table's separator and header by the shape of its first rows."""

import json
import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest
from typing import NamedTuple

from mr_cli.formats.csv.dialect import setting
from mr_cli.formats.csv.layout import CsvLayout, sheet_cell
from mr_cli.formats.csv.row import distinct
from mr_cli.formats.model import BadFileError

FIRST_IS_HEADER = setting("header", "True")
_SAMPLE = 100  # The rows that are judged, which must reach past any title or preamble.
_is_number = re.compile(r"\s*[-+]?\d[-\d.,:/ ]*").fullmatch
_has_digit = re.compile(r"\d").search
_has_plain_comma = re.compile(r"(?<!\d),|,(?!\d)").search
_is_amount = re.compile(r"[^\d,]{0,5}\d[\d.' ]*(?:,\d+|(?:,\d{3})+(?:\.\d+)?)[^\d,]{0,5}").fullmatch


class Sampled(NamedTuple):
    """One of a file's first rows."""

    start: int  # Lines before it.
    end: int
    width: int  # The number of cells, empty ones included.
    cells: list[str]  # Stripped, without the empty ones at the end.
    after_gap: bool  # An empty row comes before it.
    prose: bool  # A space follows a separator.


class Candidate(NamedTuple):
    """One way to read a file's first rows."""

    separator: str
    rows: list[Sampled]  # The header first.

    def fit(self) -> tuple[int, int]:
        """How many rows are as wide as the header, and that width. The greatest pair wins."""
        width = len(self.rows[0].cells)
        return sum(len(row.cells) <= width <= row.width for row in self.rows), width


Samples = dict[str, list[Sampled]]  # The same lines, as each possible separator would split them.


def sample(lines: Sequence[str], layout: CsvLayout, first: int = 0) -> list[Sampled]:
    """The first rows that are not empty, from the line with the index `first` on."""
    reader = layout._replace(spaced=True).reader(lines[first:], strict=False)
    rows: list[Sampled] = []
    start, gap = first, False
    for raw in reader:
        cells, end = [sheet_cell(cell).strip() for cell in raw], first + reader.line_num
        while cells and not cells[-1]:
            cells.pop()
        if cells:
            unquoted = lines[start].split(layout.quote)[::2] if layout.quote else [lines[start]]
            prose = any(f"{layout.separator} " in part for part in unquoted)
            rows.append(Sampled(start, end, len(raw), cells, gap, prose))
            if len(rows) == _SAMPLE:
                break
        start, gap = end, not cells
    return rows


def by_shape(samples: Samples, regular: bool) -> Candidate:
    """The table that the most rows fit, or else one column.

    `regular` says that the job expects every row to be as wide as the header.
    """
    tables = [
        Candidate(separator, rows[at:])
        for separator, rows in samples.items()
        if (at := _skip_titles(rows)) is not None and not _splits_amounts(separator, rows[at])
    ]
    if not tables and (headless := _values_under_title(samples)):
        return headless
    best = _best(tables, samples)
    if tables and regular:
        best = Candidate(best.separator, best.rows[_skip_long_preamble(best.rows) :])
    if tables and not starts_with_values(best.rows):
        _refuse_wide_title(best.rows)
    if tables:
        _refuse_misfit_title(best.rows, regular)
    return best


def by_first_row(samples: Samples) -> Candidate:
    """The table whose header is the first row."""
    tables = [Candidate(*both) for both in samples.items() if len(both[1][0].cells) > 1]
    return _best(tables, samples)


def by_width(samples: Samples, width: int) -> str:
    """The separator that gives the most rows this many cells, or else the most cells."""
    if width == 1:
        return list(samples)[-1]

    def fit(separator: str) -> tuple[int, int]:
        rows = samples[separator]
        return sum(len(r.cells) <= width <= r.width for r in rows), sum(r.width for r in rows)

    best, *others = sorted(samples, key=fit, reverse=True)
    if others and fit(best)[0] and fit(best) == fit(others[0]):
        if _splits_amounts(best, samples[best][0]):
            return others[0]
        raise _two_separators(best, others[0], samples[best][0])
    return best


def starts_with_values(rows: Sequence[Sampled]) -> bool:
    if not _has_digit("".join(rows[0].cells)):
        return False
    from mr_cli.formats.csv.values import are_values

    return are_values(rows[0].cells, [row.cells for row in rows[1:]])


def stands_out(rows: Sequence[Sampled]) -> bool:
    """Whether the first row is of words, with numbers below it."""
    return _heads([rows[0]._replace(after_gap=False), *rows[1:2]], 0)


def _best(tables: list[Candidate], samples: Samples) -> Candidate:
    if not tables:
        # A trailing separator, or a declared one, still applies.
        separator = next((s for s, rows in samples.items() if rows[0].width > 1), None)
        separator = separator or list(samples)[-1]
        return Candidate(separator, samples[separator])
    best, *others = sorted(tables, key=Candidate.fit, reverse=True)
    for other in (other for other in others if other.rows[0].start == best.rows[0].start):
        # Text and amounts have commas, so more columns by commas than by tabs prove nothing.
        by_commas = best.separator == "," and other.fit()[0] == best.fit()[0] > 1
        if by_commas or other.fit() == best.fit():
            raise _two_separators(best.separator, other.separator, best.rows[0])
    return best


def _two_separators(one: str, other: str, row: Sampled) -> BadFileError:
    return BadFileError(
        f"the separator could be {one!r} or {other!r}. "
        f"State it, as in {setting('separator', repr(other))}.",
        row.start + 1,
    )


def _splits_amounts(separator: str, row: Sampled) -> bool:
    """Whether the commas of a row such as `Tea;2,50` are all decimal ones."""
    line = separator.join(row.cells)
    return separator == "," and bool(re.search("[;\t|]", line)) and not _has_plain_comma(line)


def _values_under_title(samples: Samples) -> Candidate | None:
    """Find columns with a title but no header, which would else be read as one column."""
    for separator, rows in samples.items():
        below = [row for row in rows if len(row.cells) > 1]
        if below and not below[0].prose and 2 * len(below) >= len(rows):
            amount = _is_amount(separator.join(below[0].cells))
            if not amount and starts_with_values(below):
                return Candidate(separator, below)
    return None


def _skip_long_preamble(rows: list[Sampled]) -> int:
    """The place of the header, where lines such as `Account,123` outnumber the table's rows."""
    top = rows[0]
    at = next((at for at, row in enumerate(rows) if len(row.cells) > top.width), 0)
    if at and rows[at].after_gap and top.width == 2 and starts_with_values(rows[at:]):
        return at  # The table has no header, which the caller reports.
    if not at or any(map(_is_number, rows[at].cells)):
        return 0
    numbered = any(map(_is_number, top.cells))
    if below := rows[at + 1 :]:
        if below[0].width < len(rows[at].cells) or not _heads(rows, at):
            return 0
    elif not numbered and not rows[at].after_gap:
        return 0
    if len(top.cells) == 2 and (numbered or top.cells[0].endswith(":")):
        return at
    raise _two_headers(top, rows[at])


def _refuse_wide_title(rows: list[Sampled]) -> None:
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
            raise _two_headers(top, under)


def _refuse_misfit_title(rows: list[Sampled], regular: bool) -> None:
    """Stop if a later row of words names each column of the table, and the first row does not."""
    top = rows[0]
    width = Counter(len(row.cells) for row in rows[1:]).most_common(1)[0][0] if rows[1:] else 0
    at = next((at for at, row in enumerate(rows) if at and len(row.cells) == width), 0)
    if width < 2 or not at or not all(rows[at].cells) or any(map(_is_number, rows[at].cells)):
        return
    # A spreadsheet pads a title with empty cells, up to the table's width.
    sparse = all(2 * sum(map(bool, row.cells)) <= width <= row.width for row in rows[:at])
    too_wide = all(row.width < len(top.cells) for row in rows[1:]) and _heads(rows, at)
    if (sparse and width > 2) or (too_wide and (regular or rows[at].after_gap)):
        raise _two_headers(top, rows[at])


def _two_headers(top: Sampled, later: Sampled) -> BadFileError:
    def naming(row: Sampled) -> str:
        names = distinct(row.cells, len(row.cells))
        listed = ", ".join(f"{json.dumps(name, ensure_ascii=False)}: str" for name in names)
        return f"COLUMNS = {{{listed}}}"

    return BadFileError(
        f"this could be the header, or a title above the header on line {later.start + 1}. "
        f"If it is a title, set {naming(later)}. If it is the header, set "
        f"{naming(top) if top.start else FIRST_IS_HEADER}.",
        top.start + 1,
    )


def _skip_titles(rows: list[Sampled]) -> int | None:
    """The place of the header, or None if the rows do not look like several columns."""
    first = next((at for at, row in enumerate(rows) if len(row.cells) > 1), None)
    if first is None:
        return None
    widths = Counter(len(row.cells) for row in rows[first:])
    usual = max(widths, key=lambda width: (widths[width], width))
    full = next(at for at in range(first, len(rows)) if len(rows[at].cells) >= usual)
    # A short row of several cells may be a faulty header, so skip it only for a clear header.
    if full > first and _heads(rows, full):
        return full
    if first == 0:
        return 0
    # What is above is a title, or else the header of one column whose cells hold separators.
    header, below = rows[first], rows[first + 1 :]
    padded = rows[0].width >= len(header.cells)
    if _is_number(header.cells[0]) or (header.prose and not padded and not _heads(rows, first)):
        return None
    several = 2 * sum(row.width > 1 for row in below) > len(below)
    return first if several or (header.after_gap and not below) else None


def _heads(rows: list[Sampled], at: int) -> bool:
    """Whether a row looks like a header: words, with a gap above it or numbers below it."""
    below = [cell for row in rows[at + 1 : at + 2] for cell in row.cells]
    stands_out = rows[at].after_gap or any(map(_is_number, below))
    return stands_out and not any(map(_is_number, rows[at].cells))
