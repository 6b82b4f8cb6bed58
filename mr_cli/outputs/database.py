"""Publishing to a SQLite file, in which users may keep indexes, views and tables of their own.

If the file's stamp is the one that the last run left, it holds the results that were last
reported, and only the pages that differ from those are read. Otherwise every row is compared.
"""

import os
import sqlite3
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial
from stat import S_ISREG
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.base.stamps import Stamp
from mr_cli.base.text import shown
from mr_cli.outputs.base import CommittedResults, FileState
from mr_cli.outputs.destination import Destination
from mr_cli.outputs.sqlite_columns import (
    check_nothing_lost,
    mark,
    quoted,
    stored_columns,
)
from mr_cli.outputs.sqlite_tables import TableWriter, additions, views_on
from mr_cli.outputs.tabular import fragments_of, tables_of
from mr_cli.store.records import Page

_APPLICATION_ID = int.from_bytes(b"mrun")
_COMPANIONS = ("-wal", "-shm", "-journal")
_INODE = slice(3, 4)  # Where a stamp has the inode. A slice also suits an empty stamp.
_BUSY_SECONDS = 60  # How long to wait for another writer, as documented.
_BUSY_STEP_SECONDS = 0.2  # SQLite sleeps through signals, so it waits only this long at a time.


class ResultDatabase:
    """The SQLite file as a `SharedFile`. With no `source`, all results are taken out of it."""

    def __init__(self, path: str, source: CommittedResults | None) -> None:
        self._path, self._source = path, source
        self._tables = self._tables_of(source) if source else []
        self._titles = tuple(table.title for table in self._tables)
        self._digest = self._digest_of(source.results.pages) if source else b""
        self._connection: sqlite3.Connection | None = None
        self._draft: str | None = None
        self._needless = False  # Whether nothing at all is left in the file.

    def is_wrong(self, destination: Destination, left: FileState | None) -> bool:
        self._destination, self._last_state = destination, left
        if left == (self._digest, stamp := self._stamp()):
            return False
        if not (stamp and self._source):
            return bool(stamp or self._source)
        if not self._is_file():
            return True
        try:
            with self._readable() as path, closing(_connect(path)) as connection:
                connection.execute("BEGIN")
                if not _is_ours(connection) or self._stale_tables(connection):
                    return True
                return not all(self._is_right(connection, t) for t in self._tables)
        except sqlite3.Error:
            return True

    def prepare(self, destination: Destination, left: FileState | None) -> None:
        self._destination, self._last_state = destination, left
        stamp = self._stamp()
        self._inode = stamp[_INODE]
        if left == (self._digest, stamp) or not (stamp or self._source):
            return
        if stamp and not self._is_file():
            return self._refuse()
        destination.check_way([self._path], [], [])
        if not (stamp and destination.local):
            self._draft = destination.draft([destination.read(self._path)] if stamp else [])
        with self._explained():
            self._connection = _connect(self._draft or self._place)
            if not self._claim(self._connection):
                self.close()
                return self._refuse()
            self._write(self._connection)

    def finish(self) -> FileState | None:
        connection, destination = self._connection, self._destination
        if connection is None:
            return self._last_state if self._source else None
        with self._explained():
            version = _data_version(connection)
            destination.disk.commit(partial(_retried, connection, "COMMIT"), durable=True)
            # Move the write-ahead log into the file, unless a reader is using the log.
            connection.execute("PRAGMA busy_timeout = 0")
            connection.execute("PRAGMA main.wal_checkpoint(TRUNCATE)")
            stamp = self._stamp()
            # Somebody may have written since the commit, or deleted or replaced the file.
            if _data_version(connection) != version or stamp[_INODE] != self._inode:
                stamp = (stamp[0] if stamp else 0, self._titles)
        self.close()
        companions = [self._path + ending for ending in _COMPANIONS if destination.local]
        if self._needless:
            destination.remove([self._path, *destination.stamps(companions)])
        elif self._draft:
            destination.sync_drafts([self._draft])
            # SQLite would apply the log of a deleted database to the new one.
            if leftovers := destination.stamps(companions):
                destination.remove(leftovers)
                destination.sync()
            destination.put({self._path: self._draft})
            stamp = self._stamp()
        return (self._digest, stamp) if self._source else None

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    @property
    def _place(self) -> str:
        return f"{self._destination.place}/{self._path}"

    def _is_file(self) -> bool:
        """Whether it is a plain file. mrun never owns a link, whose stamp would miss an edit."""
        return not self._destination.local or S_ISREG(os.lstat(self._place).st_mode)

    def _tables_of(self, source: CommittedResults) -> list[Any]:
        return tables_of(source)

    def _is_right(self, connection: sqlite3.Connection, table: Any) -> bool:
        return TableWriter(connection, table).is_right()

    def _update(self, connection: sqlite3.Connection, table: Any, held: list[Page] | None) -> None:
        fragments = None if held is None else fragments_of(held, table.name)
        TableWriter(connection, table).update(fragments)

    def _digest_of(self, pages: list[Page]) -> bytes:
        """A digest of the rows. Pages that were made for another OUTPUT never match it."""
        summaries = (page.summary for page in pages if isinstance(page.summary, dict))
        fragments = (fragment for summary in summaries for fragment in summary.values())
        stated = self._source and (self._source.key_columns, self._source.results.columns)
        layout = repr((stated, len(pages))).encode()
        return xxh3_128_digest(b"".join([layout, *(fragment.digest for fragment in fragments)]))

    def _stamp(self) -> Stamp:
        """The stamps of the file and its write-ahead log, and then the names of our tables."""
        log = f"{self._path}-wal"
        stamps = self._destination.stamps([self._path, log])
        if self._path not in stamps:
            return ()
        # Merely opening the database makes an empty log, or changes the log's ctime.
        logged = stamps[log][:2] if log in stamps and stamps[log][0] else None
        return (*stamps[self._path], logged, self._titles)

    def _claim(self, connection: sqlite3.Connection) -> bool:
        """Begin the transaction, unless the file is somebody else's."""
        new = not os.path.getsize(self._draft or self._place)
        if new and self._source:
            # With a write-ahead log, readers and the run never wait for each other.
            connection.execute("PRAGMA journal_mode = WAL")
            connection.execute(f"PRAGMA application_id = {_APPLICATION_ID}")
        if not _is_ours(connection):
            return False
        connection.execute("PRAGMA synchronous = FULL")
        connection.execute("PRAGMA foreign_keys = OFF")  # No change may cascade to a user's table.
        _retried(connection, "BEGIN IMMEDIATE")
        return True

    def _refuse(self) -> None:
        if self._source:
            raise MrunError(
                f"{shown(self._place)} is in a result's way, and is not a database that mrun made."
                " Move it."
            )

    def _write(self, connection: sqlite3.Connection) -> None:
        ours = {name.lower() for name in _our_tables(connection)}
        # If the user dropped and remade a table of ours, only the last run's stamp names it.
        ours.update(name.lower() for name in (self._last_state[1][-1] if self._last_state else ()))
        objects = {name.lower() for _, name, _ in _objects(connection)}
        for title in self._titles:
            if title.lower().startswith("sqlite_"):
                raise MrunError(
                    f"a table cannot be named {title}, since SQLite keeps names that begin with"
                    " sqlite_ for itself. Give another with --name, or in KEY_COLUMNS."
                )
            if title.lower() in objects - ours:
                raise MrunError(
                    f"{title} in {shown(self._place)} is in a result's way, and is not mrun's."
                    " Rename it."
                )
        for name in self._stale_tables(connection):
            check_nothing_lost(connection, name, f"{name} in {shown(self._place)} is to be emptied")
            action = "DELETE FROM" if _is_built_on(connection, name) else "DROP TABLE"
            connection.execute(f"{action} main.{quoted(name)}")
        held = self._held_pages()
        for table in self._tables:
            self._update(connection, table, held)
        self._needless = not _objects(connection)

    def _held_pages(self) -> list[Page] | None:
        """The pages whose rows the file is known to hold, or None if it may have been edited.

        Requires the transaction, so that nobody can write after the stamp is taken.
        """
        reported = self._source and self._source.reported
        if reported and self._last_state == (self._digest_of(reported), self._stamp()):
            return reported
        return None

    def _stale_tables(self, connection: sqlite3.Connection) -> list[str]:
        """Our tables that the job no longer has, and that are still to be dropped or emptied."""
        return [
            name
            for name in _our_tables(connection)
            if name.lower() not in map(str.lower, self._titles)
            and (
                not _is_built_on(connection, name)
                or connection.execute(f"SELECT 1 FROM main.{quoted(name)}").fetchone()
            )
        ]

    @contextmanager
    def _readable(self) -> Iterator[str]:
        if self._destination.local:
            yield self._place
            return
        from tempfile import NamedTemporaryFile

        with NamedTemporaryFile(prefix="mrun-") as copy:
            copy.write(self._destination.read(self._path))
            copy.flush()
            yield copy.name

    @contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            damaged = getattr(error, "sqlite_errorname", "").startswith("SQLITE_CORRUPT")
            advice = ". Move it, and the next run makes a new one." if damaged else ""
            if isinstance(error, sqlite3.IntegrityError):
                advice = (
                    ". A trigger or constraint of yours refuses the results. Change or drop it."
                )
            raise MrunError(f"cannot write {shown(self._place)}: {error}{advice}") from None


def _connect(path: str) -> sqlite3.Connection:
    return sqlite3.connect(path, timeout=_BUSY_STEP_SECONDS, isolation_level=None)


def _retried(connection: sqlite3.Connection, statement: str) -> sqlite3.Cursor:
    deadline = time.monotonic() + _BUSY_SECONDS
    while True:
        try:
            return connection.execute(statement)
        except sqlite3.OperationalError as error:
            if not error.sqlite_errorname.startswith("SQLITE_BUSY") or time.monotonic() > deadline:
                raise


def _is_ours(connection: sqlite3.Connection) -> bool:
    try:
        (found,) = _retried(connection, "PRAGMA application_id").fetchone()
    except sqlite3.DatabaseError as error:
        if error.sqlite_errorname == "SQLITE_NOTADB":
            return False
        raise
    # A database that was restored from a dump has our tables, but not the application id.
    return found == _APPLICATION_ID or bool(_our_tables(connection))


def _data_version(connection: sqlite3.Connection) -> object:
    """A number that changes whenever another connection commits."""
    return _retried(connection, "PRAGMA data_version").fetchone()


def _objects(connection: sqlite3.Connection) -> list[tuple[str, str, str]]:
    """The type, name and definition of all that is not SQLite's own."""
    query = "SELECT type, name, sql FROM main.sqlite_master WHERE name NOT GLOB 'sqlite_*'"
    return connection.execute(query).fetchall()


def _our_tables(connection: sqlite3.Connection) -> list[str]:
    return [n for kind, n, sql in _objects(connection) if kind == "table" and mark(n) in sql]


def _is_built_on(connection: sqlite3.Connection, table: str) -> bool:
    """Whether a user's index, trigger, view or column may need the table."""
    added = any(column.is_users for column in stored_columns(connection, table))
    return bool(added or additions(connection, table) or views_on(connection, table))
