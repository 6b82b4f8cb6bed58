"""What one memo's database holds: tables of checksummed rows.

docs/contributing/memos.md gives the format. It is users' data, so any change needs a new version.
"""

import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from enum import IntEnum
from operator import index
from typing import Any

from msgspec import msgpack
from xxhash import xxh3_64_intdigest

from mr_cli.memos.salvage import intact_rows, sealed, unsealed

Row = list[Any]  # Plain values, of which the first is the key, as bytes.


class Table(IntEnum):
    """Each row holds the number of its table, so that it can be put back without the schema."""

    BASES = 1  # The shared ones.
    ANSWERS = 2  # The second field is the id of the basis.
    VERSION1_ANSWERS = 3
    CALL_BASES = 4
    FACTS = 5
    SPARE_BASES = 6  # A copy of BASES, since one basis may carry a million answers.


SHARED_BASES = (Table.BASES, Table.SPARE_BASES)

_NAMES = {table: table.name.lower() for table in Table}
# `slot` is a hash of the key, and `basis` one of an answer's basis. Damage to an index can hide
# rows without any error from SQLite, so a second index confirms each miss of the first.
SCHEMA = [
    statement
    for name in _NAMES.values()
    for statement in (
        f"CREATE TABLE {name} (sealed BLOB, slot INTEGER, basis INTEGER)",
        f"CREATE INDEX {name}_1 ON {name} (slot)",
        f"CREATE INDEX {name}_2 ON {name} (slot, basis)",
    )
]
_FIRST_ROOT_PAGE = 3
_LOOKUPS = {
    table: [f"SELECT rowid, sealed FROM {name} INDEXED BY {name}_{n} WHERE slot = ?" for n in "12"]
    for table, name in _NAMES.items()
}
# With a table's number, the key of a fact that says that rows were deleted from that table.
_DELETED_FROM = b"deleted from "

_TUPLE, _BIG_INTEGER, _TEXT_WITH_SURROGATES = 1, 2, 3  # Extension types of MessagePack.


class Damage(sqlite3.DatabaseError):
    """Damage that SQLite itself has not noticed."""


class Tables:
    """The rows, within one transaction."""

    def __init__(self, connection: sqlite3.Connection) -> None:
        self._execute = connection.execute

    def get(self, table: Table, key: bytes) -> list[Row]:
        """The intact rows with this key, the oldest first."""
        return [row for _, row in self._look_up(table, key) if row]

    def all(self, table: Table) -> Iterator[Row]:
        found = self._execute(f"SELECT sealed FROM {_NAMES[table]} ORDER BY rowid")
        return (_decoded(content) for (data,) in found if (content := unsealed(data)))

    def has_any(self, table: Table) -> bool:
        return bool(self._execute(f"SELECT 1 FROM {_NAMES[table]} LIMIT 1").fetchall())

    def count(self, table: Table) -> int:
        return int(self._execute(f"SELECT count(*) FROM {_NAMES[table]}").fetchall()[0][0])

    def count_answers(self, bases: Iterable[bytes]) -> list[int]:
        query = "SELECT basis, count(*) FROM answers INDEXED BY answers_2 GROUP BY basis"
        counts = dict(self._execute(query))
        return [counts.get(_hash(basis), 0) for basis in bases]

    def add(self, table: Table, row: Row) -> None:
        """Add the row, unless it is there. So work that a kill has cut short can be repeated."""
        # A key has one answer for each basis, and any number of different version-1 answers.
        telling = {Table.ANSWERS: 2, Table.VERSION1_ANSWERS: len(row)}.get(table, 1)
        if all(old[:telling] != row[:telling] for _, old in self._to_change(table, row[0])):
            basis = _hash(row[1]) if table is Table.ANSWERS else None
            values = sealed(bytes([table]) + msgpack.encode(_plain(row))), _hash(row[0]), basis
            self._execute(f"INSERT INTO {_NAMES[table]} VALUES (?, ?, ?)", values)

    def add_salvaged(self, path: str) -> None:
        """Add every intact row of another database, which this process must not have open."""
        deleted_from = set()
        with closing(intact_rows(path)) as rows:
            for content, sure in rows:
                table, row = Table(content[0]), _decoded(content)
                if table is Table.FACTS and row[0].startswith(_DELETED_FROM):
                    deleted_from.add(row[0][-1])
                elif sure or table not in deleted_from:
                    for target in SHARED_BASES if table in SHARED_BASES else (table,):
                        self.add(target, row)

    def delete(self, table: Table, key: bytes) -> None:
        for rowid, _ in self._to_change(table, key):
            self._execute(f"DELETE FROM {_NAMES[table]} WHERE rowid = ?", (rowid,))
            self._note_deletion(table)

    def delete_answers(self, bases: Iterable[bytes]) -> int:
        """Delete the answers that refer to these bases, and count them. Reads the whole file."""
        if self._execute("PRAGMA integrity_check(1)").fetchall() != [(b"ok",)]:
            raise Damage("it fails the check of its integrity")
        hashes = set(map(_hash, bases))
        every = self._execute("SELECT rowid, basis FROM answers INDEXED BY answers_2")
        rowids = sorted(rowid for rowid, basis in every if basis in hashes)
        for rowid in rowids:
            self._execute("DELETE FROM answers WHERE rowid = ?", (rowid,))
        if rowids:
            self._note_deletion(Table.ANSWERS)
        return len(rowids)

    def _note_deletion(self, table: Table) -> None:
        self.add(Table.FACTS, [_DELETED_FROM + bytes([table])])

    def _to_change(self, table: Table, key: bytes) -> list[tuple[int, Row]]:
        """A damaged row may point into other rows, which SQLite would erase along with it.

        So only a rebuild removes one.
        """
        found = self._look_up(table, key)
        intact = [(rowid, row) for rowid, row in found if row]
        if len(intact) < len(found):
            raise Damage("a row has a wrong checksum")
        return intact

    def _look_up(self, table: Table, key: bytes) -> list[tuple[int, Row | None]]:
        """Each row's number and its fields, or None for those of a damaged row."""
        first, second = _LOOKUPS[table]
        slot = (_hash(key),)
        stored = self._execute(first, slot).fetchall()
        if not stored and self._execute(second, slot).fetchall():
            raise Damage("its indexes disagree")
        found: list[tuple[int, Row | None]] = []
        for rowid, data in stored:
            if not (content := unsealed(data)):
                found.append((rowid, None))
            elif (row := _decoded(content))[0] == key and content[0] == table:
                found.append((rowid, row))
            elif content[0] != table or _hash(row[0]) != slot[0]:
                raise Damage("an index leads to the wrong row")
        return found


def check_schema(connection: sqlite3.Connection) -> None:
    """Some damage to the first page leaves a valid database, but not the one that was made."""
    schema = connection.execute("SELECT rootpage, sql FROM sqlite_master").fetchall()
    if schema != list(enumerate(map(str.encode, SCHEMA), _FIRST_ROOT_PAGE)):
        raise Damage("its schema is damaged")
    for pragma, expected in (("journal_mode", b"wal"), ("auto_vacuum", 1), ("freelist_count", 0)):
        if connection.execute(f"PRAGMA {pragma}").fetchall() != [(expected,)]:
            raise Damage("its header is damaged")


def _hash(key: bytes) -> int:
    return xxh3_64_intdigest(key) >> 1  # SQLite's integers have a sign.


def _plain(value: Any) -> object:
    """The value with extension types for all that MessagePack would refuse or change."""
    if value is None or isinstance(value, bytes | bool):
        return value
    if isinstance(value, list):
        return list(map(_plain, value))
    if isinstance(value, tuple):
        return msgpack.Ext(_TUPLE, msgpack.encode(list(map(_plain, value))))
    if isinstance(value, str):
        try:
            return value.encode().decode()
        except UnicodeEncodeError:
            return msgpack.Ext(_TEXT_WITH_SURROGATES, value.encode(errors="surrogatepass"))
    if not hasattr(value, "__index__"):
        return float(value)
    number = index(value)
    return number if -(2**63) <= number < 2**64 else msgpack.Ext(_BIG_INTEGER, b"%x" % number)


def _extension(code: int, data: memoryview) -> object:
    if code == _TUPLE:
        return tuple(_decode(data))
    if code == _BIG_INTEGER:
        return int(bytes(data), 16)
    return str(data, "utf-8", "surrogatepass")


_decode: Callable[[memoryview], Row] = msgpack.Decoder(ext_hook=_extension).decode


def _decoded(content: memoryview) -> Row:
    return _decode(content[1:])
