"""Inputs behind a URL."""

import os
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import contextmanager
from io import SEEK_CUR, SEEK_END, BufferedReader, RawIOBase
from tempfile import TemporaryDirectory
from typing import Any, BinaryIO

from xxhash import xxh3_128_digest

from mr_cli.base.errors import ChangedError, MrunError
from mr_cli.base.remote import Remote
from mr_cli.base.stamps import Stamp
from mr_cli.base.text import redacted
from mr_cli.inputs.folder import DELTA_LOG, Folder
from mr_cli.inputs.patterns import Matcher

_RANGE_BYTES = (
    4 << 20
)  # What one request fetches of a large object, so that latency matters little.


class Bucket(Folder):
    _SMALL_BYTES = 8 << 20  # Objects that are read ahead are fetched together, which hides latency.

    def __init__(self, place: str) -> None:
        super().__init__(place.rstrip("/"))

    def scan(
        self, matcher: Matcher, excluded: Collection[str], warn: Callable[[str], None]
    ) -> Iterator[dict[str, Stamp]]:
        inner = (place.rstrip("/") for place in excluded)
        barred = tuple(f"{place}/" for place in inner if place.startswith(f"{self.place}/"))

        def enter(folder: str) -> bool:
            self._note_delta_table(f"{folder}/")
            return bool(matcher.inside(folder)) and not f"{self.place}/{folder}/".startswith(barred)

        try:
            stamps = Remote(self.place).stamps(enter=enter)
        except FileNotFoundError:
            raise MrunError(f"the input folder {redacted(self.place)} is missing") from None
        for name in stamps:
            if DELTA_LOG in name:
                self._note_delta_table(name)
        names = matcher.select(stamps)
        yield {
            name: stamps[name] for name in names if not f"{self.place}/{name}".startswith(barred)
        }

    def confirm(self, files: Iterable[tuple[str, Stamp]]) -> None:
        """There is nothing to check, since a bucket has no folders that could be swapped."""

    def has_folder(self, name: str) -> bool:
        return True  # A prefix is there even when no object has it.

    def read_range(self, name: str, offset: int, length: int) -> bytes:
        with self._still_there(name):
            return Remote(self.place).read(name, offset, offset + length) if length else b""

    def open(self, name: str) -> BinaryIO:
        return BufferedReader(_Object(self, name), _RANGE_BYTES)

    @contextmanager
    def local(self, name: str) -> Iterator[str]:
        with TemporaryDirectory(prefix="mrun-") as folder:
            path = f"{folder}/{os.path.basename(name)}"
            with self._still_there(name):
                Remote(self.place).download(name, path)
            yield path

    def stamp(self, name: str) -> Stamp:
        with self._still_there(name):
            return Remote(self.place).stamp(name)

    def digest(self, name: str, size: int) -> bytes:
        return xxh3_128_digest(self.read(name, size))

    def _note_delta_table(self, path: str) -> None:
        table, found, _ = f"/{path}".partition(f"/{DELTA_LOG}/")
        if found:
            self.delta_tables.add(f"{table}/"[1:])

    def _read_all(self, sizes: dict[str, int]) -> dict[str, bytes]:
        return Remote(self.place).read_all(sizes)

    def _read(self, name: str, size: int) -> bytes:
        with self._still_there(name):
            return Remote(self.place).read(name, size=size)

    @contextmanager
    def _still_there(self, name: str) -> Iterator[None]:
        try:
            yield
        except FileNotFoundError:
            raise ChangedError(self.title(name)) from None


class _Object(RawIOBase):
    """An object as a file. Each range is a request of its own, so each can be tried again."""

    def __init__(self, bucket: Bucket, name: str) -> None:
        self._bucket = bucket
        self._name = name
        self._stamp = bucket.stamp(name)
        self._at: int = 0

    def readable(self) -> bool:
        return True

    seekable = readable

    def seek(self, offset: int, whence: int = 0) -> int:
        self._at = offset + {SEEK_CUR: self._at, SEEK_END: int(self._stamp[0])}.get(whence, 0)
        return self._at

    def readinto(self, buffer: Any) -> int:
        length = max(min(len(buffer), self._stamp[0] - self._at), 0)
        data = self._bucket.read_range(self._name, self._at, length)
        buffer[: len(data)] = data
        self._at += len(data)
        return len(data)

    def close(self) -> None:
        """Raise if the object was replaced, since the ranges read may then be of two versions."""
        if not self.closed:
            super().close()
            if self._bucket.stamp(self._name) != self._stamp:
                raise ChangedError(self._bucket.title(self._name))
