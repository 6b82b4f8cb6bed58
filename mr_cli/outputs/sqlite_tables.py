"""The SQL that brings one table of a database in line with the results, inside a transaction."""

import sqlite3
from collections.abc import Iterable, Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest

from mr_cli.base.errors import MrunError
from mr_cli.outputs.kinds import NULL, Kind, sqlite_type
from mr_cli.outputs.tabular import Fragment, ResultTable, count_rows, key_label
from mr_cli.store.records import Page

Fragments = list[tuple[Page, Fragment]]


def quoted(name: str) -> str:
    if "\0" in name:
        raise MrunError(f"SQLite takes no NUL in a name, such as {name!r}")
    return '"{}"'.format(name.replace('"', '""'))


def mark(name: str) -> str:
    """The comment that marks a table as mrun's. It holds only for the table's first name."""
    return f"/* mrun {xxh3_64_hexdigest(name.encode())} */"


def additions(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """The definitions of the user's indexes and triggers on a table, by name."""
    query = """SELECT name, sql FROM main.sqlite_master
        WHERE type IN ('index', 'trigger') AND tbl_name = ? COLLATE NOCASE AND sql NOT NULL"""
    return dict(connection.execute(query, [table]))


class TableWriter:
    def __init__(self, connection: sqlite3.Connection, table: ResultTable) -> None:
        self._connection, self._execute, self._table = connection, connection.execute, table
        self._name = f"main.{quoted(table.title)}"
        self._columns = list(map(quoted, table.names))
        self._keys = self._columns[: table.width]
        self._marks = ", ".join(f"?{at + 1}" for at in range(len(self._columns)))
        self._types = self._declared_types()

    def is_right(self) -> bool:
        """Compare every row. It writes only to a temporary table."""
        if not self._is_defined():
            return False
        self._stage(self._table.fragments)
        self._drop_unchanged()
        return not self._count("temp.wanted") and self._count(self._name) == self._table.rows

    def update(self, held: Fragments | None) -> None:
        """`held` is what the table is known to hold. Without it, every row is compared."""
        try:
            if not self._is_defined():
                self._define()
            elif self._patch(held):
                return
            self._load()
        except sqlite3.IntegrityError:
            self._check_keys()
            raise

    def _declared_types(self) -> list[str]:
        found: list[set[Kind]] = [set() for _ in self._columns]
        for kinds in self._table.kinds((NULL,)):
            for column, more in zip(found, kinds):
                column.update(more)
        types = list(map(sqlite_type, found))
        # An INTEGER PRIMARY KEY would turn NULL into a number.
        if self._keys and types[0] == "INTEGER" and NULL in found[0]:
            types[0] = "INT"
        return types

    def _definition(self) -> str:
        columns = [f"{name} {kind}".rstrip() for name, kind in zip(self._columns, self._types)]
        key = [f"PRIMARY KEY ({', '.join(self._keys)})"] if self._keys else []
        leftovers = [f"{quoted(name)} /* unused */" for name in self._indexed_old_columns()]
        body = ", ".join([*columns, *leftovers, *key])
        return f"CREATE TABLE {quoted(self._table.title)} ({mark(self._table.title)} {body})"

    def _indexed_old_columns(self) -> list[str]:
        """The columns that no result has any more. They stay, empty, for a user's index."""
        query = """SELECT DISTINCT used.name
            FROM pragma_index_list(?, 'main') AS list, pragma_index_info(list.name, 'main') AS used
            WHERE list.origin = 'c' AND used.name NOT NULL ORDER BY 1"""
        wanted = {name.lower() for name in self._table.names}
        used = self._execute(query, [self._table.title])
        return [name for (name,) in used if name.lower() not in wanted]

    def _is_defined(self) -> bool:
        query = "SELECT sql FROM main.sqlite_master WHERE type = 'table' AND name = ?"
        (found,) = self._execute(query, [self._table.title]).fetchone() or [""]
        if not self._table.rows:  # No result tells the columns, so the old ones may stay.
            names = self._execute("SELECT name FROM pragma_table_info(?)", [self._table.title])
            keys = [name for (name,) in names][: self._table.width]
            if mark(self._table.title) in found and keys == self._table.names[: len(keys)]:
                return True
        return bool(found == self._definition())

    def _define(self) -> None:
        """SQLite cannot change a column's type, so the table is made anew."""
        definition, kept = self._definition(), additions(self._connection, self._table.title)
        self._execute(f"DROP TABLE IF EXISTS {self._name}")
        self._execute(definition)
        for name, statement in kept.items():
            try:
                self._execute(statement)
            except sqlite3.OperationalError as error:
                raise MrunError(
                    f"your {name} does not fit the new columns of {self._table.title} ({error})."
                    " Drop it."
                ) from None

    def _load(self) -> None:
        self._execute(f"DELETE FROM {self._name}")
        if self._table.rows:
            insert = f"INSERT INTO {self._name} ({', '.join(self._columns)}) VALUES ({self._marks})"
            self._connection.executemany(insert, self._rows(self._table.fragments))
        if self._keys and self._repeats_a_key():
            self._check_keys()

    def _patch(self, held: Fragments | None) -> bool:
        """Write the rows that differ. Tell whether the table then has as many as it should."""
        table, name, many = self._table, self._name, self._connection.executemany
        if not table.rows or not self._execute(f"SELECT 1 FROM {name} LIMIT 1").fetchone():
            return False
        came, went = table.fragments, None
        if held is not None:
            came, went = _without(table.fragments, held), _without(held, table.fragments)
        self._stage(came)
        same_key = self._same_key()
        remove = f"DELETE FROM {name} AS old WHERE NOT EXISTS"
        remove += f" (SELECT 1 FROM temp.wanted AS wanted WHERE {same_key})"
        by_key = " AND ".join([*(f"{k} IS ?{at + 1}" for at, k in enumerate(self._keys)), "1"])
        if went is None:
            self._execute(remove)
            rows = self._count(name)
        else:
            keys = (row[: table.width] for row in self._rows(went))
            rows = count_rows(held or ()) - many(f"{remove} AND {by_key}", keys).rowcount
        self._drop_unchanged()
        columns = ", ".join(self._columns)
        changed = self._execute("SELECT * FROM temp.wanted")
        many(f"UPDATE {name} SET ({columns}) = ({self._marks}) WHERE {by_key}", changed)
        add = f"INSERT INTO {name} ({columns}) SELECT * FROM temp.wanted AS wanted WHERE NOT EXISTS"
        rows += self._execute(f"{add} (SELECT 1 FROM {name} AS old WHERE {same_key})").rowcount
        return rows == table.rows

    def _stage(self, fragments: Fragments) -> None:
        """Put the rows of these fragments into the temporary table `wanted`."""
        columns = [f"{name} {kind}" for name, kind in zip(self._columns, self._types)]
        key = [f"UNIQUE ({', '.join(self._keys)})"] if self._keys else []
        self._execute("DROP TABLE IF EXISTS temp.wanted")
        self._execute(f"CREATE TABLE temp.wanted ({', '.join([*columns, *key])})")
        insert = f"INSERT INTO temp.wanted VALUES ({self._marks})"
        self._connection.executemany(insert, self._rows(fragments))

    def _drop_unchanged(self) -> None:
        if not self._table.rows:
            return
        self._execute(
            f"DELETE FROM temp.wanted AS wanted WHERE EXISTS (SELECT 1 FROM {self._name} AS old"
            f" WHERE {self._same_key()} AND {self._cells('wanted')} IS {self._cells('old')})"
        )

    def _cells(self, table: str) -> str:
        """1 is 1.0 to SQLite, so where a column can hold either, its type is compared too."""
        cells = [f"{table}.{column}" for column in self._columns]
        types = [f"typeof({cell})" for cell, declared in zip(cells, self._types) if not declared]
        return f"({', '.join([*cells, *types])})"

    def _same_key(self) -> str:
        return " AND ".join([*(f"wanted.{name} IS old.{name}" for name in self._keys), "1"])

    def _rows(self, fragments: Fragments) -> Iterator[tuple[Any, ...]]:
        for page, fragment in fragments:
            yield from zip(*self._table.cells(page, fragment))

    def _count(self, name: str) -> int:
        return int(self._execute(f"SELECT count(*) FROM {name}").fetchone()[0])

    def _repeats_a_key(self) -> bool:
        """A primary key lets a key repeat if it has a NULL in it."""
        nulls = " OR ".join(f"{name} IS NULL" for name in self._keys)
        twice = f"WHERE {nulls} GROUP BY {', '.join(self._keys)} HAVING count(*) > 1"
        return bool(self._execute(f"SELECT 1 FROM {self._name} {twice}").fetchone())

    def _check_keys(self) -> None:
        """Raise if two keys are stored alike, as a date and its text are."""
        table, seen = self._table, dict[tuple[Any, ...], bytes]()
        for page, fragment in table.fragments:
            keys = zip(*table.cells(page, fragment)[: table.width])
            for key, line in zip(keys, table.lines(page, fragment)):
                if seen.setdefault(key, line) is not line:
                    raise MrunError(
                        f"the keys {key_label(seen[key])} and {key_label(line)} are of different"
                        " types or lengths, but SQLite stores them alike. Change one."
                    )


def _without(fragments: Fragments, others: Iterable[tuple[Page, Fragment]]) -> Fragments:
    digests = {fragment.digest for _, fragment in others}
    return [(page, fragment) for page, fragment in fragments if fragment.digest not in digests]
