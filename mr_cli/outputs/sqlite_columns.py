"""The columns that a table of results has in the file: mrun's, and those that a user has added."""

import re
import sqlite3
from typing import NamedTuple

from xxhash import xxh3_64_hexdigest

from mr_cli.base.errors import MrunError

# These comments end the definitions of mrun's columns. An unused one is kept for a user's SQL.
RESULT, UNUSED = "/* result */", "/* unused */"

# Before release 0.3, only their exact spelling told mrun's columns.
_UNMARKED = re.compile(r'"([^"]|"")*"( (INT|INTEGER|REAL|NUMERIC|TEXT|BLOB))?').fullmatch
_TOKENS = re.compile(r"""'[^']*'|"[^"]*"|`[^`]*`|\[[^]]*]|/\*.*?\*/|--[^\n]*|.""", re.S).findall


class StoredColumn(NamedTuple):
    name: str
    type: str
    definition: str
    is_key: bool
    is_computed: bool
    is_users: bool


def quoted(name: str) -> str:
    if "\0" in name:
        raise MrunError(f"SQLite takes no NUL in a name, such as {name!r}")
    return '"{}"'.format(name.replace('"', '""'))


def folded(name: str) -> bytes:
    """The name as SQLite compares it, which is without regard to the case of ASCII letters."""
    return name.encode(errors="backslashreplace").lower()


def check_distinct(names: list[str]) -> None:
    seen: dict[bytes, str] = {}
    for name in names:
        if (other := seen.setdefault(folded(name), name)) != name:
            raise MrunError(
                f"the columns {other!r} and {name!r} differ only in letter case, which SQLite"
                " ignores. Rename one, or spell both alike."
            )


def mark(name: str) -> str:
    """The comment that marks a table as mrun's. It holds only for the table's first name."""
    return f"/* mrun {xxh3_64_hexdigest(name.encode())} */"


def definition_of(connection: sqlite3.Connection, table: str) -> str:
    query = "SELECT sql FROM main.sqlite_master WHERE type = 'table' AND name = ? COLLATE NOCASE"
    (found,) = connection.execute(query, [table]).fetchone() or [""]
    return str(found)


def stored_columns(connection: sqlite3.Connection, table: str) -> list[StoredColumn]:
    sql = definition_of(connection, table)
    query = "SELECT name, type, pk, hidden FROM pragma_table_xinfo(?, 'main')"
    rows = connection.execute(query, [table]).fetchall()
    is_old = "/* mrun " in sql and RESULT not in sql
    columns: list[StoredColumn] = []
    for (name, kind, key, hidden), text in zip(rows, _definitions(sql)):
        text = text if columns else re.sub(r"\A/\* mrun \w+ \*/ ", "", text)
        ours = text.endswith((RESULT, UNUSED)) or (is_old and _UNMARKED(text))
        columns.append(StoredColumn(name, kind, text, bool(key), bool(hidden), not ours))
    return columns


def check_nothing_lost(connection: sqlite3.Connection, table: str, why: str) -> None:
    """Raise if a column of the user's holds a value. Call it before all rows are removed."""
    for column in stored_columns(connection, table):
        filled = f"SELECT 1 FROM main.{quoted(table)} WHERE {quoted(column.name)} NOT NULL"
        if column.is_users and not column.is_computed and connection.execute(filled).fetchone():
            raise MrunError(
                f"{why}, so the values in your column {column.name} would be lost. Drop that"
                " column, or rename the table to keep it."
            )


def _definitions(sql: str) -> list[str]:
    """The parts of a CREATE TABLE statement: first the columns, and then any constraints."""
    parts: list[list[str]] = []
    depth = 0
    for token in _TOKENS(sql):
        depth += (token == "(") - (token == ")")
        if depth == 1 and token in ("(", ","):
            parts.append([])
        elif depth:
            parts[-1].append(token)
    # A comment to the end of its line needs that line's end.
    return ["".join(part).lstrip().rstrip(" ") for part in parts]
