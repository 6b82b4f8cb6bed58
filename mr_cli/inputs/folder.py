"""Inputs in a local folder."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from itertools import dropwhile, islice, takewhile
from os import stat  # Bound now, before a worker wraps `os.stat` to observe the job.
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import BinaryIO, NamedTuple

from mr_cli.base.errors import ChangedError, MrunError
from mr_cli.base.stamps import Stamp, cautious, file_digest, settled_before, stamp_of
from mr_cli.base.text import shown
from mr_cli.base.worker_environment import UNOBSERVED
from mr_cli.inputs.patterns import Matcher

_Identity = tuple[int, int]
_Follow = Callable[[str], bool]  # Tells whether a link is one to follow.
DELTA_LOG = "_delta_log"
_LOOP = "the link makes a loop"
_LISTED_AT_ONCE = 1000  # Names in one `Listed`, so that stamping starts before a long listing ends.


class Listed(NamedTuple):
    """Some files of one folder, whose stamps are still to be taken."""

    prefix: str
    names: list[str]
    tail: Stamp  # The end of each file's stamp: the ctimes of links to it, and its folder's inode.


class Folder:
    _SMALL_BYTES = 1 << 15  # Larger files are not read ahead.
    # How many files `prefetch` reads. It becomes twice the number that this process used of its
    # last batch, since a slow job gives most of a batch back without reading it.
    _prefetch_count = 64

    def __init__(self, place: str) -> None:
        self.place = place
        self._coming: dict[str, int] = {}
        self._fetched: dict[str, bytes] = {}
        self._used = 0
        # The folders at which a scan may have passed to another file system.
        self.crossings: set[str] = set()
        self.delta_tables: set[str] = set()  # The folders with a Delta log, each ending in a slash.

    def scan(
        self, matcher: Matcher, excluded: Collection[str], warn: Callable[[str], None]
    ) -> Iterator[dict[str, Stamp]]:
        """Every matching file with its stamp, some at a time. Nothing in `excluded` is an input."""
        return map(self.stamps, self.listing(matcher, excluded, warn))

    def listing(
        self, matcher: Matcher, excluded: Collection[str], warn: Callable[[str], None]
    ) -> Iterator[Listed]:
        """The same files, without their stamps."""
        return (listed for listed in self._walk(matcher, excluded, warn) if listed.names)

    def stamps(self, listed: Listed) -> dict[str, Stamp]:
        """The stamp of each listed name that is still a regular file."""
        prefix, names, tail = listed
        now_ns, found = time.time_ns(), {}
        settled = settled_before(now_ns)
        with self._opened(prefix) as folder:
            for name in names:
                try:
                    status = stat(name, dir_fd=folder)
                except OSError as error:
                    self._unreachable(prefix + name, error)
                    continue
                if S_ISREG(status.st_mode):
                    stamp = stamp_of(status)
                    stamp = stamp if stamp[2] < settled else cautious(stamp, now_ns)
                    found[prefix + name] = stamp + tail
        return found

    def _walk(
        self, matcher: Matcher, excluded: Collection[str], warn: Callable[[str], None]
    ) -> Iterator[Listed]:
        try:
            top = os.stat(self.place)
        except FileNotFoundError:
            advice = "If the files lie elsewhere, name their folder with --input."
            raise MrunError(f"the input folder {shown(self.place)} is missing. {advice}") from None
        barred = set()
        for place in excluded:
            with suppress(OSError):
                barred.add(_identity(os.stat(place)))
        pending = [("", top, matcher, {_identity(top)}, _link_stamp(self.place))]
        follow = self._follower(excluded, warn)
        self.crossings.add("")
        while pending:
            prefix, folder, matcher, above, links = pending.pop()
            tail = (*links, folder.st_ino)
            others: list[str] = []
            for plain, rest in self._entries(prefix):
                yield Listed(prefix, list(filter(matcher.file, plain)), tail)
                others += rest
            for name, status, link in self._followed(prefix, others, matcher, follow):
                if S_ISREG(status.st_mode):
                    yield Listed(prefix, [name] if matcher.file(name) else [], link + tail)
                elif S_ISDIR(status.st_mode) and (identity := _identity(status)) not in barred:
                    if identity in above:
                        warn(f"passing over {self.title(prefix + name)}: {_LOOP}")
                    elif inner := matcher.enter(name):
                        if link or status.st_dev != folder.st_dev:
                            self.crossings.add(prefix + name)
                        path = f"{prefix}{name}/"
                        pending.append((path, status, inner, above | {identity}, links + link))

    def confirm(self, files: Iterable[tuple[str, Stamp]]) -> None:
        """Raise `ChangedError` if the folder of any of these files was replaced since the scan.

        Swapping a folder, and later swapping it back, changes no file's own stamp.
        """
        for folder, inode in {(name.rpartition("/")[0], stamp[-1]) for name, stamp in files}:
            with suppress(FileNotFoundError, NotADirectoryError):
                if os.stat(f"{self.place}/{folder}").st_ino == inode:
                    continue
            raise ChangedError(self.title(folder))

    def has_folder(self, name: str) -> bool:
        return os.path.isdir(f"{self.place}/{name}")

    def title(self, name: str) -> str:
        return shown(f"{self.place}/{name}")

    def stamp(self, name: str) -> Stamp:
        with self.open(name) as file:
            folder = os.stat(os.path.dirname(f"{self.place}/{name}"))
            return (*stamp_of(os.fstat(file.fileno())), folder.st_ino)

    def digest(self, name: str, size: int) -> bytes:
        return file_digest(f"{self.place}/{name}")

    def prefetch(self, sizes: dict[str, int]) -> None:
        """These whole files are about to be read, in this order."""
        self._coming = {name: size for name, size in sizes.items() if size < self._SMALL_BYTES}
        self._read_ahead(self._coming, Folder._prefetch_count)

    def read(self, name: str, size: int) -> bytes:
        """A whole file as it is now, which was `size` bytes long."""
        if name in self._coming:
            self._read_ahead(dropwhile(name.__ne__, self._coming), 2 * self._used + 1)
        self._note_used(1)
        data = self._fetched.pop(name, None)
        return self._read(name, size) if data is None else data

    def at_hand(self, names: Iterable[str]) -> list[bytes]:
        """The first of these files, as far as they have been read ahead."""
        found = list(map(self._fetched.__getitem__, takewhile(self._fetched.__contains__, names)))
        self._note_used(len(found))
        return found

    def _note_used(self, count: int) -> None:
        self._used += count
        Folder._prefetch_count = 2 * self._used

    def _read_ahead(self, names: Iterable[str], count: int) -> None:
        some = list(islice(names, count))
        self._fetched = self._read_all({name: self._coming.pop(name) for name in some})

    def _read_all(self, sizes: dict[str, int]) -> dict[str, bytes]:
        """Each readable file's bytes. System calls are quicker in a row than amid other work."""
        found = {}
        for name, size in sizes.items():
            try:  # noqa: SIM105 (`suppress` would add a tenth.)
                found[name] = self._read(name, size)
            except MrunError:
                pass
        return found

    def _read(self, name: str, size: int) -> bytes:
        descriptor = self._open(name)
        try:
            data = os.read(descriptor, size + 1)
            if len(data) != size:
                with open(descriptor, "rb", closefd=False) as file:
                    data += file.read()
            return data
        except OSError as error:
            raise self._unreadable(name, error) from None
        finally:
            os.close(descriptor)

    def read_range(self, name: str, offset: int, length: int) -> bytes:
        with self.open(name) as file:
            file.seek(offset)
            try:
                return file.read(length)
            except OSError as error:
                raise self._unreadable(name, error) from None

    def open(self, name: str) -> BinaryIO:
        return open(self._open(name), "rb")

    @contextmanager
    def local(self, name: str) -> Iterator[str]:
        """A local path to the file. Leaving raises `ChangedError` if the file changed meanwhile."""
        path = f"{self.place}/{name}"
        with self.open(name) as file:
            before = stamp_of(os.fstat(file.fileno()))
        try:
            yield path
        finally:
            if not os.path.exists(path) or stamp_of(os.stat(path)) != before:
                raise ChangedError(self.title(name))

    def _open(self, name: str) -> int:
        try:
            flags = os.O_RDONLY | os.O_NONBLOCK
            return os.open(f"{self.place}/{name}", flags, dir_fd=UNOBSERVED)
        except (FileNotFoundError, NotADirectoryError):
            raise ChangedError(self.title(name)) from None
        except OSError as error:
            raise self._unreadable(name, error) from None

    def _unreadable(self, name: str, error: OSError) -> MrunError:
        return MrunError(f"cannot read {self.title(name)}: {error.strerror}")

    def _follower(self, excluded: Collection[str], warn: Callable[[str], None]) -> _Follow:
        top = _inside(self.place)
        # Links into excluded folders are not followed, unless the inputs lie in that folder too.
        written = tuple(place for place in map(_inside, excluded) if not top.startswith(place))

        def follow(name: str) -> bool:
            target = _inside(f"{self.place}/{name}")
            if top.startswith(target):
                warn(f"passing over {self.title(name)}: {_LOOP}")
            elif target.startswith(written):
                warn(f"passing over {self.title(name)}: the link leads to what mrun writes")
            else:
                return True
            return False

        return follow

    @contextmanager
    def _opened(self, prefix: str) -> Iterator[int]:
        try:
            descriptor = os.open(f"{self.place}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            if prefix and isinstance(error, FileNotFoundError | NotADirectoryError):
                raise ChangedError(self.title(prefix)) from None
            raise MrunError(f"cannot list {self.title(prefix)}: {error.strerror}") from None
        try:
            yield descriptor
        finally:
            os.close(descriptor)

    def _entries(self, prefix: str) -> Iterator[tuple[list[str], set[str]]]:
        """The names of a folder's plain files and of its other entries, some at a time."""
        with self._opened(prefix) as folder, os.scandir(folder) as entries:
            while some := list(islice(entries, _LISTED_AT_ONCE)):
                plain = [entry.name for entry in some if entry.is_file(follow_symlinks=False)]
                every = [entry.name for entry in some] if len(plain) < len(some) else []
                yield plain, set(every).difference(plain)

    def _followed(
        self, prefix: str, names: list[str], matcher: Matcher, follow: _Follow
    ) -> Iterator[tuple[str, os.stat_result, Stamp]]:
        """For each link or folder that may match: its name, its target's status, its link stamp."""
        if DELTA_LOG in names:
            self.delta_tables.add(prefix)
        for name in sorted(names):
            if matcher.file(name) or matcher.enter(name):
                link = _link_stamp(path := f"{self.place}/{prefix}{name}")
                if link and not follow(prefix + name):
                    continue
                try:
                    yield name, os.stat(path), link
                except OSError as error:
                    self._unreachable(prefix + name, error)

    def _unreachable(self, name: str, error: OSError) -> None:
        """A file deleted since the listing is no input. A dead link may be an unmounted disk."""
        path = f"{self.place}/{name}"
        if os.path.islink(path):
            raise MrunError(
                f"the link {self.title(name)} leads nowhere ({os.readlink(path)}:"
                f" {error.strerror}). Mend it or remove it."
            )
        if not isinstance(error, FileNotFoundError):
            raise self._unreadable(name, error)


def _inside(place: str) -> str:
    """The real path with a final slash, which is a prefix of the real path of all that is in it."""
    return os.path.realpath(place).rstrip("/") + "/"


def _link_stamp(path: str) -> Stamp:
    """The ctimes of a link and of the links that its target passes through. Empty for no link.

    They show that a link was pointed elsewhere and back during a run, which no file's stamp does.
    """
    with suppress(OSError):
        if S_ISLNK((status := os.lstat(path)).st_mode):
            parts = os.readlink(path).split("/") if os.path.exists(path) else []  # Not a loop.
            ways = ("/".join(parts[:stop]) for stop in range(1, len(parts) + 1))
            onward = (_link_stamp(os.path.join(os.path.dirname(path), way)) for way in ways)
            return sum(onward, (status.st_ctime_ns,))
    return ()


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino
