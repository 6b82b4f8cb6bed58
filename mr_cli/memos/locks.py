"""The locks that keep two processes from making one call, or from changing one memo at once."""

import errno
import fcntl
import os
from collections.abc import Iterator
from contextlib import contextmanager

from xxhash import xxh3_64_intdigest

from mr_cli.base.disk import Disk
from mr_cli.base.layout import MemoPaths


class Locks:
    """Locks on single bytes of an empty file, which the kernel frees if their holder dies."""

    def __init__(self, paths: MemoPaths) -> None:
        self._paths = paths
        self._descriptor: int | None = None
        self._held: set[int] = set()  # The kernel does not tell one thread from another.
        self._depth = 0  # How many calls of `exclusive` are under way.

    def forget(self) -> None:
        """A child inherits none of its parent's locks."""
        self._held, self._depth = set(), 0

    def open(self) -> int:
        removed = self._descriptor is not None and not os.fstat(self._descriptor).st_nlink
        if self._descriptor is not None and removed and not self._depth:
            os.close(self._descriptor)
            self._descriptor = None
        if self._descriptor is None:
            for folder in (self._paths.folder, self._paths.current):
                Disk().make_lasting_folder(folder, 0o700)
            flags = os.O_RDWR | os.O_CREAT | os.O_NOFOLLOW
            self._descriptor = os.open(self._paths.claims, flags, 0o600)
        return self._descriptor

    def claim(self, name: str, key: bytes) -> bool:
        assert self._descriptor is not None
        if (byte := _byte(name, key)) in self._held:
            return False
        try:
            fcntl.lockf(self._descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB, 1, byte)
        except OSError as error:
            if error.errno in (errno.EAGAIN, errno.EACCES):
                return False
            raise
        self._held.add(byte)
        return True

    def free(self, name: str, keys: list[bytes]) -> None:
        for byte in (_byte(name, key) for key in keys):
            if byte in self._held and self._descriptor is not None:
                fcntl.lockf(self._descriptor, fcntl.LOCK_UN, 1, byte)
                self._held.discard(byte)

    @contextmanager
    def exclusive(self, name: str) -> Iterator[None]:
        """Wait for the lock on a whole memo, unless this process holds it already."""
        byte = _byte(name, b"") | 1 << 62  # Beyond those of claims.
        if byte in self._held:
            yield
            return
        descriptor = self.open()
        self._depth += 1
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX, 1, byte)
            self._held.add(byte)
            yield
        finally:
            self._depth -= 1
            self._held.discard(byte)
            fcntl.lockf(descriptor, fcntl.LOCK_UN, 1, byte)


def _byte(name: str, key: bytes) -> int:
    return xxh3_64_intdigest(os.fsencode(name) + key) >> 2
