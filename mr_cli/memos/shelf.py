"""A project's folder of memos: each function's log, and the claims on calls that are in flight."""

import errno
import fcntl
import os
import re
import shlex
import threading
from contextlib import suppress
from functools import cache
from typing import Protocol

from xxhash import xxh3_64_intdigest

from mr_cli.disk import Disk
from mr_cli.errors import DamagedError, MrunError, UsageError
from mr_cli.layout import MemoPaths
from mr_cli.memos.log import Log, Record
from mr_cli.store import trust
from mr_cli.text import shown

_SYNC_SECONDS = 0.2

Found = dict[bytes, list[Record]]  # By key.


class Shelf(Protocol):
    """Where a worker gets and keeps answers. `name` is always a function's."""

    distant: bool  # Whether each of these waits for the network.

    def find(self, name: str, keys: list[bytes]) -> Found:
        """It may overlook the latest records."""

    def claim(self, name: str, keys: list[bytes], most: int) -> Found:
        """Claim up to `most` of the keys that nobody holds, and give all records of those."""

    def release(self, name: str, keys: list[bytes], records: list[Record]) -> None:
        """Keep the records, and then give up the claims."""

    def settle(self) -> None:
        """Make all that was kept durable."""


class LocalShelf:
    """A claim is a lock on one byte of an empty file, which the kernel frees if its holder dies."""

    distant = False

    def __init__(self, paths: MemoPaths) -> None:
        _check_trust(paths)  # As the job loads, since an error in a call may be skipped.
        self._paths = paths
        self._claims: int | None = None
        self._start_afresh()
        os.register_at_fork(after_in_child=self._start_afresh)

    def _start_afresh(self) -> None:
        self._lock, self._syncing = threading.Lock(), threading.Lock()
        self._logs: dict[str, Log] = {}
        self._held: set[int] = set()  # The kernel does not tell one thread from another.
        self._unsynced: set[Log] = set()

    def find(self, name: str, keys: list[bytes]) -> Found:
        with self._lock:
            log = self._logs.get(name) or self._open(name)
            return {key: log.find(key) for key in keys}

    def claim(self, name: str, keys: list[bytes], most: int) -> Found:
        with self._lock:
            log = self._current(name)
            taken: list[bytes] = []
            try:
                for key in keys:
                    if len(taken) < most and self._take(_byte(name, key)):
                        taken.append(key)
                if taken:  # Whoever held one of them last may have left its answer.
                    log.catch_up()
                return {key: log.find(key) for key in taken}
            except BaseException:
                self._free(name, taken)
                raise

    def release(self, name: str, keys: list[bytes], records: list[Record]) -> None:
        with self._lock:
            try:
                if records:
                    log = self._current(name)
                    log.append(records)
                    if not self._unsynced:  # A sync for each answer would stall an event loop.
                        timer = threading.Timer(_SYNC_SECONDS, self._settle_quietly)
                        timer.daemon = True
                        timer.start()
                    self._unsynced.add(log)
            finally:
                self._free(name, keys)

    def settle(self) -> None:
        with self._syncing:
            with self._lock:
                logs, self._unsynced = self._unsynced, set()
            try:
                for log in logs:
                    log.sync()
            except OSError:
                self._unsynced |= logs
                raise

    def drop_removed(self) -> None:
        """A warm worker must not answer from a log that `mrun clean --memo` has removed."""
        with self._lock:
            self._logs = {name: log for name, log in self._logs.items() if not log.removed()}

    def identity(self) -> tuple[int, int]:
        """What another machine finds with `identity_of`, if it sees this very folder."""
        with self._lock:
            self._prepare()
        return identity_of(self._paths)

    def _settle_quietly(self) -> None:
        with suppress(OSError):  # The end of the task tries again, and reports it.
            self.settle()

    def _current(self, name: str) -> Log:
        log = self._logs.get(name)
        return log if log and not log.removed() else self._open(name)

    def _open(self, name: str) -> Log:
        self._prepare()
        self._logs[name] = Log(self._paths.function(name))
        return self._logs[name]

    def _prepare(self) -> None:
        check_format(self._paths)
        if self._claims is not None and not os.fstat(self._claims).st_nlink:
            os.close(self._claims)
            self._claims = None
        if self._claims is None:
            for folder in (self._paths.folder, self._paths.current):
                Disk().make_lasting_folder(folder, 0o700)
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            self._claims = os.open(self._paths.claims, flags, 0o600)

    def _take(self, byte: int) -> bool:
        assert self._claims is not None
        if byte in self._held:
            return False
        try:
            fcntl.lockf(self._claims, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise
        self._held.add(byte)
        return True

    def _free(self, name: str, keys: list[bytes]) -> None:
        assert self._claims is not None
        for byte in (_byte(name, key) for key in keys):
            fcntl.lockf(self._claims, fcntl.LOCK_UN, 1, byte)
            self._held.discard(byte)


@cache
def local_shelf(paths: MemoPaths) -> LocalShelf:
    """One for each process, since closing a file drops all of the process's locks on it."""
    return LocalShelf(paths)


def identity_of(paths: MemoPaths) -> tuple[int, int]:
    status = os.stat(paths.claims)
    return status.st_ino, status.st_ctime_ns


def check_format(paths: MemoPaths) -> None:
    with suppress(FileNotFoundError):
        for entry in sorted(os.listdir(paths.folder)):
            if re.fullmatch(r"v\d+", entry) and f"{paths.folder}/{entry}" != paths.current:
                raise MrunError(
                    f"{shown(paths.folder)}/{entry} holds memos in a format that this mrun cannot"
                    " read. Nothing was changed. Upgrade mrun, or move that folder away."
                )


def _check_trust(paths: MemoPaths) -> None:
    """Answers are pickles too. Unlike a store they cannot be rebuilt, so the user decides."""
    try:
        trust.check_private(filter(trust.exists, [paths.current]))
    except DamagedError as error:
        raise UsageError(
            f"{error}. Its answers are kept. If you trust those users, run"
            f" `chmod 700 {shlex.quote(shown(paths.current))}` to go on with them."
        ) from None


def _byte(name: str, key: bytes) -> int:
    return xxh3_64_intdigest(os.fsencode(name) + key) >> 2
