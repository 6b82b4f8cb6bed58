"""Locks on a store. They are `flock`s that no child inherits, so none outlives its process."""

import fcntl
import os
import time
from collections.abc import Callable
from contextlib import suppress

from mr_cli.base.errors import BusyError

_HOLDER_BYTES = 200  # The note of who holds a lock is padded to this, to cover the last one.


class Lock:
    def __init__(self, path: str) -> None:
        self._path = path
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW, 0o600)

    def take(self, wait: bool, shared: bool = False) -> bool:
        mode = (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | (0 if wait else fcntl.LOCK_NB)
        try:
            fcntl.flock(self._descriptor, mode)
        except BlockingIOError:
            return False
        return True

    def take_for_run(self, job: str, waiting: Callable[[str], None] | None) -> None:
        """Take the lock for a run. If it is held, call `waiting` and wait, or else raise."""
        if not self.take(wait=False):
            holder = os.pread(self._descriptor, _HOLDER_BYTES, 0).decode(errors="replace").strip()
            held = f"another run holds {job}" + (f" ({holder})" if holder else "")
            if waiting is None:
                raise BusyError(f"{held}. Use --wait to queue behind it.")
            waiting(f"{held}; waiting")
            self.take(wait=True)
        since = time.strftime("%Y-%m-%d %H:%M:%S")
        holder = f"process {os.getpid()} on {os.uname().nodename}, since {since}"
        with suppress(OSError):  # A full disk must not bar `clean`, which makes room.
            os.pwrite(self._descriptor, holder.encode().ljust(_HOLDER_BYTES), 0)

    def intact(self) -> bool:
        """Whether the locked file is still in its place. A deleted one protects nothing."""
        try:
            return os.path.samestat(os.fstat(self._descriptor), os.stat(self._path))
        except (FileNotFoundError, NotADirectoryError):
            return False

    def release(self) -> None:
        os.close(self._descriptor)
