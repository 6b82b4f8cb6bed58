"""Inputs in a local folder."""

import os
import time
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager, suppress
from stat import S_ISDIR, S_ISREG
from typing import BinaryIO

from mr_cli.errors import ChangedError, MrunError
from mr_cli.inputs.patterns import Matcher
from mr_cli.stamps import Stamp, cautious, stamp_of
from mr_cli.text import is_url, shown

_Identity = tuple[int, int]


class Folder:
    def __init__(self, place: str) -> None:
        self.place = place

    def scan(
        self, matcher: Matcher, excluded: Collection[str], warn: Callable[[str], None]
    ) -> Iterator[tuple[str, Stamp]]:
        """Every matching file with its stamp, in no order. `excluded` folders are not entered."""
        try:
            top = os.stat(self.place)
        except FileNotFoundError:
            raise MrunError(f"the input folder {shown(self.place)} is missing") from None
        barred = set()
        for place in excluded:
            with suppress(OSError):
                barred.add(_identity(os.stat(place)))
        pending = [("", matcher, {_identity(top)})]
        now_ns = time.time_ns()
        while pending:
            prefix, matcher, above = pending.pop()
            for name, status in self._entries(prefix, matcher):
                if S_ISREG(status.st_mode):
                    yield prefix + name, cautious(stamp_of(status), now_ns)
                elif S_ISDIR(status.st_mode) and _identity(status) not in barred:
                    if _identity(status) in above:
                        warn(f"passing over {self.title(prefix + name)}: the link makes a loop")
                    elif inner := matcher.enter(name):
                        pending.append((f"{prefix}{name}/", inner, above | {_identity(status)}))

    def has_folder(self, name: str) -> bool:
        return os.path.isdir(f"{self.place}/{name}")

    def title(self, name: str) -> str:
        return shown(f"{self.place}/{name}")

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
            raise MrunError(f"cannot read {self.title(name)}: {error.strerror}") from None
        finally:
            os.close(descriptor)

    def read_range(self, name: str, offset: int, length: int) -> bytes:
        with self.open(name) as file:
            file.seek(offset)
            return file.read(length)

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
            raise MrunError(f"cannot read {self.title(name)}: {error.strerror}") from None

    def _entries(self, prefix: str, matcher: Matcher) -> Iterator[tuple[str, os.stat_result]]:
        """The matching files of one folder, and whatever may be a folder to enter."""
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
                    if not matches(name) and (plain or not matcher.enter(name)):
                        continue
                    try:
                        status = entry.stat()
                    except OSError as error:
                        self._unreachable(prefix + name, error)
                    else:
                        if plain or S_ISDIR(status.st_mode) or matches(name):
                            yield name, status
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
            raise MrunError(f"cannot read {self.title(name)}: {error.strerror}")


def folder_at(place: str) -> Folder:
    if not is_url(place):
        return Folder(place)
    from mr_cli.inputs.bucket import Bucket

    return Bucket(place)


def _identity(status: os.stat_result) -> _Identity:
    return status.st_dev, status.st_ino
