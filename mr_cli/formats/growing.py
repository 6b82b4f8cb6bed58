"""JSON Lines files that are still being written, whose last line may be only half there."""

import time
from collections.abc import Mapping
from typing import BinaryIO

from mr_cli.base.stamps import Stamp
from mr_cli.formats.signatures import HEAD, kind_of

_GROWING = "growing"
_AT_REST_NS = 300 * 10**9  # After this long unmodified, a file is no longer being written.
_MOST_GROWING = 256  # A folder that has just been copied must not be opened file by file.


def maybe_growing(stamps: Mapping[str, Stamp], format: str) -> list[str]:
    """The local files that were written lately."""
    if format != "jsonl":
        return []
    now = time.time_ns()
    least, most = now - _AT_REST_NS, now + _AT_REST_NS
    recent = [(stamp[1], name) for name, stamp in stamps.items() if least < stamp[1] < most]
    return [name for _, name in sorted(recent)[-_MOST_GROWING:]]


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
