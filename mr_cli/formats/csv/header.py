"""Finds a file's layout from its first rows, as far as DIALECT does not state it."""

import csv
import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache

from mr_cli.formats.csv import comments, quotes, shape
from mr_cli.formats.csv.dialect import Dialect
from mr_cli.formats.csv.layout import CACHED_HEADERS, NO_SEPARATOR, SHEET_SEPARATOR, CsvLayout
from mr_cli.formats.csv.row import distinct, matches, normalized
from mr_cli.formats.csv.shape import Candidate, Sampled, Samples, sample
from mr_cli.formats.csv.wanted import Wanted, by_names, check_wanted, no_header
from mr_cli.formats.cutting import unclosed_quote
from mr_cli.formats.model import BadFileError
from mr_cli.formats.text import from_utf8

SEPARATORS = ",;\t|"
_SEP_LINE = re.compile(r'"?sep=([\t!#-/:-@^|~])"?[,;\s]*', re.IGNORECASE).fullmatch
_may_be_a_value = re.compile(r"^\d+$|\d\D+\d").search
# The second row counts too, so that a line added at the top does not change the splits' context.
_starts_with_number = re.compile(rb'(?:.*+\n)??"?\d[-\d.:/ ]*+"?[,;\t|\x1e]').match
_TWO_LINES = re.compile(rb"([^\r\n]*+(?:\r\n?|\n))([^\r\n]*)").match


class HeaderFinder:
    def __init__(self, wanted: Wanted, dialect: Dialect) -> None:
        self._wanted, self._dialect = wanted, dialect
        quote = '"' if dialect.quote is None else dialect.quote
        self._base = CsvLayout(
            dialect.separator or ",",
            quote,
            dialect.escape or "",
            dialect.comment or "",
            ragged=dialect.ragged,
            doubts_header=dialect.header is None,
        )
        taken = (quote, dialect.escape, dialect.comment)
        self._separators = dialect.separator or "".join(s for s in SEPARATORS if s not in taken)
        self._plain = lru_cache(maxsize=CACHED_HEADERS)(self._plain_header)

    def find(self, head: bytes) -> tuple[CsvLayout, int, int]:
        """The layout, and the bytes and lines before the first row. `head` is whole lines."""
        layout, offset, lines = self._quickly(head) or self._search(head)
        if layout.doubts_quotes and not layout.log and head.find(b'"') >= offset:
            if quotes.are_text(head[offset:], layout):
                layout = layout._replace(quote="", doubts_quotes=False)
        if _starts_with_number(head, offset):
            layout = layout._replace(numbered=True)
        return layout, offset, lines

    def _quickly(self, head: bytes) -> tuple[CsvLayout, int, int] | None:
        """What `_search` would give, if the first two lines are a plain header and a row like it.

        Searching costs eight times as much as all else in reading a file of 30 rows.
        """
        if (two := _TWO_LINES(head)) and (layout := self._plain(two[1])):
            unquoted = b"".join(two[2].split(b'"')[::2])
            separator = layout.separator.encode()
            alike = unquoted.count(separator + b" " * layout.spaced) == layout.widest - 1
            if alike and two[2].strip(separator + b' "'):
                return layout, two.end(1), 1
        return None

    def _plain_header(self, line: bytes) -> CsvLayout | None:
        """The layout, if the line has one kind of separator, and nothing but names."""
        text, wanted = from_utf8(line, 1), self._wanted.names
        present = [separator for separator in self._separators if separator in text]
        if len(present) != 1 or text.count('"') % 2 or _SEP_LINE(text):
            return None
        if isinstance(self._dialect.header, tuple) or text.startswith(self._base.comment or "#"):
            return None
        rows = sample([text], base := self._base._replace(separator=present[0]))
        if not rows or rows[0].width < 2 or rows[0].width != sum(map(bool, rows[0].cells)):
            return None
        if not all(matches(name, rows[0].cells) for name in wanted):
            return None
        if not wanted and self._dialect.header is None:
            # Only the rows below can tell what to make of a year, `2026-01` or `Account:,Ann`.
            cells = rows[0].cells
            if cells[0].endswith(":") or any(map(_may_be_a_value, cells)):
                return None
            if shape.starts_with_values(rows):
                return None
        return self._headed([text], base, rows)

    def _search(self, head: bytes) -> tuple[CsvLayout, int, int]:
        raw = head.splitlines(keepends=True)
        try:
            layout, end = self._layout([line.decode(errors="replace") for line in raw])
        except BadFileError:
            from_utf8(head, 1)  # A wrong encoding is the likelier cause.
            raise
        from_utf8(above := b"".join(raw[:end]), 1)
        return layout, len(above), end

    def _layout(self, lines: list[str]) -> tuple[CsvLayout, int]:
        """The layout, and the number of lines before the first row."""
        dialect, base, header = self._dialect, self._base, self._dialect.header
        separators = dialect.separator or self._separators + NO_SEPARATOR
        start = 0
        if lines and separators != SHEET_SEPARATOR and (declared := _SEP_LINE(lines[0])):
            separators, lines[0], start = dialect.separator or declared[1], "\n", 1
        top = lines[: max(start, comments.count_at_top(lines, dialect))]
        if header is None and (fields := comments.log_fields(top)):
            header, base = fields, base._replace(comment="#", log=True, names=fields)
            separators = dialect.separator or "\t, "
        if base.comment:
            lines = ["\n" if line.startswith(base.comment) else line for line in lines]
        samples = {s: sample(lines, base._replace(separator=s), len(top)) for s in separators}
        if isinstance(header, tuple):
            base = base._replace(separator=shape.by_width(samples, len(header)))
            layout = self._unheaded(lines, base, header, samples[base.separator])
            return layout, self._after_own_names(top, layout, samples[base.separator])
        if not all(samples.values()):
            return base._replace(separator=separators[0]), len(lines)
        table = shape.by_first_row(samples) if header else self._table(top, samples)
        base, first = base._replace(separator=table.separator), table.rows[0]
        layout = self._headed([*top, *lines[len(top) :]], base, table.rows)
        if first.end < len(top):
            return layout, max(first.end, comments.first_row_among(top, base, len(first.cells)))
        return layout, first.end

    def _table(self, top: list[str], samples: Samples) -> Candidate:
        """The header and the rows below it. `top` has the `#` lines that open the file."""
        wanted, dialect = self._wanted, self._dialect
        table, complete = by_names(samples, wanted) if wanted.names else (None, False)
        if wanted.names and not complete and top:
            marked = {s: comments.as_rows(top, self._base._replace(separator=s)) for s in samples}
            table_in_top, complete = by_names(marked, wanted)
            if table_in_top and complete:
                return Candidate(
                    table_in_top.separator, [table_in_top.rows[0], *samples[table_in_top.separator]]
                )
        if table:
            return table
        table = shape.by_shape(samples, not (dialect.ragged or dialect.skip or wanted.required))
        separator, rows = table
        if top and rows[0] is samples[separator][0]:
            if found := comments.header_among(top, self._base._replace(separator=separator), rows):
                return Candidate(separator, [found, *rows])
        if shape.starts_with_values(rows):
            raise no_header(rows, wanted)
        return table

    def _headed(self, lines: list[str], base: CsvLayout, rows: list[Sampled]) -> CsvLayout:
        header, *below = rows
        own, line = lines[header.start : header.end], header.start + 1
        _refuse_nul(header)
        try:
            next(base._replace(spaced=True).reader(own))
        except csv.Error:
            if len(own) > 1 or own[0].count(base.quote) % 2:
                raise unclosed_quote(own[0].encode(), line) from None
        cells, usual = header.cells, _usual_width(below, header.width)
        # A header may end in empty cells. If rows are just as wide, text under those cells is a
        # column without a name, and not the result of a stray separator.
        filled = any(len(cells) < len(row.cells) <= header.width for row in below)
        if usual == header.width and (filled or self._wanted.names):
            used = header.width if self._wanted.names else max(len(row.cells) for row in below)
            names = distinct(cells, min(used, header.width))
        else:
            names = distinct(cells, len(cells))
        check_wanted(self._wanted, cells, names, line)
        later = next(base.reader(own, strict=False))[1 : len(cells)]
        spaced = bool(later) and all(cell.startswith(" ") for cell in later)
        # With one column, a row that equals the header may be data, if DIALECT states the header.
        again = () if len(cells) == 1 and self._dialect.header else tuple(cells)
        if below and all(len(row.cells) > header.width for row in below):
            base = base._replace(lacks_names=True)
        return self._finished(base, spaced, names, again, max(header.width, usual))

    def _unheaded(
        self, lines: list[str], base: CsvLayout, given: tuple[str, ...], rows: list[Sampled]
    ) -> CsvLayout:
        names = distinct(given, len(given))
        check_wanted(self._wanted, given, names, None)
        for row in rows[:1]:
            _refuse_nul(row)
        own = [lines[row.start] for row in rows if row.width > 1]
        mark = base.separator
        spaced = bool(own) and all(f"{mark} " in line for line in own)
        spaced = spaced and all(line.count(mark) == line.count(f"{mark} ") for line in own)
        widest = max(len(names), _usual_width(rows, len(names)))
        return self._finished(base, spaced, names, given if len(given) > 1 else (), widest)

    def _finished(
        self,
        base: CsvLayout,
        spaced: bool,
        names: tuple[str, ...],
        header: tuple[str, ...],
        widest: int,
    ) -> CsvLayout:
        # Columns that are separated by spaces are often padded with more.
        spaced = spaced or base.separator == " "
        doubts = base.log or (
            self._dialect.quote is None and base.separator in quotes.SELDOM_QUOTED
        )
        return base._replace(
            spaced=spaced, doubts_quotes=doubts, names=names, header=header, widest=widest
        )

    def _after_own_names(self, top: list[str], layout: CsvLayout, rows: list[Sampled]) -> int:
        """The lines before the first row, where DIALECT gives the names. A file may repeat them."""
        start = comments.first_row_among(top, layout, len(layout.names))
        marked = [row for row in comments.as_rows(top, layout) if row.start >= start]
        for row in [*marked, *rows][:1]:
            own, given = (list(map(normalized, cells)) for cells in (row.cells, layout.header))
            # A file's own header may lack the first name, as R writes it, or the last.
            if own in (given, given[1:], given[:-1]):
                return row.end
        return start


def _usual_width(rows: Sequence[Sampled], names: int) -> int:
    """The greatest width that half the rows have, or 0. A rarer one may be a stray separator."""
    widths = Counter(row.width for row in rows if len(row.cells) <= names)
    return max([width for width, count in widths.items() if 2 * count >= len(rows)], default=0)


def _refuse_nul(header: Sampled) -> None:
    if any("\0" in name for name in header.cells):
        raise BadFileError(
            "the header holds NUL characters. If the file is text, set ENCODING to the encoding "
            'that it was saved in, such as "utf-16".',
            header.start + 1,
        )
