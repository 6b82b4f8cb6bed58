"""Where quoted cells begin and end, and whether a file's quotes are just text."""

import csv
import re
from collections.abc import Sequence
from functools import lru_cache

from mr_cli.formats.csv.layout import CACHED_HEADERS, CHUNK_BYTES, CsvLayout
from mr_cli.formats.cutting import Quotes

# Files with these separators are often written with no thought for quotes.
SELDOM_QUOTED = "\t|"


def quotes_of(layout: CsvLayout) -> Quotes | None:
    """The `Quotes` for finding the ends of rows, or None if each line is a row."""
    return _quotes(*layout[:5]) if layout.quote and not layout.log else None


@lru_cache(maxsize=CACHED_HEADERS)
def _quotes(separator: str, quote: str, escape: str, comment: str, spaced: bool) -> Quotes:
    if quote == '"' and not escape and not comment and separator.isascii():
        return Quotes(separator, spaced and separator != " ")
    return _StatedQuotes(separator, quote, escape, comment, spaced)


class _StatedQuotes(Quotes):
    """For a DIALECT with escapes or comments, where counting quotes fails. It reads each cell."""

    def __init__(self, separator: str, quote: str, escape: str, comment: str, spaced: bool) -> None:
        super().__init__(separator, spaced and separator != " ")
        self._quote, self._escape = quote.encode(), escape.encode()
        self._countable = quote == '"' and separator.isascii()
        s, q, e, c = (re.escape(mark.encode()) for mark in (separator, quote, escape, comment))
        escaped = rb"%b(?:%b|[%b%b])?" % (e, s, e, q) if escape else b"(?!)"
        rest = rb"(?:[^%b%b]++|%b|%b%b)*+%b" % (q, e, escaped, q, q, q)
        text = rb"(?:[^%b%b\r\n]++|%b|(?!%b)[^\r\n])*+" % (s, e, escaped, s)
        cell = rb"%b(?:%b%b|(?!%b))%b" % (b" *+" * spaced, q, rest, q, text)
        more = rb"(?:%b%b)*+(?:[\r\n]|\Z)" % (s, cell)
        remark = rb"%b[^\r\n]*+" % c if comment else b"(?!)"
        rows = rb"(?:%b|%b%b)*+" % (remark, cell, more)
        self.rest_of_cell = re.compile(rest).match
        self._from_outside = re.compile(rows).fullmatch
        self._from_inside = re.compile(rest + text + more + rows).fullmatch
        self._quote_in_comment = re.compile(rb"%b[^\r\n%b]*+%b" % (c, q, q)).search if c else None

    def inside(self, data: bytes, start: int, end: int, was_inside: bool = False) -> bool:
        if data.find(self._quote, start, end) < 0:
            return was_inside
        if (
            self._countable
            and not (self._escape and data.find(self._escape, start, end) >= 0)
            and not (self._quote_in_comment and self._quote_in_comment(data, start, end))
        ):
            return super().inside(data, start, end, was_inside)
        return not (self._from_inside if was_inside else self._from_outside)(data, start, end)


def each_is_a_row(lines: Sequence[bytes], layout: CsvLayout) -> bool:
    """Whether every line that is not blank has as many separators as a row, ignoring quotes."""
    separator, fitting = layout.separator.encode(), range(len(layout.names) - 1, layout.widest)
    return all(line.count(separator) in fitting for line in lines if line.strip())


def holds_rows(lines: Sequence[bytes], layout: CsvLayout) -> bool:
    """Whether the lines of one quoted row look like several rows that two stray quotes joined."""
    # Text that is indented with tabs is no row.
    return each_is_a_row(lines, layout) and not any(line[:1] == b"\t" for line in lines[1:])


def are_text(rows: bytes, layout: CsvLayout) -> bool:
    """Whether a file's first rows show that its writer never quoted a cell."""
    edge = re.escape(layout.separator.encode()) + rb"\r\n"
    if re.search(rb'(?<![^%b])"(?:[^"\r\n]|"")*+" *(?![^%b])' % (edge, edge), rows):
        return False
    lines = rows.splitlines(keepends=True)
    if len(rows) > CHUNK_BYTES // 2:
        lines.pop()  # The file may go on, and close a quote that this line opens.
    if not each_is_a_row(lines, layout):
        return False
    reader, start = layout.reader(line.decode(errors="replace") for line in lines), 0
    try:
        for _ in reader:
            own, start = lines[start : reader.line_num], reader.line_num
            # Two lines of two cells can be a true quoted cell by chance.
            if len(own) > 1 and max(len(own), len(layout.names)) > 2 and holds_rows(own, layout):
                return True
    except csv.Error:
        return b'\\"' not in rows
    return False
