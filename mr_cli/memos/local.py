"""A project's folder of memos: each one's answers, and the claims on calls that are in flight."""

import errno
import os
import re
import shlex
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache, partial
from itertools import chain
from typing import TypeVar

from xxhash import xxh3_64_intdigest

from mr_cli.base.errors import DamagedError, MrunError, UsageError
from mr_cli.base.layout import MemoPaths
from mr_cli.base.text import shown
from mr_cli.memos.database import Database
from mr_cli.memos.locks import Locks
from mr_cli.memos.records import Answer, Basis, BasisUse, Definition, Found, Version1Answer
from mr_cli.memos.tables import SHARED_BASES, Row, Table, Tables
from mr_cli.store import trust
from mr_cli.store.records import Seen

T = TypeVar("T")

_SYNC_SECONDS = 0.2
_ALL_BASES = (*SHARED_BASES, Table.CALL_BASES)
# The keys of facts. A basis's id follows the second, and a function's identity the third.
_DEFINITION, _OUTDATED, _PIN = b"definition", b"outdated ", b"pin "


class LocalAnswers:
    """The `Answers` in a folder on this host."""

    remote = False

    def __init__(self, paths: MemoPaths) -> None:
        _check_trust(paths)  # As the job loads, since an error in a call may be skipped.
        self._paths = paths
        self._locks = Locks(paths)
        self._start_afresh()
        os.register_at_fork(
            before=self._before_fork,
            after_in_parent=lambda: self._lock.release(),
            after_in_child=self._start_afresh,
        )

    def find(self, name: str, keys: list[bytes]) -> Found:
        with self._lock:
            return self._find(name, keys)

    def claim(self, name: str, keys: list[bytes], most: int) -> Found:
        with self._lock:
            database = self._database(name)
            self._locks.open()
            taken: list[bytes] = []
            try:
                for key in keys:
                    if len(taken) < most and self._locks.claim(name, key):
                        taken.append(key)
                # Whoever held one of them last may have left its answer in a rebuilt database.
                database.close_if_replaced()
                return self._find(name, taken)
            except BaseException:
                self._locks.free(name, taken)
                raise

    def release(
        self, name: str, keys: list[bytes], answers: list[Answer], bases: list[Basis]
    ) -> None:
        def keep(tables: Tables) -> None:
            for basis in bases:
                _add_basis(tables, basis)
                tables.delete(Table.FACTS, _OUTDATED + basis.id)
            for key, basis_id, counts, value in answers:
                tables.add(Table.ANSWERS, [key, basis_id, list(map(list, counts.items())), value])

        with self._lock:
            try:
                if answers or bases:
                    self._write(name, keep)
            finally:
                self._locks.free(name, keys)

    def sync(self) -> None:
        self._sync_logs()
        with self._lock:
            while self._written:
                self._written.pop().empty_log()

    def basis(self, name: str, id: bytes) -> Basis | None:
        def get(tables: Tables) -> Basis | None:
            return next((_basis(row) for t in _ALL_BASES for row in tables.get(t, id)), None)

        return self._read(name, get)

    def bases(self, name: str, shared_only: bool) -> list[BasisUse]:
        def get(tables: Tables) -> list[BasisUse]:
            rows = chain.from_iterable(map(tables.all, SHARED_BASES if shared_only else _ALL_BASES))
            bases = _parents_first({row[0]: _basis(row) for row in rows})
            ids = [basis.id for basis in bases]
            counts = [0] * len(ids) if shared_only else tables.count_answers(ids)
            return [
                BasisUse(basis, count, not tables.get(Table.FACTS, _OUTDATED + basis.id))
                for basis, count in zip(bases, counts)
            ]

        return self._read(name, get) or []

    def mark(self, name: str, current: dict[bytes, bool]) -> None:
        def change(tables: Tables) -> None:
            for id, holds in current.items():
                if holds:
                    tables.delete(Table.FACTS, _OUTDATED + id)
                else:
                    tables.add(Table.FACTS, [_OUTDATED + id])

        with self._lock:
            self._write(name, change, create=False)

    def rewrite(self, name: str, bases: list[Basis]) -> None:
        def change(tables: Tables) -> None:
            for basis in bases:
                for table in _ALL_BASES:
                    tables.delete(table, basis.id)
                _add_basis(tables, basis)

        with self._lock:
            self._write(name, change, create=False)
        self.sync()

    def remove(self, name: str, bases: list[bytes]) -> int:
        def change(tables: Tables) -> int:
            removed = tables.delete_answers(bases)
            for id in bases:
                for table in _ALL_BASES:
                    tables.delete(table, id)
                tables.delete(Table.FACTS, _OUTDATED + id)
            return removed

        with self._lock:
            removed = self._write(name, change, create=False) if bases else 0
        self.sync()  # The file shrinks as its log is emptied.
        return removed or 0

    def definitions(self) -> dict[str, Definition | None]:
        def get(tables: Tables) -> list[Definition | None]:
            if not (tables.has_any(Table.ANSWERS) or tables.has_any(Table.VERSION1_ANSWERS)):
                return []
            return [Definition(*row[1:]) for row in tables.get(Table.FACTS, _DEFINITION)] or [None]

        self.drop_removed()
        with self._lock:
            self._prepare()
        folder = self._paths.current
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) else []
        return {name: found[0] for name in names if (found := self._read(name, get))}

    def define(self, name: str, definition: Definition) -> None:
        row = [_DEFINITION, *definition]

        def change(tables: Tables) -> None:
            tables.delete(Table.FACTS, _DEFINITION)
            tables.add(Table.FACTS, row)

        if self._read(name, lambda tables: tables.get(Table.FACTS, _DEFINITION)) != [row]:
            with self._lock:
                self._write(name, change)

    def rename(self, old: str, new: str) -> None:
        with self._lock:
            source, target = self._database(old), self._database(new)
            if old == new or not source.exists():
                return
            # Taking the locks in one order keeps two renames from waiting for each other.
            with self._locks.exclusive(min(old, new)), self._locks.exclusive(max(old, new)):
                source.close()
                source.finish_rebuild()
                if source.exists():
                    target.write(lambda tables: tables.add_salvaged(source.path))
                    target.sync()
                    target.empty_log()
                    source.discard()

    def count_version1(self, name: str) -> int:
        return self._read(name, lambda tables: tables.count(Table.VERSION1_ANSWERS)) or 0

    def find_version1(self, name: str, keys: list[bytes]) -> dict[bytes, list[Version1Answer]]:
        with self._lock:
            rows = self._rows(name, Table.VERSION1_ANSWERS, keys)
        return {key: [Version1Answer(*row) for row in rows.get(key, ())] for key in keys}

    def remove_version1(self, name: str, keys: list[bytes]) -> None:
        def change(tables: Tables) -> None:
            for key in keys:
                tables.delete(Table.VERSION1_ANSWERS, key)

        with self._lock:
            self._write(name, change, create=False)

    def pin_version1(self, name: str, identity: bytes, digest: bytes) -> bytes:
        def pin(tables: Tables) -> bytes:
            tables.add(Table.FACTS, [_PIN + identity, digest])
            return bytes(tables.get(Table.FACTS, _PIN + identity)[0][1])

        with self._lock:
            pinned = self._write(name, pin, create=False)
        return digest if pinned is None else pinned

    def spend(self, tally: str, calls: int) -> int:
        """The file has a byte for each call. The kernel puts appends in order, so none is lost."""
        descriptor = os.open(tally, os.O_WRONLY | os.O_APPEND)
        try:
            if not calls:
                return os.fstat(descriptor).st_size
            if os.write(descriptor, bytes(calls)) < calls:
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC), tally)
            return os.lseek(descriptor, 0, os.SEEK_CUR) - calls
        finally:
            os.close(descriptor)

    def discard(self, name: str) -> bool:
        """Remove a memo's folder with all its answers. False if it has none."""
        with self._lock:
            self._prepare()
            if found := os.path.isdir(self._paths.function(name)):
                with self._locks.exclusive(name):
                    self._named(name).discard()
            return found

    def drop_removed(self) -> None:
        """A warm worker must not answer from a database that `mrun clean --memo` has removed."""
        with self._lock:
            for database in self._databases.values():
                database.close_if_replaced()

    def identity(self) -> tuple[int, ...]:
        """What another process finds with `identity_of`, if it can share this very folder."""
        with self._lock:
            self._prepare()
            self._locks.open()
        return identity_of(self._paths)

    def close(self) -> None:
        """Close the databases. They are opened again when they are needed."""
        with self._lock:
            for database in self._databases.values():
                database.close()

    def _start_afresh(self) -> None:
        self._lock, self._syncing = threading.RLock(), threading.Lock()
        self._databases: dict[str, Database] = {}
        self._unsynced: set[Database] = set()
        self._written: set[Database] = set()  # Since the last `sync`.
        self._locks.forget()

    def _before_fork(self) -> None:
        """A child that so much as closes an inherited connection can corrupt the database."""
        self._lock.acquire()
        self.close()

    def _find(self, name: str, keys: list[bytes]) -> Found:
        rows = self._rows(name, Table.ANSWERS, keys)
        return {
            key: [Answer(key, row[1], dict(row[2]), row[3]) for row in rows.get(key, ())]
            for key in keys
        }

    def _rows(self, name: str, table: Table, keys: list[bytes]) -> dict[bytes, list[Row]]:
        database = self._database(name)
        return database.read(lambda tables: {key: tables.get(table, key) for key in keys}) or {}

    def _read(self, name: str, work: Callable[[Tables], T]) -> T | None:
        with self._lock:
            database = self._database(name)
            database.close_if_replaced()
            return database.read(work)

    def _write(self, name: str, work: Callable[[Tables], T], create: bool = True) -> T | None:
        database = self._database(name)
        result = database.write(work, create)
        if not self._unsynced:  # A sync for each answer would stall an event loop.
            timer = threading.Timer(_SYNC_SECONDS, self._sync_quietly)
            timer.daemon = True
            timer.start()
        self._unsynced.add(database)
        self._written.add(database)
        return result

    def _sync_logs(self) -> None:
        with self._syncing:
            with self._lock:
                databases, self._unsynced = self._unsynced, set()
            try:
                for database in databases:
                    database.sync()
            except OSError:
                with self._lock:
                    self._unsynced |= databases
                raise

    def _sync_quietly(self) -> None:
        with suppress(OSError):  # The end of the task tries again, and reports it.
            self._sync_logs()

    def _database(self, name: str) -> Database:
        database = self._named(name)
        if not database.is_open:
            self._prepare()
        return database

    def _named(self, name: str) -> Database:
        if name not in self._databases:
            locked = partial(self._locks.exclusive, name)
            self._databases[name] = Database(self._paths.database(name), locked)
        return self._databases[name]

    def _prepare(self) -> None:
        check_format(self._paths)
        if os.path.isdir(self._paths.version1):
            from mr_cli.memos.version1.migration import migrate

            _check_trust(self._paths)
            with self._locks.exclusive(""):  # No memo has this name.
                migrate(self._paths.version1, self._import)

    def _import(self, name: str, groups: Iterable[list[Version1Answer]]) -> None:
        def add(answers: list[Version1Answer], tables: Tables) -> None:
            for answer in answers:
                tables.add(Table.VERSION1_ANSWERS, list(answer))

        database = self._named(name)
        for group in groups:
            database.write(partial(add, group))
        database.sync()
        database.close()


@cache
def local_answers(paths: MemoPaths) -> LocalAnswers:
    """One for each process, since closing a file drops all of the process's locks on it."""
    return LocalAnswers(paths)


def identity_of(paths: MemoPaths) -> tuple[int, ...]:
    """It differs between hosts, since SQLite's write-ahead log needs memory that they share."""
    host = os.fsencode(os.uname().nodename)
    with suppress(OSError), open("/proc/sys/kernel/random/boot_id", "rb") as file:
        host += file.read()  # Machines that were cloned from one image may have one name.
    status = os.stat(paths.claims)
    return xxh3_64_intdigest(host), status.st_dev, status.st_ino, status.st_ctime_ns


def check_format(paths: MemoPaths) -> None:
    with suppress(FileNotFoundError):
        for entry in sorted(os.listdir(paths.folder)):
            known = f"{paths.folder}/{entry}" in (paths.current, paths.version1)
            if not known and re.fullmatch(r"v\d+", entry):
                raise MrunError(
                    f"{shown(paths.folder)}/{entry} holds memos in a format that this mrun cannot"
                    " read. Nothing was changed. Upgrade mrun, or move that folder away."
                )


def _check_trust(paths: MemoPaths) -> None:
    """Answers are pickles too. Unlike a store they cannot be rebuilt, so the user decides."""
    for folder in filter(trust.exists, (paths.version1, paths.current)):
        try:
            trust.check_private([folder])
        except DamagedError as error:
            raise UsageError(
                f"{error}. Its answers are kept. If you trust those users, run"
                f" `chmod 700 {shlex.quote(shown(folder))}` to go on with them."
            ) from None


def _add_basis(tables: Tables, basis: Basis) -> None:
    entries = [[*key, *seen] for key, seen in basis.entries.items()]
    for table in SHARED_BASES if basis.shared else (Table.CALL_BASES,):
        tables.add(table, [basis.id, basis.parent, basis.version, basis.shared, entries])


def _basis(row: Row) -> Basis:
    id, parent, version, shared, entries = row
    seen = {(kind, name): Seen(stamp, digest) for kind, name, stamp, digest in entries}
    return Basis(id, parent, version, shared, seen)


def _parents_first(waiting: dict[bytes, Basis]) -> list[Basis]:
    ordered: list[Basis] = []
    for id in list(waiting):
        line = []
        while basis := waiting.pop(id, None):
            line.append(basis)
            id = basis.parent
        ordered += reversed(line)
    return ordered
