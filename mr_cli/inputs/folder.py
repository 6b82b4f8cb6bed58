"""Inputs in a local folder."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from stat import S_ISDIR, S_ISLNK, S_ISREG
from typing import BinaryIO

from mr_cli.errors import ChangedError, MrunError
from mr_cli.inputs.patterns import Matcher
from mr_cli.stamps import Stamp, cautious, file_digest, stamp_of
from mr_cli.text import shown

_Identity = tuple[int, int]
_Follow = Callable[[str], bool]  # Tells whether a link is one to follow.
DELTA_LOG = "_delta_log"
_LOOP = "the link makes a loop"


class Folder:
    def __init__(self, place: str) -> None:
        self.place = place
        # The folders at which a scan may have passed to another file system.
        self.crossings: set[str] = set()
        self.delta_tables: set[str] = set()  # Those that a scan has met, each with its last slash.

    def scan(
        self, matcher: Matcher, excluded: Collection[str], warn: Callable[[str], None]
    ) -> Iterator[tuple[str, Stamp]]:
        """Every matching file with its stamp, in no order. Nothing in `excluded` is an input."""
        try:
            top = os.stat(self.place)
        except FileNotFoundError:
            raise MrunError(f"the input folder {shown(self.place)} is missing") from None
        barred = set()
        for place in excluded:
            with suppress(OSError):
                barred.add(_identity(os.stat(place)))
        pending = [("", top, matcher, {_identity(top)}, _link_stamp(self.place))]
        follow = self._follower(excluded, warn)
        now_ns = time.time_ns()
        self.crossings.add("")
        while pending:
            prefix, folder, matcher, above, links = pending.pop()
            tail = (*links, folder.st_ino)
            for name, status, link in self._entries(prefix, matcher, follow):
                if S_ISREG(status.st_mode):
                    yield (
                        prefix + name,
                        cautious(stamp_of(status), now_ns) + link + tail,
                    )
                elif S_ISDIR(status.st_mode) and (identity := _identity(status)) not in barred:
                    if identity in above:
                        warn(f"passing over {self.title(prefix + name)}: {_LOOP}")
                    elif inner := matcher.enter(name):
                        if link or status.st_dev != folder.st_dev:
                            self.crossings.add(prefix + name)
                        path = f"{prefix}{name}/"
                        pending.append((path, status, inner, above | {identity}, links + link))

    def confirm(self, files: Iterable[tuple[str, Stamp]]) -> None:
        """Raise unless files that have been read lie in the very folders that were scanned.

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

    def prefetch(self, names: Iterable[str]) -> None:
        """These whole files are about to be read."""

    def read(self, name: str, size: int) -> bytes:
        """A whole file as it is now, which was `size` bytes long."""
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
        """A path at which the file stays as it is, or else `ChangedError` on leaving."""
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
            return os.open(f"{self.place}/{name}", os.O_RDONLY | os.O_NONBLOCK)
        except (FileNotFoundError, NotADirectoryError):
            raise ChangedError(self.title(name)) from None
        except OSError as error:
            raise self._unreadable(name, error) from None

    def _unreadable(self, name: str, error: OSError) -> MrunError:
        return MrunError(f"cannot read {self.title(name)}: {error.strerror}")

    def _follower(self, excluded: Collection[str], warn: Callable[[str], None]) -> _Follow:
        top = _inside(self.place)
        # A folder of results may hold the input folder too.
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

    def _entries(
        self, prefix: str, matcher: Matcher, follow: _Follow
    ) -> Iterator[tuple[str, os.stat_result, Stamp]]:
        """The matching files of one folder, and what may be a folder to enter, with link stamps."""
        try:
            descriptor = os.open(f"{self.place}/{prefix}", os.O_RDONLY | os.O_DIRECTORY)
        except OSError as error:
            if prefix and isinstance(error, FileNotFoundError):
                raise ChangedError(self.title(prefix)) from None
            raise MrunError(f"cannot list {self.title(prefix)}: {error.strerror}") from None
        matches = matcher.file
        try:
            with os.scandir(descriptor) as entries:
                for entry in entries:
                    name = entry.name
                    plain = entry.is_file(follow_symlinks=False)
                    if not plain and name == DELTA_LOG:
                        self.delta_tables.add(prefix)
                    if not matches(name) and (plain or not matcher.enter(name)):
                        continue
                    link: Stamp = ()
                    if not plain and entry.is_symlink():
                        if not follow(prefix + name):
                            continue
                        link = _link_stamp(f"{self.place}/{prefix}{name}")
                    try:
                        status = entry.stat()
                    except OSError as error:
                        self._unreachable(prefix + name, error)
                    else:
                        if plain or S_ISDIR(status.st_mode) or matches(name):
                            yield name, status, link
        finally:
            os.close(descriptor)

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
    """What the real paths of the place and of all in it begin with."""
    return os.path.realpath(place).rstrip("/") + "/"


def _link_stamp(path: str) -> Stamp:
    """A link that is turned elsewhere during a run, and later back, changes no file's own stamp."""
    with suppress(FileNotFoundError):
        if S_ISLNK((status := os.lstat(path)).st_mode):
            return (status.st_ctime_ns,)
    return ()


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino
