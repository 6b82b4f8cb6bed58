"""The SQL that brings one table of a database in line with the results, inside a transaction."""

import re
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.outputs.kinds import NULL, Kind, sqlite_type
from mr_cli.outputs.sqlite_columns import (
    RESULT,
    UNUSED,
    StoredColumn,
    check_distinct,
    check_nothing_lost,
    definition_of,
    folded,
    mark,
    quoted,
    stored_columns,
)
from mr_cli.outputs.tabular import Fragment, ResultTable, count_rows, key_label
from mr_cli.store.records import Page

Fragments = list[tuple[Page, Fragment]]

_ROWID_NAMES = ("rowid", "_rowid_", "oid")
# For a column that no cell gives a type, by the kind that a table job's frames have.
_STATED_TYPES = {"null": "", "bool": "INTEGER", "int": "INTEGER", "bytes": "BLOB"}
_STATED_TYPES |= {"float": "REAL", "Decimal": "REAL"}


def additions(connection: sqlite3.Connection, table: str) -> dict[str, str]:
    """The definitions of the user's indexes and triggers on a table, by name."""
    query = """SELECT name, sql FROM main.sqlite_master
        WHERE type IN ('index', 'trigger') AND tbl_name = ? COLLATE NOCASE AND sql NOT NULL"""
    return {name: sql for name, sql in connection.execute(query, [table]) if mark(table) not in sql}


def views_on(connection: sqlite3.Connection, table: str) -> list[str]:
    """The definitions of the user's views that may read a table."""
    views = connection.execute("SELECT sql FROM main.sqlite_master WHERE type = 'view'")
    return [sql for (sql,) in views if _mentions(sql, table)]


def free_rowid_name(columns: list[str]) -> list[str]:
    """A name for the rowid that none of the columns has taken, if there is one."""
    return [name for name in _ROWID_NAMES if folded(name) not in map(folded, columns)][:1]


def set_aside(connection: sqlite3.Connection, table: str, columns: Iterable[str]) -> None:
    """Copy some quoted columns of a table that is about to be made anew."""
    rows = f"SELECT {', '.join(columns)} FROM main.{quoted(table)}"
    connection.execute(f"CREATE TABLE temp.aside AS {rows}")


def put_back(connection: sqlite3.Connection, table: str, columns: Iterable[str]) -> None:
    """Call it before the user's triggers are made again, since they have seen these rows."""
    into = f"main.{quoted(table)} ({', '.join(columns)})"
    connection.execute(f"INSERT INTO {into} SELECT * FROM temp.aside")
    connection.execute("DROP TABLE temp.aside")


class TableWriter:
    """The user's triggers fire for the rows that change, and for no others."""

    def __init__(self, connection: sqlite3.Connection, table: ResultTable) -> None:
        self._connection, self._execute, self._table = connection, connection.execute, table
        self._name = f"main.{quoted(table.title)}"
        self._columns = list(map(quoted, table.names))
        self._keys = self._columns[: table.width]
        self._marks = ", ".join(f"?{at + 1}" for at in range(len(self._columns)))
        self._additions = additions(connection, table.title)
        self._stored = self._stored_columns()
        self._users = [column for column in self._stored if column.is_users]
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
        self._check_names()
        if not self._is_defined():
            self._define()
            held = None
        self._execute("SAVEPOINT rows")
        try:
            self._write(held)
        except sqlite3.IntegrityError:
            self._check_keys()
            if not self._connection.in_transaction:  # A trigger has ended it.
                raise
            self._execute("ROLLBACK TO rows")
            self._write_without_unique_indexes(held)
        self._execute("RELEASE rows")

    def _write(self, held: Fragments | None) -> None:
        if not self._patch(held):
            self._load()

    def _write_without_unique_indexes(self, held: Fragments | None) -> None:
        """SQLite checks those after each row, so it refuses even two values that swap places."""
        query = "SELECT name FROM pragma_index_list(?, 'main') WHERE origin = 'c' AND [unique]"
        names = [name for (name,) in self._execute(query, [self._table.title])]
        for name in names:
            self._execute(f"DROP INDEX main.{quoted(name)}")
        self._write(held)
        self._restore(names)

    def _restore(self, names: Iterable[str]) -> None:
        """Make some of the user's indexes and triggers again."""
        for name in names:
            try:
                self._execute(self._additions[name])
            except sqlite3.Error as error:
                if not error.sqlite_errorname.startswith(("SQLITE_ERROR", "SQLITE_CONSTRAINT")):
                    raise
                raise MrunError(
                    f"your {name} does not fit the new results in {self._table.title} ({error})."
                    " Drop it."
                ) from None

    def _check_names(self) -> None:
        title = self._table.title
        check_distinct(self._table.names)
        for column in self._users if self._table.rows else ():
            if folded(column.name) in map(folded, self._table.names):
                raise MrunError(
                    f"your column {column.name} in {title} is in a result's way. Rename it."
                )

    def _stored_columns(self) -> list[StoredColumn]:
        """Some programs edit a table by making it anew, without the comments that mark it."""
        table, wanted = self._table, set(map(folded, self._table.names))
        columns = stored_columns(self._connection, table.title)
        if "/* mrun " in definition_of(self._connection, table.title):
            return columns
        if not any(folded(column.name) in wanted for column in columns):
            return []
        return [column._replace(is_users=folded(column.name) not in wanted) for column in columns]

    def _declared_types(self) -> list[str]:
        found: list[set[Kind]] = [set() for _ in self._columns]
        for kinds in self._table.kinds((NULL,)):
            for column, more in zip(found, kinds):
                column.update(more)
        stated = (self._table.stated.get(name, NULL) for name in self._table.names)
        types = [
            sqlite_type(kinds) if kinds - {NULL} else _STATED_TYPES.get(kind.name, "TEXT")
            for kinds, kind in zip(found, stated)
        ]
        # An INTEGER PRIMARY KEY would turn NULL into a number.
        # It would also become the rowid, by which a user's full-text index knows the rows.
        has_rowids = any(column.is_key and column.type != "INTEGER" for column in self._stored)
        keeps_rowids = has_rowids and self._additions and len(self._keys) == 1
        if self._keys and types[0] == "INTEGER" and (NULL in found[0] or keeps_rowids):
            types[0] = "INT"
        return types

    def _definition(self) -> str:
        columns = [f"{name} {kind}".rstrip() for name, kind in zip(self._columns, self._types)]
        parts = [f"{column} {RESULT}" for column in columns]
        parts += [f"{quoted(name)} {UNUSED}" for name in self._needed_old_columns()]
        parts += [column.definition for column in self._users]
        parts += [f"PRIMARY KEY ({', '.join(self._keys)})"] if self._keys else []
        title = self._table.title
        return f"CREATE TABLE {quoted(title)} ({mark(title)} {', '.join(parts)})"

    def _needed_old_columns(self) -> list[str]:
        """The columns that no result has any more. They stay, empty, for the user's SQL."""
        uses = [*self._additions.values(), *views_on(self._connection, self._table.title)]
        sql = " ".join([*uses, *(column.definition for column in self._users)])
        wanted = set(map(folded, self._table.names))
        old = (column.name for column in self._stored if not column.is_users)
        return sorted(name for name in old if folded(name) not in wanted and _mentions(sql, name))

    def _is_defined(self) -> bool:
        found = definition_of(self._connection, self._table.title)
        # If nothing tells the columns, the old ones may stay.
        if not (self._table.rows or self._table.stated):
            keys = [column.name for column in self._stored[: self._table.width]]
            if mark(self._table.title) in found and keys == self._table.names[: len(keys)]:
                return True
        return found == self._definition()

    def _define(self) -> None:
        """SQLite cannot change a column's type, so the table is made anew."""
        definition, unused = self._definition(), list(map(quoted, self._needed_old_columns()))
        moved = self._set_rows_aside() if self._additions or self._users else []
        self._execute(f"DROP TABLE IF EXISTS {self._name}")
        self._execute(definition)
        if moved:
            put_back(self._connection, self._table.title, moved)
        self._restore(self._additions)
        for name in unused:
            self._execute(f"UPDATE {self._name} SET {name} = NULL WHERE {name} NOT NULL")

    def _set_rows_aside(self) -> list[str]:
        """Delete the rows whose keys have gone, and set the others aside.

        Return the new table's columns that they belong in.
        """
        table, ours = self._table, [column for column in self._stored if not column.is_users]
        keys = [column for column in ours if column.is_key] or [
            column for column in ours if column.name in table.names[: table.width]
        ]
        if len(keys) != table.width:
            if self._users:
                why = f"the keys of {table.title} have other columns now"
                check_nothing_lost(self._connection, table.title, why)
            self._execute(f"DELETE FROM {self._name}")
            return []
        self._stage(table.fragments)
        old_keys = [quoted(column.name) for column in keys]
        # The first test can use the index. The second, with `+`, tells the text '1' from 1.
        same = [
            f"wanted.{new} IS +old.{old} AND +wanted.{new} IS +old.{old}"
            for new, old in zip(self._keys, old_keys)
        ]
        self._execute(
            f"DELETE FROM {self._name} AS old WHERE NOT EXISTS"
            f" (SELECT 1 FROM temp.wanted AS wanted WHERE {' AND '.join([*same, '1'])})"
        )
        moves = dict(zip(self._keys, old_keys))
        staying = set(map(folded, [*table.names[table.width :], *self._needed_old_columns()]))
        for column in self._stored:
            if (column.is_users or folded(column.name) in staying) and not column.is_computed:
                moves[quoted(column.name)] = quoted(column.name)
        if self._types[: table.width] != ["INTEGER"]:  # Such a key is the rowid itself.
            taken = [*table.names, *(column.name for column in self._stored)]
            moves |= {name: name for name in free_rowid_name(taken)}
        set_aside(self._connection, table.title, moves.values())
        return list(moves)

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
        with closing(self._execute("SELECT * FROM temp.wanted")) as changed:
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


def _mentions(sql: str, name: str) -> bool:
    """Whether the name is among the words of the SQL, in any way of quoting it."""
    spellings = "|".join({re.escape(name.replace(sign, 2 * sign)) for sign in "\"'`"})
    return bool(re.search(rf"(?<!\w)({spellings})(?!\w)", sql, re.I))


def _without(fragments: Fragments, others: Iterable[tuple[Page, Fragment]]) -> Fragments:
    digests = {fragment.digest for _, fragment in others}
    return [(page, fragment) for page, fragment in fragments if fragment.digest not in digests]
