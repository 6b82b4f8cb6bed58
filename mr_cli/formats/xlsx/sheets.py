"""Picks the sheets of a workbook that hold the job's table, and cuts them into splits."""

import json
import zipfile
import zlib
from collections.abc import Iterator, Sequence
from typing import BinaryIO
from xml.etree import ElementTree

from python_calamine import CalamineError, CalamineWorkbook

from mr_cli.base.errors import suggestion
from mr_cli.formats.csv.dialect import EVERY_SHEET, setting
from mr_cli.formats.csv.layout import CsvLayout
from mr_cli.formats.csv.row import listed, normalized
from mr_cli.formats.csv.table import CsvReader
from mr_cli.formats.csv.wanted import MissingColumnError
from mr_cli.formats.cutting import in_memory, splits
from mr_cli.formats.model import BadFileError, Reading, RefusedError, Split, in_sheet, quoted
from mr_cli.formats.xlsx.cells import sheet_text
from mr_cli.formats.xlsx.package import Package, Sheet

Texts = dict[str, bytes]  # Sheets as text, by their titles.

_DAMAGE = (
    *(CalamineError, zipfile.BadZipFile, zlib.error, EOFError, ElementTree.ParseError),
    *(KeyError, RuntimeError, ValueError, OverflowError),
)


def cut(file: BinaryIO, reading: Reading, split_size: int) -> Iterator[tuple[Split, bytes | None]]:
    file.seek(0)
    if file.read(2) != b"PK":
        raise RefusedError(
            'this is not an .xlsx workbook. If it is text, set FORMAT = "csv"; '
            'else leave it out with INPUT = "**/*.xlsx".'
        )
    tables = CsvReader(reading)
    try:
        texts = _chosen(Package(file), tables, bool(reading.columns))
    except _DAMAGE as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise BadFileError(
            f"this is not a sound .xlsx workbook ({cause}). Fetch it again, or change FORMAT."
        ) from None
    for title, text in (texts or {"": b""}).items():
        # Messages need the title only where a row's number is not enough to find it.
        shown, peek = title if len(texts) > 1 else "", in_memory(text)
        try:
            start, line, _, context = tables.survey(peek, 0)
        except BadFileError as error:
            error.reason = in_sheet(shown, error.reason)
            raise
        context = tuple(CsvLayout(*context)._replace(sheet=shown))
        yield from splits(
            peek, Split(start, 0, line, b"", context, True), split_size, None, None, ()
        )


def _chosen(package: Package, tables: CsvReader, has_columns: bool) -> Texts:
    """The sheets that DIALECT names, or else those that could be the job's table."""
    stated = tables.dialect.sheet
    if isinstance(stated, tuple):
        return dict(_texts(package, _named(package.sheets, stated), tables))
    first_miss: Texts | MissingColumnError = {}
    for visible in (True,) if stated else (True, False):
        found = {}
        sheets = [sheet for sheet in package.sheets if sheet.visible == visible]
        for title, text in _texts(package, sheets, tables):
            try:
                if not tables.has_columns(in_memory(text)):
                    first_miss = first_miss or ({title: text} if text.strip() else {})
                    continue
            except MissingColumnError as error:
                error.reason = f"no sheet has all of COLUMNS. In {quoted(title)}, {error.reason}"
                first_miss = first_miss or error
                continue
            except BadFileError:
                pass  # It could be the table. If it is read, the fault comes up again.
            found[title] = text
        if found:
            return found if stated else _only(found, tables, has_columns)
    if isinstance(first_miss, BadFileError):
        raise first_miss
    return first_miss


def _named(sheets: list[Sheet], titles: Sequence[str]) -> list[Sheet]:
    by_title = {sheet.title: sheet for sheet in sheets}
    for title in titles:
        if title not in by_title:
            raise RefusedError(
                f"there is no sheet {quoted(title)}, which DIALECT names. "
                f"The sheets are {listed(by_title)}.{suggestion(title, list(by_title))}"
            )
    return [by_title[title] for title in titles]


def _texts(package: Package, sheets: list[Sheet], tables: CsvReader) -> Iterator[tuple[str, bytes]]:
    if not sheets:
        return
    with CalamineWorkbook.from_filelike(package.plain_copy(sheets)) as book:
        for at, sheet in enumerate(sheets):
            rows = book.get_sheet_by_name(str(at), load_merged_cells=False).iter_rows(
                preserve_errors=True
            )
            yield sheet.title, sheet_text(rows, tables.dialect.decimal == ",")


def _only(found: Texts, tables: CsvReader, has_columns: bool) -> Texts:
    """The one sheet that has rows. If several do, the job must say which it means."""
    headers: dict[str, frozenset[str]] = {}
    for title, text in found.items() if len(found) > 1 else ():
        try:
            layout, offset = tables.header(text)
        except BadFileError:
            headers[title] = frozenset()
            continue
        if text[offset:].decode().strip():
            headers[title] = frozenset(map(normalized, layout.names))
    if not has_columns and headers and len(next(iter(headers.values()))) > 1:
        # After a table of several columns, a sheet of one column holds notes.
        headers = {title: names for title, names in headers.items() if len(names) != 1}
    if len(headers) < 2:
        title = next(iter(headers or found))
        return {title: found[title]}
    largest = max(headers, key=lambda title: len(found[title]))
    alike = [title for title in headers if has_columns or headers[title] == headers[largest]]
    advice = f"To read one, name it, as in {_offer(largest)}."
    if len(alike) > 1:
        every = has_columns or len(alike) == len(found)
        which = "them all" if every else "those that have the same header"
        offer = _offer(EVERY_SHEET if every else alike)
        advice = f"To read {which}, set {offer}. {advice}"
    raise RefusedError(f"the sheets {listed(headers)} could each be the table. {advice}")


def _offer(sheet: str | list[str]) -> str:
    return setting("sheet", json.dumps(sheet, ensure_ascii=False))
