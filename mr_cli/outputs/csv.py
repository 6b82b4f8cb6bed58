"""`OUTPUT = "csv"`. A *schema* is the number of a tuple key's parts, and the value's fields."""

import re
from collections.abc import Iterable, Iterator
from decimal import Decimal
from itertools import chain
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.errors import MrunError
from mr_cli.outputs.base import Files, Output
from mr_cli.outputs.lines import cell, parse
from mr_cli.store.pages import ENCODED, LINES, Rows, columns, digest_of
from mr_cli.store.results import Snapshot

Schema = tuple[int, tuple[str, ...]]

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]").match
_SPECIAL = re.compile(r'[,"\r\n]').search
_RISKY = re.compile(r'\A\s*[-=+@]|[,"\r\n\t]').search


class CsvOutput(Output):
    ending, lenient = ".csv", False

    def encode_page(self, rows: Rows) -> tuple[Schema, bytes]:
        schema = schema_of(parsed := parse(rows.lines))
        return schema, body(parsed, schema)

    def files(self, results: Snapshot, key_columns: tuple[str, ...] | None) -> Files:
        schema = merged([page.schema for page in results.pages])
        if not results.pages and key_columns:
            schema = (len(key_columns), schema[1])
        first = header(schema, key_columns)

        def content(path: str) -> Iterator[bytes]:
            yield first
            for page in results.pages:
                if page.schema == schema:
                    yield columns(results.segments, page, ENCODED)[0]
                else:  # Other pages have columns that this one lacks.
                    yield body(parse(columns(results.segments, page, LINES)[0]), schema)

        digest = xxh3_128_digest(first + digest_of(results.pages).encode())
        return Files({f"{results.job}.csv": digest}, content)


def schema_of(rows: list[dict[str, Any]]) -> Schema:
    width = max((len(row["key"]) for row in rows if type(row["key"]) is list), default=0)
    fields = (row["value"] if type(row["value"]) is dict else ("value",) for row in rows)
    return width, tuple(dict.fromkeys(chain.from_iterable(fields)))


def merged(schemas: list[Schema]) -> Schema:
    fields = tuple(dict.fromkeys(field for _, more in schemas for field in more))
    return max((width for width, _ in schemas), default=0), fields if schemas else ("value",)


def column_names(schema: Schema, key_columns: tuple[str, ...] | None) -> list[str]:
    width, fields = schema
    default = [f"key_{number}" for number in range(1, width + 1)] or ["key"]
    return [*(key_columns or default), *fields]


def header(schema: Schema, key_columns: tuple[str, ...] | None) -> bytes:
    width, fields = schema
    if key_columns and len(key_columns) != max(width, 1):
        raise MrunError(
            f"KEY_COLUMNS names {len(key_columns)} columns, but the keys fill {max(width, 1)}"
        )
    names = column_names(schema, key_columns)
    if clash := set(names[: max(width, 1)]) & set(fields):
        raise MrunError(
            f"{min(clash)!r} is both a column of the key and a field of the values."
            " Set KEY_COLUMNS to other names, or drop the field."
        )
    return _encoded([",".join(map(_quoted, names))])


def table_columns(rows: list[dict[str, Any]], schema: Schema) -> list[list[Any]]:
    width, fields = schema
    keys = [row["key"] for row in rows]
    values = [row["value"] for row in rows]
    if width:
        keys = [key if type(key) is list else [key] for key in keys]
        found = [[key[at] if at < len(key) else None for key in keys] for at in range(width)]
    else:
        found = [keys]
    for field in fields:
        whole = field == "value"
        found.append([v.get(field) if type(v) is dict else v if whole else None for v in values])
    return found


def body(rows: list[dict[str, Any]], schema: Schema) -> bytes:
    return _encoded(map(",".join, zip(*map(_cells, table_columns(rows, schema)))))


def _cells(column: list[Any]) -> Iterable[str]:
    if set(map(type, column)) <= {int, Decimal}:
        return map(str, column)
    return [_quoted(cell(value), isinstance(value, str)) for value in column]


def _quoted(text: str, is_text: bool = True) -> str:
    if not _RISKY(text):
        return text
    if is_text and _FORMULA(text):
        text = "'" + text
    return '"{}"'.format(text.replace('"', '""')) if _SPECIAL(text) else text


def _encoded(lines: Iterable[str]) -> bytes:
    return "".join([f"{line}\n" for line in lines]).encode(errors="backslashreplace")
