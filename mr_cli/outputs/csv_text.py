"""Results as CSV. A *layout* is the number of a tuple key's parts, and the value's fields."""

import re
from collections.abc import Iterable
from decimal import Decimal
from itertools import chain
from typing import Any

from mr_cli.errors import MrunError
from mr_cli.outputs.lines import cell

Layout = tuple[int, tuple[str, ...]]

_FORMULA = re.compile(r"\s*[-=+@]|[\t\r]").match
_SPECIAL = re.compile(r'[,"\r\n]').search
_RISKY = re.compile(r'\A\s*[-=+@]|[,"\r\n\t]').search


def layout_of(rows: list[dict[str, Any]]) -> Layout:
    width = max((len(row["key"]) for row in rows if type(row["key"]) is list), default=0)
    fields = (row["value"] if type(row["value"]) is dict else ("value",) for row in rows)
    return width, tuple(dict.fromkeys(chain.from_iterable(fields)))


def merged(layouts: list[Layout]) -> Layout:
    fields = tuple(dict.fromkeys(field for _, more in layouts for field in more))
    return max((width for width, _ in layouts), default=0), fields if layouts else ("value",)


def column_names(layout: Layout, key_columns: tuple[str, ...] | None) -> list[str]:
    width, fields = layout
    default = [f"key_{number}" for number in range(1, width + 1)] or ["key"]
    return [*(key_columns or default), *fields]


def header(layout: Layout, key_columns: tuple[str, ...] | None) -> bytes:
    width, fields = layout
    if key_columns and len(key_columns) != max(width, 1):
        raise MrunError(
            f"KEY_COLUMNS names {len(key_columns)} columns, but the keys fill {max(width, 1)}"
        )
    names = column_names(layout, key_columns)
    if clash := set(names[: max(width, 1)]) & set(fields):
        raise MrunError(
            f"{min(clash)!r} is both a column of the key and a field of the values."
            " Set KEY_COLUMNS to other names, or drop the field."
        )
    return _encoded([",".join(map(_quoted, names))])


def table_columns(rows: list[dict[str, Any]], layout: Layout) -> list[list[Any]]:
    width, fields = layout
    keys = [row["key"] for row in rows]
    values = [row["value"] for row in rows]
    if width:
        keys = [key if type(key) is list else [key] for key in keys]
        columns = [[key[at] if at < len(key) else None for key in keys] for at in range(width)]
    else:
        columns = [keys]
    for field in fields:
        whole = field == "value"
        columns.append([v.get(field) if type(v) is dict else v if whole else None for v in values])
    return columns


def body(rows: list[dict[str, Any]], layout: Layout) -> bytes:
    return _encoded(map(",".join, zip(*map(_cells, table_columns(rows, layout)))))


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
