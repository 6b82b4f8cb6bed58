"""The catalog: checksummed records in SQLite, written by the coordinator alone."""

import os
import pickle
import sqlite3
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from xxhash import xxh3_64_digest

from mr_cli.base.disk import Disk
from mr_cli.base.errors import DamagedError, MrunError
from mr_cli.base.text import shown
from mr_cli.store.records import FORMAT_VERSION

_DISK_FAULTS = ("FULL", "IOERR", "READONLY", "CANTOPEN", "BUSY", "PERM", "NOMEM", "PROTOCOL")
_BUSY_SECONDS = 30  # How long to wait for a lock, as while SQLite recovers its log.
_LEAST_ROOM = 1 << 16  # With fewer free bytes than this, the disk counts as full.


class Catalog:
    """A mapping of names to records, changed only by whole transactions."""

    def __init__(self, path: str, disk: Disk, writable: bool) -> None:
        self._path = path
        self._disk = disk
        if writable:
            os.close(os.open(path, os.O_CREAT | os.O_WRONLY, 0o600))
        with self._translated():
            self._connection = sqlite3.connect(path, timeout=_BUSY_SECONDS, isolation_level=None)
        self._writable = writable

    def load(self) -> dict[str | bytes, Any]:
        """Every record, as of one moment."""
        with self._translated():
            (version,) = self._connection.execute("PRAGMA user_version").fetchone()
            if version == 0:
                if self._writable:
                    self._create()
                return {}
            if version != FORMAT_VERSION:
                raise DamagedError(
                    f"{shown(self._path)} has format version {version}, not {FORMAT_VERSION}"
                )
            rows = self._connection.execute("SELECT name, record, digest FROM records").fetchall()
        for name, record, digest in rows:
            if not isinstance(record, bytes) or record_digest(name, record) != digest:
                raise DamagedError(f"the catalog {shown(self._path)} fails its checksum")
        return {name: pickle.loads(record) for name, record, _ in rows}

    def write(self, records: Mapping[Any, object], durable: bool) -> None:
        """Set records, or delete those given as None. Power loss may undo what is not durable."""
        execute = self._connection.execute
        with self._translated():
            execute(f"PRAGMA synchronous = {'FULL' if durable else 'NORMAL'}")
            execute("BEGIN IMMEDIATE")
            try:
                for name, value in records.items():
                    if value is None:
                        execute("DELETE FROM records WHERE name = ?", (name,))
                    else:
                        record = pickle.dumps(value, 5)
                        row = (name, record, record_digest(name, record))
                        execute("REPLACE INTO records VALUES (?, ?, ?)", row)
                self._disk.commit(self._connection.commit, durable)
            finally:
                self._connection.rollback()

    def close(self) -> None:
        self._connection.close()

    def _create(self) -> None:
        # The write-ahead log lets `show` and `status` read during a run.
        self._connection.executescript(f"""
            PRAGMA synchronous = NORMAL;
            PRAGMA auto_vacuum = FULL;
            PRAGMA journal_mode = WAL;
            BEGIN;
            CREATE TABLE records (name PRIMARY KEY, record BLOB, digest BLOB);
            PRAGMA user_version = {FORMAT_VERSION};
            COMMIT;
        """)

    @contextmanager
    def _translated(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            code = getattr(error, "sqlite_errorname", "").removeprefix("SQLITE_")
            # SQLite also reports a file with a damaged header as read-only.
            damaged = code == "READONLY" and os.access(self._path, os.W_OK)
            if code.startswith(_DISK_FAULTS) and not damaged:
                raise MrunError(f"cannot use {shown(self._path)}: {self._why(error)}") from None
            raise DamagedError(f"the catalog {shown(self._path)} is damaged: {error}") from None

    def _why(self, error: Exception) -> str:
        """The likely cause of a disk fault. SQLite itself may say just "disk I/O error"."""
        folder = os.path.dirname(self._path)
        with suppress(OSError):
            status = os.statvfs(folder)
            if status.f_flag & os.ST_RDONLY:
                return "Read-only file system"
            if not os.access(folder, os.W_OK):
                return "Permission denied"
            if status.f_blocks and status.f_bavail * status.f_frsize < _LEAST_ROOM:
                return "No space left on device"
        return str(error)


def record_digest(name: object, record: bytes) -> bytes:
    return xxh3_64_digest(repr(name).encode() + record)
