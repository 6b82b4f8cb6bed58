"""Every durable local write, behind one object that tests replace to inject faults."""

import os
import sys
from collections.abc import Callable, Collection, Iterable

_SYNC_ONE_BY_ONE = 48  # For more files than this, one sync of the whole file system is quicker.


class Disk:
    """Nothing written here is sure to survive a power loss until `sync` has covered it.

    A file's content needs a sync of the file. Its name needs a sync of its folder.
    """

    def write(self, path: str, chunks: Iterable[bytes], mode: int = 0o666) -> None:
        """Create a file. It must not exist yet."""
        _write(path, os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode), chunks)

    def extend(self, path: str, chunks: Iterable[bytes]) -> None:
        """Add to the end of a file that exists."""
        _write(path, os.open(path, os.O_WRONLY | os.O_APPEND), chunks)

    def append(self, path: str, data: bytes) -> None:
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "ab") as file:
            file.write(data)

    def sync(self, paths: Collection[str]) -> None:
        """Make files or folders durable. They must share a file system."""
        if len(paths) > _SYNC_ONE_BY_ONE and sys.platform == "linux":
            _with_descriptor(next(iter(paths)), _sync_file_system)
        else:
            for path in paths:
                _with_descriptor(path, os.fsync)

    def rename(self, old: str, new: str) -> None:
        os.replace(old, new)

    def link(self, old: str, new: str) -> None:
        os.link(old, new)

    def remove(self, path: str) -> None:
        os.unlink(path)

    def make_folder(self, path: str, mode: int = 0o777) -> None:
        os.makedirs(path, mode, exist_ok=True)

    def make_lasting_folder(self, path: str, mode: int = 0o777) -> None:
        """Make a folder and its parents, so that they survive a power loss."""
        parents = [path]
        while not os.path.isdir(parents[-1]):
            parents.append(os.path.dirname(parents[-1]) or ".")
        if parents[1:]:
            self.make_folder(path, mode)
            self.sync([parent for parent in parents[1:] if os.access(parent, os.R_OK)])

    def remove_folder(self, path: str) -> None:
        """Remove a folder that is empty."""
        os.rmdir(path)

    def commit(self, transaction: Callable[[], object], durable: bool) -> None:
        """End a transaction in the catalog or in results. SQLite syncs a durable one itself."""
        transaction()


def _write(path: str, descriptor: int, chunks: Iterable[bytes]) -> None:
    try:
        for chunk in chunks:
            done = os.write(descriptor, chunk)
            while done < len(chunk):
                done += os.write(descriptor, memoryview(chunk)[done:])
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        os.close(descriptor)


def _with_descriptor(path: str, action: Callable[[int], None]) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        action(descriptor)
    except OSError as error:
        error.filename = path
        raise
    finally:
        os.close(descriptor)


def _sync_file_system(descriptor: int) -> None:
    import ctypes

    if ctypes.CDLL(None, use_errno=True).syncfs(descriptor):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
