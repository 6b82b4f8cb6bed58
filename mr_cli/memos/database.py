"""One memo's SQLite database: tables of checksummed rows, which are rebuilt after damage.

docs/contributing/memos.md gives the format. It is users' data, so any change needs a new version.
"""

import os
import sqlite3
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, closing, suppress
from enum import IntEnum
from itertools import count
from operator import index
from typing import Any, TypeVar

from msgspec import msgpack
from xxhash import xxh3_64_intdigest

from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError
from mr_cli.base.text import shown
from mr_cli.memos.salvage import PAGE_BYTES, intact_rows, sealed, unsealed

T = TypeVar("T")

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
_SCHEMA = [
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
_BUSY_SECONDS = 60

_TUPLE, _BIG_INTEGER, _TEXT_WITH_SURROGATES = 1, 2, 3  # Extension types of MessagePack.


class _Damage(sqlite3.DatabaseError):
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
            raise _Damage("it fails the check of its integrity")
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
            raise _Damage("a row has a wrong checksum")
        return intact

    def _look_up(self, table: Table, key: bytes) -> list[tuple[int, Row | None]]:
        """Each row's number and its fields, or None for those of a damaged row."""
        first, second = _LOOKUPS[table]
        slot = (_hash(key),)
        stored = self._execute(first, slot).fetchall()
        if not stored and self._execute(second, slot).fetchall():
            raise _Damage("its indexes disagree")
        found: list[tuple[int, Row | None]] = []
        for rowid, data in stored:
            if not (content := unsealed(data)):
                found.append((rowid, None))
            elif (row := _decoded(content))[0] == key and content[0] == table:
                found.append((rowid, row))
            elif content[0] != table or _hash(row[0]) != slot[0]:
                raise _Damage("an index leads to the wrong row")
        return found


class Database:
    """For one thread at a time. Any number of processes on one host may share the file.

    `work` may be called twice: again after a rebuild, if it met damage.
    """

    def __init__(self, path: str, locked: Callable[[], AbstractContextManager[None]]) -> None:
        """`locked` keeps other processes from opening, changing or replacing the database."""
        self.path, self.locked = path, locked
        self._folder = os.path.dirname(path)
        self._next = f"{path}.next"  # A complete database that is about to take its place.
        self._connection: sqlite3.Connection | None = None
        self._inode = self._log_inode = 0

    @property
    def is_open(self) -> bool:
        return self._connection is not None

    def exists(self) -> bool:
        # Another process may rename the second to the first between two looks.
        return bool(_inode(self.path) or _inode(self._next) or _inode(self.path))

    def read(self, work: Callable[[Tables], T]) -> T | None:
        """None if there is no database."""

        def attempt() -> T | None:
            if not self._connection and self.exists():
                with self.locked():
                    self._open(create=False)
            return self._transaction("BEGIN", work)

        return self._mending(attempt)

    def write(self, work: Callable[[Tables], T], create: bool = True) -> T | None:
        """On return the change outlasts a kill. To outlast a power loss, it needs `sync`."""

        def attempt() -> T | None:
            with self.locked():
                self.close_if_replaced()
                if not self._connection:
                    self._open(create)
                return self._transaction("BEGIN IMMEDIATE", work)

        return self._mending(attempt) if create or self.exists() else None

    def sync(self) -> None:
        """Any thread may call this at any time."""
        with suppress(FileNotFoundError):  # SQLite syncs the database before it removes the log.
            Disk().sync([f"{self.path}-wal", self._folder])

    def empty_log(self) -> None:
        """SQLite silently drops all that follows a damaged part of its log, so keep none there."""
        if self._connection:
            with self.locked(), suppress(sqlite3.Error):  # The log still has everything.
                self.close_if_replaced()
                if self._connection:
                    self._connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()

    def close_if_replaced(self) -> None:
        """Another process may have removed or rebuilt the database."""
        if self._connection:
            if (_inode(self.path), _inode(f"{self.path}-wal")) != (self._inode, self._log_inode):
                self._connection.close()
                self._connection = None

    def close(self) -> None:
        self.close_if_replaced()  # Or taking the lock would make a removed folder anew.
        connection, self._connection = self._connection, None
        if connection:
            with self.locked():  # The last connection to close moves the log into the database.
                connection.close()

    def finish_rebuild(self) -> None:
        """Requires the lock. A kill may have come after the damaged file was moved away."""
        if not _inode(self.path) and _inode(self._next):
            # SQLite would apply the old file's log to the new one.
            with suppress(FileNotFoundError):
                Disk().rename(f"{self.path}-wal", f"{self._damaged(self._rebuilds())}-wal")
            _remove(f"{self.path}-shm")
            Disk().sync([self._folder])
            Disk().rename(self._next, self.path)
            Disk().sync([self._folder])

    def _mending(self, attempt: Callable[[], T]) -> T:
        try:
            try:
                return attempt()
            except sqlite3.Error as error:
                if not self._is_damage(error):
                    raise
            self._rebuild()
            return attempt()
        except (sqlite3.Error, OverflowError) as error:  # The latter for a row of over 2 GB.
            raise MrunError(f"{shown(self.path)}: {error}") from error

    def _is_damage(self, error: sqlite3.Error) -> bool:
        code = getattr(error, "sqlite_errorcode", None)
        if code == sqlite3.SQLITE_READONLY:  # One byte of the header can say so.
            return os.access(self.path, os.W_OK)
        # The statements are fixed, so a plain error means that the schema or the header is wrong.
        codes = sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR
        return isinstance(error, _Damage) or (code is not None and code & 0xFF in codes)

    def _transaction(self, begin: str, work: Callable[[Tables], T]) -> T | None:
        if not (connection := self._connection):
            return None
        try:
            connection.execute(begin)
            result = work(Tables(connection))
            connection.execute("COMMIT")
            return result
        finally:
            if connection.in_transaction:
                connection.rollback()

    def _open(self, create: bool) -> None:
        self.finish_rebuild()
        if not _inode(self.path):
            if not create:
                return
            Disk().make_lasting_folder(self._folder, 0o700)
            _remove(f"{self.path}-wal")
            self._build_next(lambda tables: None)
            self.finish_rebuild()
        self._inode = _inode(self.path)
        if not os.path.getsize(self.path):  # SQLite would take it for new, and remove its log.
            raise _Damage("it is empty")
        connection = _connect(self.path)
        try:
            _set_up(connection)
            _check_schema(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes a damaged schema.
                raise _Damage("its schema is damaged") from None
            raise
        self._connection, self._log_inode = connection, _inode(f"{self.path}-wal")

    def _rebuild(self) -> None:
        with self.locked():
            self.close()
            if _inode(self.path) == self._inode:  # Or another process has rebuilt it already.
                self._build_next(lambda tables: tables.add_salvaged(self.path))
                Disk().rename(self.path, self._damaged(self._rebuilds() + 1))
                self.finish_rebuild()

    def _build_next(self, fill: Callable[[Tables], None]) -> None:
        draft = f"{self.path}.draft"
        for leftover in (self._next, draft, f"{draft}-wal", f"{draft}-shm"):
            _remove(leftover)
        Disk().write(draft, [], 0o600)  # SQLite gives its other files the same mode.
        with closing(_connect(draft)) as connection:
            # With `auto_vacuum` the file shrinks as rows are deleted.
            connection.executescript(
                f"PRAGMA page_size = {PAGE_BYTES}; PRAGMA auto_vacuum = FULL;"
                " PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; PRAGMA secure_delete = ON;"
                f" PRAGMA cache_size = -65536; BEGIN; {'; '.join(_SCHEMA)}"
            )
            fill(Tables(connection))
            connection.executescript("PRAGMA journal_mode = WAL")  # This commits first.
        Disk().sync([draft])
        Disk().rename(draft, self._next)

    def _damaged(self, number: int) -> str:
        return f"{self.path}.damaged-{number}"

    def _rebuilds(self) -> int:
        return next(n for n in count() if not _inode(self._damaged(n + 1)))


def _connect(path: str) -> sqlite3.Connection:
    quoted = os.path.abspath(path).replace("%", "%25").replace("?", "%3F").replace("#", "%23")
    # Not `sqlite3.connect`, which is wrapped in a job's process to see what the job queries.
    connection = sqlite3.Connection(
        f"file://{quoted}?mode=rw",
        timeout=_BUSY_SECONDS,
        isolation_level=None,
        check_same_thread=False,
        uri=True,
    )
    connection.text_factory = bytes  # Damage can turn a blob into a text that is not UTF-8.
    return connection


def _set_up(connection: sqlite3.Connection) -> None:
    """`secure_delete` zeroes deleted rows, so that a rebuild cannot find them."""
    connection.executescript(
        "PRAGMA cell_size_check = ON; PRAGMA secure_delete = ON; PRAGMA synchronous = NORMAL"
    )


def _check_schema(connection: sqlite3.Connection) -> None:
    """Some damage to the first page leaves a valid database, but not the one that was made."""
    schema = connection.execute("SELECT rootpage, sql FROM sqlite_master").fetchall()
    if schema != list(enumerate(map(str.encode, _SCHEMA), _FIRST_ROOT_PAGE)):
        raise _Damage("its schema is damaged")
    for pragma, expected in (("journal_mode", b"wal"), ("auto_vacuum", 1), ("freelist_count", 0)):
        if connection.execute(f"PRAGMA {pragma}").fetchall() != [(expected,)]:
            raise _Damage("its header is damaged")


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        Disk().remove(path)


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
