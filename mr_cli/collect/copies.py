"""The folder of copies. Each change to a copy is one rename, so no reader sees half of it.

A copy that still grows has a *spare*: its previous version, kept hidden. Appending to the spare
and renaming it into place saves writing the whole copy again.
"""

import fcntl
import os
import signal
import sys
import zlib
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from itertools import chain

from mr_cli.base.disk import Disk
from mr_cli.base.text import shown
from mr_cli.collect import index
from mr_cli.collect.index import CopyState, Index, IndexEntry
from mr_cli.collect.log_files import LogFile
from mr_cli.collect.names import copy_name, parse_copy_name
from mr_cli.formats.compressed import GZIP_WBITS


@dataclass(eq=False)
class Copy:
    path: str
    log_name: str
    number: int
    entry: IndexEntry

    @property
    def name(self) -> str:
        return os.path.basename(self.path)

    @contextmanager
    def open(self) -> Iterator[LogFile]:
        with open(self.path, "rb", buffering=0) as file:
            yield LogFile(self.path, file, os.fstat(file.fileno()).st_size)

    def compressed(self) -> bool:
        with self.open() as content:
            return content.compressed


@contextmanager
def locked(folder: str, waiting: Callable[[], None]) -> Iterator[None]:
    """The lock is on the folder itself, since a lock file could be deleted under its holder."""
    descriptor = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            waiting()
            fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield
    finally:
        os.close(descriptor)


class Copies:
    """Requires the folder's lock."""

    def __init__(self, folder: str, disk: Disk, warn: Callable[[str], None]) -> None:
        self._folder, self._disk = folder, disk
        self._hidden = f"{folder}/.collect"
        self._index, self._draft = f"{self._hidden}/index", f"{self._hidden}/draft"
        self._saved = index.encode(Index({}))
        with suppress(FileNotFoundError), open(self._index, "rb") as file:
            self._saved = file.read()
        if (saved := index.decode(self._index, self._saved)) is None:
            warn(f"{shown(self._index)} is damaged. Rebuilding it from the copies.")
        saved = saved or Index({})
        self.arguments = saved.arguments
        self.all: list[Copy] = []
        # The highest number for each log's name. macOS takes names that differ in case for one.
        self._numbers: dict[str, int] = {}
        for name in sorted(os.listdir(folder)):
            if (parsed := parse_copy_name(name)) and os.path.isfile(path := f"{folder}/{name}"):
                self._add(_copy_at(path, *parsed, saved.copies.get(name)))
        disk.make_lasting_folder(self._hidden, 0o700)

    def new(self, log_name: str) -> Copy:
        """A copy that has no file until it is extended."""
        number = self._numbers.get(log_name.casefold(), 0) + 1
        path = f"{self._folder}/{copy_name(log_name, number)}"
        return Copy(path, log_name, number, IndexEntry(0, CopyState.OPEN, 0))

    def extend(
        self, copy: Copy, more: Iterable[bytes], compress: bool, check: Callable[[str], None]
    ) -> None:
        """`check` gets the path of the whole new file before anyone can see it, and may raise."""
        draft, spare = self._draft, self._spare(copy)
        self._discard(draft)
        kept = None
        if not copy.entry.size:
            self._disk.write(draft, _gzipped(more) if compress else more, 0o600)
        else:
            with copy.open() as old:
                if old.compressed:  # A gzip file may have any number of members.
                    self._disk.write(draft, chain(old.raw(), _gzipped(more)), 0o600)
                elif compress:
                    self._disk.write(draft, _gzipped(chain(old.raw(), more)), 0o600)
                elif (size := self._usable_spare(copy)) is None:
                    self._disk.write(draft, chain(old.raw(), more), 0o600)
                else:
                    self._disk.rename(spare, draft)
                    self._disk.extend(draft, chain(old.raw(size), more))
                if not (old.compressed or compress):
                    kept = os.stat(copy.path)
        check(draft)
        self._disk.sync([draft])
        self._discard(spare)
        copy.entry.spare = None
        if kept:
            # The file that is about to be replaced becomes the spare.
            with suppress(OSError):  # Some file systems have no hard links.
                self._disk.link(copy.path, spare)
                copy.entry.spare = kept.st_size, kept.st_mtime_ns
        size = os.stat(draft).st_size
        self._disk.rename(draft, copy.path)
        if not copy.entry.size:
            self._add(copy)
        copy.entry.size = size
        self._disk.sync([self._folder])

    def save(self) -> None:
        """Write the index if it has changed, and remove what it does not list."""
        needed = {self._index, *(self._spare(copy) for copy in self.all if copy.entry.spare)}
        for name in os.listdir(self._hidden):
            if (path := f"{self._hidden}/{name}") not in needed:
                self._disk.remove(path)
        entries = {copy.name: copy.entry for copy in self.all}
        if (data := index.encode(Index(entries, self.arguments))) != self._saved:
            self._disk.write(self._draft, [data], 0o600)
            # A killed run may have renamed a copy without a sync. That must reach the disk first.
            self._disk.sync([self._folder, self._draft])
            self._disk.rename(self._draft, self._index)
            self._disk.sync([self._hidden])
            self._saved = data

    def _add(self, copy: Copy) -> None:
        self.all.append(copy)
        name = copy.log_name.casefold()
        self._numbers[name] = max(copy.number, self._numbers.get(name, 0))

    def _spare(self, copy: Copy) -> str:
        return f"{self._hidden}/{copy.name}"

    def _usable_spare(self, copy: Copy) -> int | None:
        """The spare's size, if it is as it was left and nobody can still be reading it."""
        with suppress(OSError), open(self._spare(copy), "rb") as file:
            status = os.fstat(file.fileno())
            if (status.st_size, status.st_mtime_ns) == copy.entry.spare and status.st_nlink == 1:
                return None if _open_elsewhere(file.fileno()) else status.st_size
        return None

    def _discard(self, path: str) -> None:
        if os.path.lexists(path):
            self._disk.remove(path)


def _copy_at(path: str, log_name: str, number: int, entry: IndexEntry | None) -> Copy:
    """The copy at `path`. If its index entry is missing or out of date, make one from the file."""
    status = os.stat(path)
    copy = Copy(path, log_name, number, entry or IndexEntry(-1, CopyState.OPEN, 0))
    if copy.entry.size != status.st_size:
        state = CopyState.FINISHED if copy.compressed() else CopyState.OPEN
        log, source, inode = copy.entry.log, copy.entry.source, copy.entry.inode
        copy.entry = IndexEntry(status.st_size, state, status.st_mtime_ns, log, source, inode)
    return copy


def _open_elsewhere(descriptor: int) -> bool:
    """Whether the file is open elsewhere, in which case Linux refuses a lease. Else False."""
    try:
        if sys.platform == "linux":
            # An open during the lease would send SIGIO, which kills. SIGURG is ignored.
            fcntl.fcntl(descriptor, fcntl.F_SETSIG, signal.SIGURG)
            fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_WRLCK)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False


def _gzipped(chunks: Iterable[bytes]) -> Iterator[bytes]:
    compressor = zlib.compressobj(wbits=GZIP_WBITS)
    yield from map(compressor.compress, chunks)
    yield compressor.flush()
