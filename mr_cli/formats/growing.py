"""JSON Lines files that are still being written, whose last line may be only half there."""

from typing import BinaryIO

from mr_cli.base.stamps import Stamp
from mr_cli.formats.signatures import HEAD, kind_of

_GROWING = "growing"


def growing(stamp: Stamp) -> Stamp:
    """Mark a growing file's stamp, so that the file is read again once it has stopped growing."""
    return (*stamp[:2], _GROWING, *stamp[2:])


def is_growing(stamp: Stamp, size: int) -> bool:
    """Whether the scan took the file to be growing, or it has changed its size since."""
    return size != stamp[0] or _GROWING in stamp


def finished_size(file: BinaryIO, size: int) -> int:
    """The size of the file without its last value, if that is unfinished."""

    def peek(offset: int, length: int) -> bytes:
        file.seek(offset)
        return file.read(min(length, size - offset))

    if not size or peek(size - 1, 1) in b"\r\n" or kind_of(peek(0, HEAD)):
        return size
    from mr_cli.formats.json_lines import without_unfinished

    return without_unfinished(peek, size)
