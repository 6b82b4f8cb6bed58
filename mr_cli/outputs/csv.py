"""`OUTPUT = "csv"`. Cells are spelt as in JSON, so they are made from the results' lines."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal

from mr_cli.outputs.base import Files, Source
from mr_cli.outputs.lines import cell, keys_and_values
from mr_cli.outputs.tabular import Column, Table, TabularOutput, cells_of, own_keys, tables_of
from mr_cli.store.pages import Rows

# A spreadsheet evaluates text that begins with one of these signs, unless it is harmless.
_SIGNED = re.compile(r"\s*[-=+@]").match
_HARMLESS = re.compile(r"\s*([-=+@]|[-+](\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?)\s*", re.ASCII).fullmatch
_SPECIAL = re.compile(r'[,"\r\n]').search
_RISKY = re.compile(r'\A\s*[-=+@]|[,"\r\n]').search


class CsvOutput(TabularOutput):
    ending, lenient = ".csv", False

    def decode(self, rows: Rows) -> tuple[Column, Column]:
        return keys_and_values(rows.lines)

    def encode_columns(
        self, names: list[str], cells: list[Column], lines: list[bytes]
    ) -> tuple[tuple[()], bytes]:
        return (), _body(cells)

    def files(self, source: Source) -> Files:
        tables = {table.path(self.ending): table for table in tables_of(source)}
        digests = {path: table.digest() for path, table in tables.items()}
        return Files(digests, lambda path: _content(tables[path]))


def _content(table: Table) -> Iterator[bytes]:
    yield _encoded([",".join(map(_quoted, table.names))])
    for page, part in table.parts:
        if part.header == table.header:
            yield table.encoded(page)
        else:  # Other pages have columns that this one lacks.
            keys, values = keys_and_values(table.lines(page, part))
            yield _body(cells_of(own_keys(keys, table.name), values, table.header))


def _body(cells: list[Column]) -> bytes:
    return _encoded(map(",".join, zip(*map(_texts, cells))))


def _texts(column: Column) -> Iterable[str]:
    if set(map(type, column)) <= {int, Decimal}:
        return map(str, column)
    return [_quoted(cell(value)) for value in column]


def _quoted(text: str) -> str:
    if not _RISKY(text):
        return text
    if _SIGNED(text) and not _HARMLESS(text):
        text = "'" + text
    return '"{}"'.format(text.replace('"', '""')) if _SPECIAL(text) else text


def _encoded(lines: Iterable[str]) -> bytes:
    return "".join([f"{line}\n" for line in lines]).encode(errors="backslashreplace")
