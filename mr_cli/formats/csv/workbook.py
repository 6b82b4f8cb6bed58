"""Excel workbooks. One sheet is turned into text, which is then cut and read as CSV is."""

import re
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from io import BytesIO
from typing import Any, BinaryIO
from xml.etree import ElementTree

from python_calamine import (
    CalamineError,
    CalamineWorkbook,
    CellError,
    SheetTypeEnum,
    SheetVisibleEnum,
)

from mr_cli.formats.csv.layout import SHEET_ESCAPES, SHEET_SEPARATOR
from mr_cli.formats.csv.table import CsvReader
from mr_cli.formats.csv.wanted import MissingColumnError
from mr_cli.formats.cutting import in_memory, splits
from mr_cli.formats.model import BadFileError, Reading, RefusedError, Split, quoted

MAX_UNPACKED = 1 << 30  # This and MAX_CELLS are the limits that docs/csv.md states.
# Calamine holds every cell up to the last row and column, empty or not, in 32 bytes each.
MAX_CELLS = 30_000_000
_XML_CHUNK = 1 << 20  # A sheet's XML is searched in chunks, to bound memory.
_XML_OVERLAP = 1 << 14  # Longer than any formula, so that no cell is lost between two chunks.
_XML_END = 4096  # The last bytes, in which the closing tag is sought.
_ESCAPED = str.maketrans(SHEET_ESCAPES)
_filled_cells = re.compile(rb"""\sr=["']([A-Za-z]+)(\d+)["'][^>]*+(?<!/)>""").findall
_unsaved_formulas = re.compile(
    rb'<c r="([A-Z]+)(\d+)"(?![^>]*t="str")[^>]*+><f[^>]*+(?:(?<=/)>|>([^<]*+)</f>)'
    rb"(?:<v></v>|<v ?/>)?</c>"
).findall
_DAMAGE = (CalamineError, zipfile.BadZipFile, zlib.error, EOFError, ElementTree.ParseError)


def cut(
    file: BinaryIO, reading: Reading, split_size: int, known: Sequence[Split]
) -> Iterator[tuple[Split, bytes | None]]:
    tables = CsvReader(reading)
    peek = in_memory(_sheet_text(file, tables))
    start, line, _, context = tables.survey(peek, 0)
    return splits(peek, Split(start, 0, line, b"", context, True), split_size, None, None, known)


def _sheet_text(file: BinaryIO, tables: CsvReader) -> bytes:
    """The first sheet that has the job's columns, as text. Hidden sheets come last."""
    first_miss: bytes | MissingColumnError | None = None
    try:
        for title, text in _sheets(file, tables.dialect.decimal == ","):
            try:
                if tables.has_columns(in_memory(text)):
                    return text
                first_miss = first_miss or text
            except MissingColumnError as error:
                error.reason = f"no sheet has all of COLUMNS. In {quoted(title)}, {error.reason}"
                first_miss = first_miss or error
    except (*_DAMAGE, KeyError, RuntimeError) as error:
        raise BadFileError(
            f"this is not a sound .xlsx workbook ({error}). Fetch it again, or change FORMAT."
        ) from None
    if isinstance(first_miss, BadFileError):
        raise first_miss
    return first_miss or b""


def _sheets(file: BinaryIO, comma: bool) -> Iterator[tuple[str, bytes]]:
    file.seek(0)
    if file.read(2) != b"PK":
        raise RefusedError(
            'this is not an .xlsx workbook. If it is text, set FORMAT = "csv"; '
            'else leave it out with INPUT = "**/*.xlsx".'
        )
    archive = zipfile.ZipFile(file)
    if sum(member.file_size for member in archive.infolist()) > MAX_UNPACKED:
        raise RefusedError(
            f"this workbook unpacks to over {MAX_UNPACKED >> 30} GiB, the limit. Save it as CSV."
        )
    members = _members(archive)
    file.seek(0)
    with CalamineWorkbook.from_filelike(file) as book:
        sheets = [sheet for sheet in book.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet]
        for sheet in sorted(sheets, key=lambda sheet: sheet.visible != SheetVisibleEnum.Visible):
            formulas = _inspect(archive, members[sheet.name], sheet.name)
            cells = book.get_sheet_by_name(sheet.name, load_merged_cells=False)
            rows: Iterator[Any] = cells.iter_rows(preserve_errors=True)
            yield sheet.name, _text(rows, formulas, (cells.start or (0, 0))[1], comma)


def _members(archive: zipfile.ZipFile) -> dict[str, str]:
    """The archive's member for each sheet's name."""
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    targets = {link.get("Id"): link.get("Target", "") for link in links}
    return {
        sheet.attrib["name"]: "xl/" + targets[link].removeprefix("/").removeprefix("xl/")
        for sheet in ElementTree.fromstring(archive.read("xl/workbook.xml")).iterfind(".//{*}sheet")
        for key, link in sheet.items()
        if key.endswith("}id") and link
    }


def _inspect(archive: zipfile.ZipFile, member: str, title: str) -> dict[int, dict[int, str]]:
    """Refuse a sheet that is too large, and give its formulas that have no saved value.

    They are given by row and column. Calamine would take them for empty cells.
    """
    formulas: dict[int, dict[int, str]] = {}
    height = width = 0
    with archive.open(member) as xml:
        data = tail = b""
        while chunk := xml.read(_XML_CHUNK):
            data, tail = tail + chunk, chunk[-_XML_OVERLAP:]
            if found := _filled_cells(data):
                letters, rows = zip(*found)
                width = max(width, *map(_column_number, set(letters)))
                height = max(height, *(int(row[:12]) for row in set(rows)))
            if width * height > MAX_CELLS:
                raise RefusedError(
                    f"the sheet {quoted(title)} spans at least {height:,} rows by {width:,} "
                    f"columns, over the limit of {MAX_CELLS:,} cells. Delete any stray cell far "
                    "from the table, or save the sheet as CSV."
                )
            for letter, row, source in _unsaved_formulas(data) if b"<f" in data else ():
                cells = formulas.setdefault(int(row), {})
                cells[_column_number(letter) - 1] = "=" + source.decode(errors="replace")
    if not re.search(rb"</(?:\w+:)?worksheet\s*>|<(?:\w+:)?worksheet[^>]*/>", data[-_XML_END:]):
        raise EOFError(f"the sheet {quoted(title)} is cut short")
    return formulas


def _column_number(letters: bytes) -> int:
    return sum((code - 64) * 26**at for at, code in enumerate(reversed(letters[:8].upper())))


def _text(
    rows: Iterator[list[Any]], formulas: dict[int, dict[int, str]], left: int, comma: bool
) -> bytes:
    """A line for each row of the sheet. Calamine leaves out the first `left` columns, as empty."""
    text = BytesIO()
    for number, row in enumerate(rows, 1):
        for column, source in formulas.get(number, {}).items():
            if column >= left:
                row += [""] * (column - left + 1 - len(row))
                row[column - left] = source
        text.write(_line([cell if type(cell) is str else _as_text(cell, comma) for cell in row]))
    return text.getvalue()


def _line(cells: Sequence[str]) -> bytes:
    if not "".join(cells).isprintable():
        cells = [cell.translate(_ESCAPED) for cell in cells]
    return (SHEET_SEPARATOR.join(cells) + "\n").encode()


def _as_text(value: object, comma: bool) -> str:
    """A value as text. A number gets DIALECT's decimal mark, so that it reads like a text cell."""
    if type(value) is float:
        text = repr(value).removesuffix(".0")
        return text.replace(".", ",") if comma else text
    if isinstance(value, bool):
        return "TRUE" if value else "FALSE"
    if isinstance(value, CellError):
        return value.value
    if isinstance(value, datetime):
        return value.isoformat(" ")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(abs(value), timedelta(minutes=1))
        fraction = f".{seconds.microseconds:06}" * bool(seconds.microseconds)
        sign = "-" * (value < timedelta())
        return f"{sign}{minutes // 60}:{minutes % 60:02}:{seconds.seconds:02}{fraction}"
    return str(value)
