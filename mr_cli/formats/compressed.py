"""Unpacks compressed files, so that damage is an error and never a shorter file."""

from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any, BinaryIO

from mr_cli.formats.model import BadFileError, RefusedError
from mr_cli.formats.signatures import ARCHIVES, COMPRESSIONS, kind_of

EXTENSIONS = tuple(f".{kind}" for kind in COMPRESSIONS)
CHUNK = 1 << 17  # The bytes read or unpacked in one call, which bounds the memory that takes.
MAX_FILE = 1 << 30  # The limit that docs/formats.md states for a file that is one record.
GZIP_WBITS = 31  # Tells zlib to use gzip's header and trailer.
_ZSTD_WINDOW_LOG = 31  # The longest window that `zstd --long` writes: 2 GiB.


def extension_of(name: str) -> str | None:
    """The compression that a name promises."""
    return name.rpartition(".")[2].lower() if name[-4:].lower().endswith(EXTENSIONS) else None


def compression_of(name: str, head: bytes) -> str | None:
    """The compression that the first bytes show, or else the name: a damaged start must fail."""
    kind = kind_of(head)
    # Some writers name a file .parquet.gz for the compression inside it.
    if kind in ("parquet", *ARCHIVES):
        return None
    return kind if kind in COMPRESSIONS else extension_of(name)


def too_large() -> RefusedError:
    return RefusedError(
        f"the content is over {MAX_FILE >> 30} GiB, the limit for one record. "
        'Set FORMAT = "path" and open it in map, or use a format of many records.'
    )


def check_size(name: str, size: int, format: str) -> None:
    """Refuse a file that is too large to be one record."""
    if size > MAX_FILE and format in ("bytes", "text", "json"):
        raise too_large().of(name)


def joined(parts: Iterable[bytes]) -> bytes:
    """The bytes of one record."""
    whole = BytesIO()
    for part in parts:
        if whole.tell() + len(part) > MAX_FILE:
            raise too_large()
        whole.write(part)
    return whole.getvalue()


def chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a file."""
    for offset in range(0, size, CHUNK):
        file.seek(offset)  # Others may read the file between two chunks.
        if not (chunk := file.read(min(size - offset, CHUNK))):
            return
        yield chunk


def unpack(extension: str, compressed: Iterable[bytes]) -> Iterator[bytes]:
    """The unpacked bytes, in chunks. A file may be several compressed members, one after another.

    The libraries' file classes take a damaged later member for trailing junk, and stop silently.
    """
    start, failure = _decompressor(extension)
    member = start()
    advice = "Fetch it again, or rename it if it is not compressed."
    for data in compressed:
        full = False
        while data or full:
            if member.eof:
                # These two formats allow padding after a member.
                if extension in ("gz", "xz") and not (data := data.lstrip(b"\0")):
                    break
                member = start()
            try:
                chunk = member.decompress(data, CHUNK)
            except failure as error:
                if extension == "zst" and "memory" in str(error):
                    raise RefusedError(
                        "this .zst file has a window that is over 2 GiB, or over the memory that "
                        "is free. Unpack it, and compress it again without --long."
                    ) from None
                raise BadFileError(
                    f"the .{extension} data is damaged ({error}). {advice}"
                ) from None
            yield chunk
            full = len(chunk) == CHUNK and not member.eof
            # Only zlib hands back the input that it has not got to.
            data = member.unused_data if member.eof else getattr(member, "unconsumed_tail", b"")
    if not member.eof:
        raise BadFileError(f"the .{extension} data is cut short. {advice}")


def _decompressor(extension: str) -> tuple[Callable[[], Any], type[Exception]]:
    if extension == "gz":
        import zlib

        return lambda: zlib.decompressobj(wbits=GZIP_WBITS), zlib.error
    if extension == "bz2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if extension == "xz":
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    from mr_cli.base.compression import zstd

    options: dict[int, int] = {zstd.DecompressionParameter.window_log_max: _ZSTD_WINDOW_LOG}
    return lambda: zstd.ZstdDecompressor(options=options), zstd.ZstdError
