"""How a job's last run ended, for monitoring.

This lies in small files beside the catalog, because the catalog misses some runs: those that fail
before they open it, those that are killed, and the rounds of a watch that change nothing.
"""

import fcntl
import os
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from typing import NamedTuple

from mr_cli.base.layout import StorePaths

_KILLED = "it was killed, or its machine went down"
_SUCCEEDED = "succeeded"  # Its mtime is the end of the last success.
_FAILED = "failed"  # It holds the error, until the next success.
# A run locks it and makes it one byte long, and empties it as it ends. So a byte in an unlocked
# file shows that a run was killed.
_RUNNING = "running"


class Health(NamedTuple):
    succeeded: float | None = None
    error: str | None = None


def health(paths: StorePaths) -> Health:
    succeeded = error = None
    with suppress(FileNotFoundError):
        succeeded = os.stat(f"{paths.folder}/{_SUCCEEDED}").st_mtime
    with suppress(FileNotFoundError), open(f"{paths.folder}/{_FAILED}", "rb") as file:
        error = file.read().decode(errors="replace") or "the disk had no room for the reason"
    with (
        suppress(FileNotFoundError, BlockingIOError),
        open(f"{paths.folder}/{_RUNNING}", "rb") as file,
    ):
        fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        error = _KILLED if file.read() else error
    return Health(succeeded, error)


@contextmanager
def running(paths: StorePaths) -> Iterator[None]:
    """Surrounds a run that holds the store's lock, and notes its success."""
    with ExitStack() as stack:
        with suppress(OSError):  # The run will meet the disk's fault too, and report it.
            descriptor = stack.enter_context(_opened(paths, _RUNNING))
            fcntl.flock(descriptor, fcntl.LOCK_EX)
            if os.fstat(descriptor).st_size:
                note_failure(paths, _KILLED)
            os.ftruncate(descriptor, 1)
            stack.callback(os.ftruncate, descriptor, 0)
        yield
        with suppress(OSError), _opened(paths, _SUCCEEDED) as descriptor:
            os.utime(descriptor)
            os.unlink(f"{paths.folder}/{_FAILED}")


def note_failure(paths: StorePaths, error: str) -> None:
    """Record the error, if the store exists and is this user's. This needs no lock."""
    with suppress(OSError):
        if os.stat(paths.folder).st_uid == os.geteuid():
            with _opened(paths, _FAILED) as descriptor:
                size = os.write(descriptor, error.encode(errors="backslashreplace"))
                os.ftruncate(descriptor, size)


@contextmanager
def _opened(paths: StorePaths, name: str) -> Iterator[int]:
    flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
    descriptor = os.open(f"{paths.folder}/{name}", flags, 0o600)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
