"""Segments: immutable files that hold packs.

A *pack* is a run of blobs followed by their directory, which gives each blob's end and digest.
The catalog holds the digest of the directory, so nothing is decoded before it has been verified.
Packs refer to nothing outside themselves, so compaction moves them as bytes.
"""

import os
import struct
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cache, partial
from itertools import accumulate
from math import inf
from typing import Any, NamedTuple

from xxhash import xxh3_64_digest

from mr_cli.base.disk import Disk
from mr_cli.base.errors import DamagedError
from mr_cli.base.text import shown

_SEGMENT_BYTES = 32 << 20  # A writer holds one segment in memory, so it ends one at this size.
_LEAST_COMPRESSED_BYTES = 1 << 10  # A shorter blob would shrink by little more than the header.
# The first bytes of a compressed blob. Any blob that happens to begin with them is compressed too,
# so that they never mislead.
_ZSTANDARD = b"\x28\xb5\x2f\xfd"


class Pack(NamedTuple):
    segment: str
    offset: int
    size: int
    blobs: int
    digest: bytes


class Verbatim(NamedTuple):
    """A blob that goes from one pack to another as it was stored."""

    stored: bytes


class Directory(NamedTuple):
    starts: tuple[int, ...]  # The offset of each blob, and then that of the directory.
    digests: bytes


class Segments:
    """The segments of one job, in a local folder."""

    remote = False
    digest_size = 8
    digest = staticmethod(xxh3_64_digest)

    def __init__(self, place: str, disk: Disk) -> None:
        self.place = place
        self.disk = disk

    def create(self) -> None:
        self.disk.make_folder(self.place, 0o700)

    def sizes(self) -> dict[str, int]:
        """The size of each segment. Anyone may delete one, or the folder, at any moment."""
        sizes = {}
        with suppress(FileNotFoundError), os.scandir(self.place) as entries:
            for entry in entries:
                if entry.name.endswith(".seg"):
                    with suppress(FileNotFoundError):
                        sizes[entry.name] = entry.stat().st_size
        return sizes

    def put(self, segment: str, chunks: list[bytes]) -> None:
        try:
            self.disk.write(f"{self.place}/{segment}", chunks, 0o600)
        except FileNotFoundError:
            raise DamagedError(f"the folder {shown(self.place)} is missing", self.place) from None

    def sync(self, segments: Iterable[str]) -> None:
        self.disk.sync([*(f"{self.place}/{segment}" for segment in segments), self.place])

    def remove(self, segments: Iterable[str]) -> None:
        for segment in segments:
            with suppress(FileNotFoundError):
                self.disk.remove(f"{self.place}/{segment}")

    def fetch(self, segment: str, offset: int, size: int) -> bytes:
        descriptor = os.open(f"{self.place}/{segment}", os.O_RDONLY)
        try:
            data = os.pread(descriptor, size, offset)
            while len(data) < size and (more := os.pread(descriptor, size, offset + len(data))):
                data += more[: size - len(data)]  # One read stops at 2 GiB.
            return data
        finally:
            os.close(descriptor)

    def raw(self, pack: Pack, start: int = 0, stop: int | None = None) -> bytes:
        """A range of the pack's bytes, unverified."""
        size = (pack.size if stop is None else stop) - start
        try:
            data = self.fetch(pack.segment, pack.offset + start, size) if size else b""
        except FileNotFoundError:
            raise self.damaged(pack, "is missing") from None
        if len(data) != size:
            raise self.damaged(pack, "is cut short")
        return data

    def directory(self, pack: Pack) -> Directory:
        start = pack.size - pack.blobs * (8 + self.digest_size)
        data = self.raw(pack, start)
        if self.digest(data) != pack.digest:
            raise self.damaged(pack, "fails its checksum")
        ends = struct.unpack_from(f"<{pack.blobs}Q", data)
        return Directory((0, *ends), data[8 * pack.blobs :])

    def read(
        self,
        pack: Pack,
        first: int = 0,
        stop: int | None = None,
        directory: Directory | None = None,
    ) -> Iterator[bytes]:
        """A range of the pack's blobs, verified at once and decompressed one by one."""
        return map(decompressed, self.stored(pack, first, stop, directory))

    def stored(
        self,
        pack: Pack,
        first: int = 0,
        stop: int | None = None,
        directory: Directory | None = None,
    ) -> list[bytes]:
        """Like `read`, but a compressed blob stays so."""
        starts, digests = directory or self.directory(pack)
        stop = pack.blobs if stop is None else stop
        base = starts[first]
        data = self.raw(pack, base, starts[stop])
        blobs = [data[starts[at] - base : starts[at + 1] - base] for at in range(first, stop)]
        expected = digests[first * self.digest_size : stop * self.digest_size]
        if b"".join(map(self.digest, blobs)) != expected:
            raise self.damaged(pack, "fails its checksum")
        return blobs

    def blob(self, pack: Pack, index: int = 0) -> bytes:
        return next(self.read(pack, index, index + 1))

    def damaged(self, pack: Pack, how: str) -> DamagedError:
        return DamagedError(f"the segment {shown(self.place)}/{pack.segment} {how}", self.place)


class SegmentWriter:
    """Gathers packs into new segments. A pack can be read only after `flush`."""

    def __init__(self, segments: Segments) -> None:
        self.segments = segments
        self._begin()

    def add(self, blobs: Iterable[bytes | Verbatim], compress: bool = True) -> Pack:
        """Add a pack. Without `compress` it is larger but quicker to read.

        A pack for a remote store is always compressed. Blobs that come from an iterator are held
        uncompressed only one at a time.
        """
        segments = self.segments
        least = _LEAST_COMPRESSED_BYTES if compress or segments.remote else inf
        stored = list(map(partial(compressed, least=least), blobs))
        directory = struct.pack(f"<{len(stored)}Q", *accumulate(map(len, stored)))
        directory += b"".join(map(segments.digest, stored))
        return self._append(b"".join([*stored, directory]), len(stored), segments.digest(directory))

    def copy(self, pack: Pack) -> Pack:
        return self._append(self.segments.raw(pack), pack.blobs, pack.digest)

    def flush(self) -> None:
        if self._chunks:
            self.segments.put(self._name, self._chunks)
            self._begin()

    def _begin(self) -> None:
        # Unique per attempt: a retried task never meets what its predecessor left.
        self._name = f"{os.urandom(10).hex()}.seg"
        self._chunks: list[bytes] = []
        self._size = 0

    def _append(self, data: bytes, blobs: int, digest: bytes) -> Pack:
        pack = Pack(self._name, self._size, len(data), blobs, digest)
        self._chunks.append(data)
        self._size += len(data)
        if self._size >= _SEGMENT_BYTES:
            self.flush()
        return pack


def compressed(blob: bytes | Verbatim, least: float = _LEAST_COMPRESSED_BYTES) -> bytes:
    if isinstance(blob, Verbatim):
        return blob.stored
    if len(blob) < least and blob[:4] != _ZSTANDARD:
        return blob
    compressor = _compressor()
    frame: bytes = compressor.compress(blob, compressor.FLUSH_FRAME)
    return frame


@cache
def _compressor() -> Any:
    from mr_cli.base.compression import zstd

    return zstd.ZstdCompressor(1)


def decompressed(blob: bytes) -> bytes:
    if blob[:4] != _ZSTANDARD:
        return blob
    from mr_cli.base.compression import zstd

    return zstd.decompress(blob)
