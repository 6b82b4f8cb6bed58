"""Unpacks compressed files, so that damage is an error and never a shorter file."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any, BinaryIO

from mr_cli.formats.model import BadFileError

EXTENSIONS = (".gz", ".bz2", ".xz", ".zst")
CHUNK = 1 << 17


def is_packed(name: str) -> bool:
    return name[-4:].lower().endswith(EXTENSIONS)


def chunks(file: BinaryIO, size: int) -> Iterator[bytes]:
    """The first `size` bytes of a file."""
    file.seek(0)
    while size and (chunk := file.read(min(size, CHUNK))):
        size -= len(chunk)
        yield chunk


def unpack(name: str, packed: Iterable[bytes]) -> Iterator[bytes]:
    """Every member in turn, in bounded chunks.

    The libraries' file classes take a damaged later member for trailing junk, and stop quietly.
    """
    extension = name.rpartition(".")[2].lower()
    start, failure = _decompressor(extension)
    member = start()
    advice = "Fetch it again, or rename it if it is not compressed."
    for data in packed:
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

        return lambda: zlib.decompressobj(wbits=31), zlib.error
    if extension == "bz2":
        import bz2

        return bz2.BZ2Decompressor, OSError
    if extension == "xz":
        import lzma

        return lzma.LZMADecompressor, lzma.LZMAError
    from mr_cli.compression import zstd

    return zstd.ZstdDecompressor, zstd.ZstdError
