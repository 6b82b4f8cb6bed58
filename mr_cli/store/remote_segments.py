"""Segments behind a URL. Others may write there, so the digests are cryptographic."""

from collections.abc import Iterable
from functools import lru_cache
from hashlib import sha256

from mr_cli.base.remote import Remote
from mr_cli.store.segments import Segments

_CHUNK_BYTES = 1 << 18  # A request takes about as long for this much as for one byte.
_KEPT_CHUNKS = 128  # 32 MiB in all.


class RemoteSegments(Segments):
    remote = True
    digest_size = 32

    @staticmethod
    def digest(data: bytes) -> bytes:  # type: ignore[override]
        return sha256(data).digest()

    def create(self) -> None:
        """Object stores have no folders, and `put` makes them elsewhere."""

    def sizes(self) -> dict[str, int]:
        stamps = Remote(self.place).stamps(missing_ok=True)
        return {name: stamp[0] for name, stamp in stamps.items() if name.endswith(".seg")}

    def put(self, segment: str, chunks: list[bytes]) -> None:
        Remote(self.place).write(segment, b"".join(chunks))

    def sync(self, segments: Iterable[str]) -> None:
        """An object is durable once it has been written."""

    def remove(self, segments: Iterable[str]) -> None:
        Remote(self.place).remove(list(segments))

    def fetch(self, segment: str, offset: int, size: int) -> bytes:
        if size > _CHUNK_BYTES:
            return Remote(self.place).read(segment, offset, offset + size)
        first, start = divmod(offset, _CHUNK_BYTES)
        numbers = range(first, (offset + size - 1) // _CHUNK_BYTES + 1)
        return b"".join(_chunk(self.place, segment, n) for n in numbers)[start : start + size]


@lru_cache(_KEPT_CHUNKS)
def _chunk(place: str, segment: str, number: int) -> bytes:
    """One cached range of a segment. Segments never change, and small reads lie close together."""
    return Remote(place).read(segment, number * _CHUNK_BYTES, (number + 1) * _CHUNK_BYTES)
