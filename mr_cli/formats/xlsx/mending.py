"""Rewrites, as text, those cells of a sheet's XML to which calamine would give a wrong value."""

import re
from collections.abc import Iterator, Mapping
from datetime import timedelta
from typing import IO

from mr_cli.formats.csv.layout import EARLY_DATE
from mr_cli.formats.model import RefusedError, quoted
from mr_cli.formats.xlsx.cells import duration
from mr_cli.formats.xlsx.styles import Shown

# The limit that docs/formats.md states. Calamine holds every cell up to the last row and column,
# empty or not, in 32 bytes each.
MAX_CELLS = 30_000_000
_CHUNK = 1 << 20  # The XML is searched in chunks, to bound memory. No formula is this long.
_END = 4096  # The last bytes, in which the closing tag is sought.

_filled_cells = re.compile(rb"""\sr=["']([A-Za-z]+)(\d+)["'][^>]*+(?<!/)>""").findall
_last_cell = re.compile(rb"(?s).*(<(?:\w+:)?c[\s>])").match
_is_closed = re.compile(rb"</(?:\w+:)?worksheet\s*>|<(?:\w+:)?worksheet[^>]*/>").search
_attributes = re.compile(rb"""(\w+)\s*=\s*["']([^"']*)""").findall
_array_range = re.compile(rb"""\sref=["']([A-Z]{1,3})\d+:([A-Z]{1,3})(\d{1,7})["']""").search
_place = re.compile(rb"([A-Z]+)(\d{1,7})").fullmatch
# A cell whose saved value is absent, empty, zero or negative. `ns` is the prefix of its tags.
_DOUBTFUL_CELL = re.compile(
    rb"""<(?P<ns>(?:\w+:)?)c(?P<attributes>\s[^>]*+(?<!/)|)>\s*+
    (?P<formula><(?P=ns)f\b[^>]*+(?:(?<=/)>|>(?P<source>[^<]*+)</(?P=ns)f>))?\s*+
    (?P<saved><(?P=ns)v\s*/>|<(?P=ns)v>(?P<value>0(?:\.0+)?|-[\d.]+(?:[eE][-+]?\d+)?|)</(?P=ns)v>)?
    \s*+</(?P=ns)c>""",
    re.VERBOSE,
)


class Mender:
    def __init__(self, styles: Mapping[bytes, Shown], doubts_zeros: bool) -> None:
        """`doubts_zeros` says that a formula's saved 0 may be only a placeholder."""
        self._styles, self._doubts_zeros = styles, doubts_zeros
        # An array formula fills a range, but only its first cell holds the formula. For each column
        # of a range that was never calculated, this has the last row and the formula.
        self._arrays: dict[int, tuple[int, bytes]] = {}

    def mended(self, xml: IO[bytes], title: str) -> Iterator[bytes]:
        """The XML, in chunks. A sheet that is too large or cut short is refused."""
        height = width = 0
        end, self._arrays = b"", {}
        for chunk in _chunks(xml):
            if found := _filled_cells(chunk):
                letters, rows = zip(*found)
                width = max(width, *map(_column_number, set(letters)))
                height = max(height, *(int(row[:12]) for row in set(rows)))
            if width * height > MAX_CELLS:
                raise RefusedError(
                    f"the sheet {quoted(title)} spans at least {height:,} rows by {width:,} "
                    f"columns, over the limit of {MAX_CELLS:,} cells. Delete any stray cell far "
                    "from the table, or save the sheet as CSV."
                )
            negative = self._styles and b"v>-" in chunk
            doubtful = negative or self._arrays or b"<f" in chunk or b":f" in chunk
            yield _DOUBTFUL_CELL.sub(self._cell, chunk) if doubtful else chunk
            end = (end + chunk[-_END:])[-_END:]
        if not _is_closed(end):
            raise EOFError(f"the sheet {quoted(title)} is cut short")

    def _cell(self, cell: re.Match[bytes]) -> bytes:
        attributes = dict(_attributes(cell["attributes"]))
        if (text := self._text(cell, attributes)) is None:
            return cell[0]
        place = b' r="%b"' % attributes[b"r"] if b"r" in attributes else b""
        template = b'<%(ns)bc%(place)b t="str"><%(ns)bv>%(text)b</%(ns)bv></%(ns)bc>'
        return template % {b"ns": cell["ns"], b"place": place, b"text": text}

    def _text(self, cell: re.Match[bytes], attributes: dict[bytes, bytes]) -> bytes | None:
        """What a cell is to read as, or None if calamine reads it rightly."""
        kind, value = attributes.get(b"t", b"n"), cell["value"] or b""
        if cell["formula"] and not value.startswith(b"-"):
            if value:
                calculated = not self._doubts_zeros or kind != b"n"
            else:
                calculated = bool(cell["saved"]) and kind == b"str"  # Its value is empty text.
            return None if calculated else self._uncalculated(cell)
        if self._arrays and (place := _place(attributes.get(b"r", b""))):
            last_row, formula = self._arrays.get(_column_number(place[1]), (0, b""))
            if int(place[2]) <= last_row:
                return formula
        shown = self._styles.get(attributes.get(b"s", b"0"))
        if not shown or kind != b"n" or not value or float(value) == 0:
            return None
        # Calamine would give the time of day that lies this long before midnight.
        if shown == "date":
            return EARLY_DATE.encode()
        return duration(timedelta(milliseconds=round(float(value) * 86_400_000))).encode()

    def _uncalculated(self, cell: re.Match[bytes]) -> bytes:
        formula, tag = b"=" + (cell["source"] or b""), cell["formula"].partition(b">")[0]
        if b"array" in tag and (found := _array_range(tag)):
            columns = range(_column_number(found[1]), _column_number(found[2]) + 1)
            self._arrays.update(dict.fromkeys(columns, (int(found[3]), formula)))
        return formula


def _chunks(xml: IO[bytes]) -> Iterator[bytes]:
    """The XML, cut only where a cell starts."""
    rest = b""
    while data := xml.read(_CHUNK):
        data = rest + data
        end = found.start(1) if (found := _last_cell(data, 1)) else len(data)
        yield data[:end]
        rest = data[end:]
    yield rest


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**at for at, code in enumerate(reversed(letters[:8].upper())))
