"""One memo's SQLite file, which processes share, and which is rebuilt after damage.

docs/contributing/memos.md gives the format. It is users' data, so any change needs a new version.
"""

import os
import shutil
import sqlite3
from collections.abc import Callable
from contextlib import AbstractContextManager, closing, suppress
from itertools import count
from typing import TypeVar

from mr_cli.base.disk import Disk
from mr_cli.base.errors import MrunError
from mr_cli.base.text import shown
from mr_cli.memos.salvage import PAGE_BYTES
from mr_cli.memos.tables import SCHEMA, Damage, Tables, check_schema

T = TypeVar("T")

_BUSY_SECONDS = 60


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

    def discard(self) -> None:
        """Remove the database with its folder. Requires the lock."""
        self.close()
        # The database goes first, so that a kill cannot leave it without its log.
        for path in (self._next, self.path):
            _remove(path)
        shutil.rmtree(self._folder)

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
        return isinstance(error, Damage) or (code is not None and code & 0xFF in codes)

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
            raise Damage("it is empty")
        connection = _connect(self.path)
        try:
            _set_up(connection)
            check_schema(connection)
        except BaseException as error:
            connection.close()
            if isinstance(error, UnicodeDecodeError):  # SQLite's message quotes a damaged schema.
                raise Damage("its schema is damaged") from None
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
                f" PRAGMA cache_size = -65536; BEGIN; {'; '.join(SCHEMA)}"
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
    # Not `sqlite3.connect`, which the job or one of its libraries may have wrapped.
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


def _inode(path: str) -> int:
    try:
        return os.stat(path).st_ino
    except (FileNotFoundError, NotADirectoryError):
        return 0


def _remove(path: str) -> None:
    with suppress(FileNotFoundError):
        Disk().remove(path)
