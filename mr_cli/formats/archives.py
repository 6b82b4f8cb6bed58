"""The members of zip and tar archives, one after another."""

import lzma
import re
import stat
import sys
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import IO, Any, BinaryIO, NamedTuple

from mr_cli.formats.compressed import CHUNK
from mr_cli.formats.model import BadFileError, Peek, RefusedError, quoted

# The limits that docs/formats.md states. They stop a zip bomb before it fills the disk.
MAX_MEMBERS = 100_000
MAX_BYTES = 64 << 30
# Beyond ANY_RATIO_BYTES, the members may be at most MAX_RATIO times as large as the archive.
ANY_RATIO_BYTES = 1 << 30
MAX_RATIO = 250
_DAMAGE: tuple[type[Exception], ...] = (
    zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, ValueError, OSError,
)  # fmt: skip
if sys.version_info >= (3, 14):  # From then on, `zipfile` unpacks Zstandard.
    from compression.zstd import ZstdError

    _DAMAGE += (ZstdError,)
_is_of_workbook = re.compile(r"(?i)xl[/\\]|(?:.*/)?workbook\.xml$").match
_ZIP64_END = b"PK\x06\x06"
_ZIP_TAIL = (1 << 16) + 100  # Holds a zip file's end records, even with the longest comment.
_ENCRYPTED, _UTF8_NAME = 1, 1 << 11  # Bits in a zip member's flags.


class Member(NamedTuple):
    path: str
    chunks: Callable[[], Iterator[bytes]]  # It must be called before the next member is taken.


class SizeLimit:
    """Refuses an archive as soon as it is known to pass a limit."""

    def __init__(self, stored: int) -> None:
        self._most = min(MAX_BYTES, max(ANY_RATIO_BYTES, MAX_RATIO * stored))
        self._bytes = 0

    def count_bytes(self, size: int) -> None:
        self._bytes += size
        if self._bytes > self._most:
            limit = f"{MAX_BYTES >> 30} GiB"
            if self._most < MAX_BYTES:
                limit = f"{ANY_RATIO_BYTES >> 30} GiB or {MAX_RATIO} times its own size"
            raise RefusedError(
                f"this archive unpacks to more than the limit of {limit}. Unpack it yourself."
            )


@contextmanager
def _opened_zip(file: BinaryIO) -> Iterator[zipfile.ZipFile]:
    # `ZipFile` loads the list of all members, which could exhaust memory. So first check their
    # count, in bytes 28 to 36 of the ZIP64 end record, which any file with very many has.
    file.seek(max(0, file.seek(0, 2) - _ZIP_TAIL))
    _, found, record = file.read().rpartition(_ZIP64_END)
    if found and record[4:8] == bytes(4):
        _check_count(int.from_bytes(record[28:36], "little"))
    with _reporting_damage("zip"):
        archive = zipfile.ZipFile(file)
    with archive:
        yield archive


def zip_kind(file: BinaryIO) -> str:
    """Whether a zip file is a "workbook", another Office "document", or a plain "zip" archive."""
    with _opened_zip(file) as archive:
        names = set(archive.namelist())
    if "[Content_Types].xml" in names:
        return "workbook" if any(map(_is_of_workbook, names)) else "document"
    return "document" if {"mimetype", "META-INF/manifest.xml"} <= names else "zip"


def zip_members(file: BinaryIO, size_limit: SizeLimit) -> Iterator[Member]:
    with _opened_zip(file) as archive:
        infos = archive.infolist()
        _check_count(len(infos))
        size_limit.count_bytes(sum(info.file_size for info in infos))
        for info in infos:
            path = _zip_name(info).replace("\\", "/")  # As some Windows programs write it.
            if not path.endswith("/"):
                yield Member(_normal(path), partial(_zip_chunks, archive, info))


def tar_members(peek: Peek, size_limit: SizeLimit) -> Iterator[Member]:
    source: Any = _Peeked(peek)
    with _reporting_damage("tar"), tarfile.TarFile(fileobj=source, encoding="utf-8") as archive:
        for count, info in enumerate(archive, 1):
            _check_count(count)
            size_limit.count_bytes(info.size)
            if info.isreg() or info.issym() or info.islnk():
                yield Member(_normal(info.name), partial(_tar_chunks, archive, info))
        # `tarfile` stops silently at a damaged or missing header. A true end is all zeros.
        offset = archive.offset
        while (rest := peek(offset, CHUNK)) or offset == archive.offset:
            if not rest or rest.strip(b"\0"):
                raise tarfile.ReadError("a member's header is invalid or missing")
            size_limit.count_bytes(len(rest))
            offset += len(rest)


def _zip_name(info: zipfile.ZipInfo) -> str:
    """macOS and others write names in UTF-8 without saying so, and `zipfile` then assumes CP437."""
    if not info.flag_bits & _UTF8_NAME and info.filename == info.orig_filename:
        with suppress(UnicodeError):
            return info.filename.encode("cp437").decode()
    return info.filename


def _zip_chunks(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> Iterator[bytes]:
    if info.flag_bits & _ENCRYPTED:
        raise RefusedError("this member is encrypted. Unpack the archive yourself.")
    if stat.S_ISLNK(info.external_attr >> 16):
        raise _link()
    try:
        with _reporting_damage("zip"), archive.open(info) as file:
            yield from _chunks(file)
    except NotImplementedError:
        raise RefusedError(
            "this member is compressed in a way that Python cannot unpack, such as Deflate64. "
            "Unpack the archive yourself."
        ) from None


def _tar_chunks(archive: tarfile.TarFile, info: tarfile.TarInfo) -> Iterator[bytes]:
    if not info.isreg() or not (file := archive.extractfile(info)):
        raise _link()
    with _reporting_damage("tar"), file:
        yield from _chunks(file)


def _chunks(file: IO[bytes]) -> Iterator[bytes]:
    return iter(partial(file.read, CHUNK), b"")


def _link() -> RefusedError:
    return RefusedError(
        'this member is a link. Leave it out of INPUT with a "!" pattern, or unpack the archive.'
    )


def _check_count(members: int) -> None:
    if members > MAX_MEMBERS:
        raise RefusedError(
            f"this archive has more than the limit of {MAX_MEMBERS:,} members. Unpack it yourself."
        )


def _normal(path: str) -> str:
    parts = [part for part in path.split("/") if part not in ("", ".")]
    if ".." in parts or not parts:
        raise RefusedError(f"the member {quoted(path)} lies outside the archive. Pack it again.")
    return "/".join(parts)


@contextmanager
def _reporting_damage(kind: str) -> Iterator[None]:
    try:
        yield
    except _DAMAGE as error:
        if getattr(error, "errno", None):  # bz2 reports damage as an OSError with no number.
            raise
        reason = str(error).rstrip(".") or "it is cut short"
        raise BadFileError(f"the {kind} archive is damaged ({reason}). Fetch it again.") from None


class _Peeked:
    """A `Peek` as a file for `tarfile`, which only seeks forwards, so nothing is unpacked twice."""

    def __init__(self, peek: Peek) -> None:
        self._peek = peek
        self._at = 0

    def read(self, length: int) -> bytes:
        data = self._peek(self._at, length)
        self._at += len(data)
        return data

    def seek(self, offset: int) -> None:
        self._at = offset

    def tell(self) -> int:
        return self._at

    def seekable(self) -> bool:
        return True
