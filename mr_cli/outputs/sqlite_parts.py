"""`OUTPUT = "sqlite"` with `reduce_table`. The rows of a changed key are replaced as a whole."""

import sqlite3
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.outputs.base import CommittedResults, FileSet
from mr_cli.outputs.database import ResultDatabase
from mr_cli.outputs.json_text import line
from mr_cli.outputs.parts import Entry, PartsOutput, PartTable, entries_of, part_tables
from mr_cli.outputs.sqlite_cells import stored_column
from mr_cli.outputs.sqlite_columns import RESULT, check_distinct, mark, quoted, stored_columns
from mr_cli.outputs.sqlite_tables import additions, free_rowid_name, put_back, set_aside
from mr_cli.store.pages import typed_digest_of
from mr_cli.store.parts import decoded
from mr_cli.store.records import Page

_ROWS_AT_ONCE = 1 << 14


class SqliteParts(PartsOutput):
    ending = ".sqlite"

    def files(self, source: CommittedResults) -> FileSet:
        path = f"{source.results.job}{self.ending}"
        return FileSet({}, shared={path: _PartDatabase(path, source)})


class _PartDatabase(ResultDatabase):
    def _tables_of(self, source: CommittedResults) -> list[Any]:
        return list(part_tables(source.results).values())

    def _digest_of(self, pages: list[Page]) -> bytes:
        stated = self._source and not pages and self._source.results.columns
        return xxh3_128_digest(typed_digest_of(pages) + repr(stated).encode())

    def _is_right(self, connection: sqlite3.Connection, table: Any) -> bool:
        return _PartWriter(connection, table).is_right()

    def _update(self, connection: sqlite3.Connection, table: Any, held: list[Page] | None) -> None:
        entries = None if held is None else [e for _, e in entries_of(held).get(table.name, ())]
        _PartWriter(connection, table).update(entries)


class _PartWriter:
    """A key's rows are inserted together, so their rowids are in the order of its part."""

    def __init__(self, connection: sqlite3.Connection, table: PartTable) -> None:
        self._connection, self._execute, self._table = connection, connection.execute, table
        self._schema = dict(decoded(table.schema))
        self._name = f"main.{quoted(table.title)}"
        self._columns = ", ".join(map(quoted, self._schema))
        self._by_key = " AND ".join([*(f"{quoted(name)} IS ?" for name in table.key_names), "1"])
        check_distinct(list(self._schema))

    def is_right(self) -> bool:
        entries = self._table.entries
        if not self._is_defined() or self._count() != sum(entry.rows for _, entry in entries):
            return False
        return all(self._holds(*one) for one in entries)

    def update(self, held: list[Entry] | None) -> None:
        """`held` is what the table is known to hold. Without it, every row is compared."""
        entries = self._table.entries
        if held and {e.schema for e in held if e.rows} != {e.schema for _, e in entries}:
            held = None  # The table's types may have changed, and with them any part's cells.
        if not self._is_defined():
            held = None if self._define() else []
        if held is None:
            right = [one for one in entries if self._holds(*one)]
            self._delete_all_but([entry for _, entry in right])
            held = [entry for _, entry in right]
        was, now = set(map(_identity, held)), {_identity(entry) for _, entry in entries}
        gone = (self._key(entry) for entry in held if entry.rows and _identity(entry) not in now)
        self._connection.executemany(f"DELETE FROM {self._name} WHERE {self._by_key}", gone)
        marks = ", ".join("?" * len(self._schema))
        insert = f"INSERT INTO {self._name} ({self._columns}) VALUES ({marks})"
        for page, entry in entries:
            if _identity(entry) not in was:
                self._connection.executemany(insert, self._rows(page, entry))

    def _define(self) -> bool:
        """SQLite cannot change a column's type, so the table is made anew.

        Tell whether it still has its rows. Those stay if the user's triggers may have seen them.
        """
        title = self._table.title
        stored = stored_columns(self._connection, title)
        for column in stored:
            if column.is_users:
                raise MrunError(
                    f"your column {column.name} in {title} would be lost, since the rows of"
                    " reduce_table are replaced whole. Move it to a table of your own."
                )
        kept = additions(self._connection, title)
        old = [column.name for column in stored]
        moved = [quoted(name) for name in self._schema if name in old] if kept else []
        if moved:
            moved += free_rowid_name([*old, *self._schema])
            set_aside(self._connection, title, moved)
        elif kept:
            self._execute(f"DELETE FROM {self._name}")
        self._execute(f"DROP TABLE IF EXISTS {self._name}")
        for definition in self._definitions():
            self._execute(definition)
        if moved:
            put_back(self._connection, title, moved)
        for name, statement in kept.items():
            try:
                self._execute(statement)
            except sqlite3.OperationalError as error:
                raise MrunError(
                    f"your {name} does not fit the new results in {title} ({error}). Drop it."
                ) from None
        return bool(moved)

    def _definitions(self) -> list[str]:
        title, keys = self._table.title, ", ".join(map(quoted, self._table.key_names))
        columns = (f"{quoted(n)} {_declared(dtype)}".rstrip() for n, dtype in self._schema.items())
        body = ", ".join(f"{column} {RESULT}" for column in columns)
        table = f"CREATE TABLE {quoted(title)} ({mark(title)} {body})"
        index = (
            f"CREATE INDEX {quoted(f'{title} by key')} ON {quoted(title)} ({mark(title)} {keys})"
        )
        return [table, index] if keys else [table]

    def _is_defined(self) -> bool:
        query = "SELECT sql FROM main.sqlite_master WHERE tbl_name = ?"
        return {sql for (sql,) in self._execute(query, [self._table.title])}.issuperset(
            self._definitions()
        )

    def _count(self) -> int:
        return int(self._execute(f"SELECT count(*) FROM {self._name}").fetchone()[0])

    def _holds(self, page: Page, entry: Entry) -> bool:
        # The index on the key gives its rows by rowid, even if the user has made a better one.
        index = (
            f"INDEXED BY {quoted(f'{self._table.title} by key')}" if entry.key else "NOT INDEXED"
        )
        query = f"SELECT {self._columns} FROM {self._name} {index} WHERE {self._by_key}"
        return self._execute(query, self._key(entry)).fetchall() == list(self._rows(page, entry))

    def _delete_all_but(self, kept: list[Entry]) -> None:
        if self._count() == sum(entry.rows for entry in kept):
            return
        names, keys = ", ".join(map(quoted, self._table.key_names)), set(map(self._key, kept))
        present = self._execute(f"SELECT DISTINCT {names} FROM {self._name}") if names else [()]
        others = [key for key in present if key not in keys]
        self._connection.executemany(f"DELETE FROM {self._name} WHERE {self._by_key}", others)

    def _key(self, entry: Entry) -> tuple[Any, ...]:
        return tuple(self._stored(name, [cell], entry)[0] for name, cell in entry.key.items())

    def _rows(self, page: Page, entry: Entry) -> Iterator[tuple[Any, ...]]:
        from mr_cli.store.columns import listed

        for rows in self._table.frame(page, entry).iter_slices(_ROWS_AT_ONCE):
            yield from zip(*(self._stored(column.name, listed(column), entry) for column in rows))

    def _stored(self, name: str, cells: list[Any], entry: Entry) -> list[Any]:
        if getattr(self._schema[name], "scale", None) == 0:  # As DuckDB's sums of integers are.
            cells = [cell if cell is None else int(cell) for cell in cells]
        return stored_column(name, cells, [line(entry.python_key(), None, True)] * len(cells))


def _identity(entry: Entry) -> tuple[Any, bytes]:
    return entry.python_key(), entry.digest


def _declared(dtype: Any) -> str:
    """A number that SQLite would round is stored as text, so its column must convert nothing."""
    import polars as pl

    if dtype.is_decimal() or dtype in (pl.UInt64, pl.Null):
        return ""
    if dtype.is_integer() or dtype == pl.Boolean:
        return "INTEGER"
    return "REAL" if dtype.is_float() else "BLOB" if dtype == pl.Binary else "TEXT"
