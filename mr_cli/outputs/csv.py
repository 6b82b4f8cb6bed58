"""`OUTPUT = "csv"`. A page's blob holds its rows as CSV, so publishing joins the blobs."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from math import isfinite
from typing import Any

from mr_cli.outputs.base import CommittedResults, FileSet
from mr_cli.outputs.lines import cell, loads
from mr_cli.outputs.tabular import Column, ResultTable, TabularOutput, tables_of

# A spreadsheet evaluates text that begins with one of these signs, unless it is harmless.
SIGNED = r"[\s\x1c-\x1f]*[-=+@]"
HARMLESS = r"\s*([-=+@]|[-+](\d+(\.\d*)?|\.\d+)([eE][-+]?\d+)?)\s*"
_SIGNED, _HARMLESS = re.compile(SIGNED).match, re.compile(HARMLESS, re.ASCII).fullmatch
_SPECIAL = re.compile(r'[,"\r\n]').search
_RISKY = re.compile(r'\A\s*[-=+@]|[,"\r\n]').search
_WRITTEN_CELLS = re.compile(r'((?:"[^"]*")+|[^,\n]*)[,\n]').findall


class CsvOutput(TabularOutput):
    ending, lenient = ".csv", False

    def encode_columns(
        self, names: list[str], cells: list[Column], lines: list[bytes]
    ) -> tuple[tuple[()], bytes]:
        return (), _body(map(_texts, cells))

    def files(self, source: CommittedResults) -> FileSet:
        tables = {table.path(self.ending): table for table in tables_of(source)}
        digests = {path: table.digest() for path, table in tables.items()}
        return FileSet(digests, lambda path: _content(tables[path]))


def _content(table: ResultTable) -> Iterator[bytes]:
    table.check_key_lengths()
    yield _encoded([",".join(map(quoted, table.names))])
    for page, fragment in table.fragments:
        if fragment.header == table.header:
            yield table.encoded(page)
        else:  # Other pages have columns that this one lacks.
            cells, rows = (
                _WRITTEN_CELLS(table.encoded(page).decode()),
                fragment.stop - fragment.start,
            )
            width = len(cells) // rows
            columns = [cells[at::width] for at in range(width)]
            yield _body(table.aligned(fragment.header, columns, [""] * rows))


def _body(columns: Iterable[Iterable[str]]) -> bytes:
    return _encoded(map(",".join, zip(*columns)))


def _texts(column: Column) -> Iterable[str]:
    from mr_cli.outputs.json_text import dumps

    types = set(map(type, column))
    if types <= {int, float}:
        numbers = dumps(column, True).decode()[1:-1]
        if "e" not in numbers and "n" not in numbers:  # No exponent, and no null for NaN.
            return numbers.split(",")
    return map(quoted, column if types == {str} else map(cell, map(_spelt, column)))


def _spelt(value: Any) -> Any:
    """The value as a reader of its JSON gets it: dates are text, and fractions are decimals."""
    kind = type(value)
    if value is None or kind in (str, int, bool):
        return value
    if kind is float and isfinite(value):
        return Decimal(repr(value))
    if kind is list or kind is tuple:
        return list(map(_spelt, value))
    if kind is dict:
        return {name: _spelt(inner) for name, inner in value.items()}
    from mr_cli.outputs.json_text import dumps

    return loads(dumps(value, True).decode())


def quoted(text: str) -> str:
    if not _RISKY(text):
        return text
    if _SIGNED(text) and not _HARMLESS(text):
        text = "'" + text
    return '"{}"'.format(text.replace('"', '""')) if _SPECIAL(text) else text


def _encoded(lines: Iterable[str]) -> bytes:
    return "".join([f"{line}\n" for line in lines]).encode(errors="backslashreplace")
