"""When a file was made. That tells it from a deleted one whose inode it has been given."""

import os
import struct
import sys

_AT_FDCWD = -100
_STATX_BTIME = 0x800
_STATX = struct.Struct("I76xqI164x")  # The fields that are filled in, and the time of birth.


def born_ns(path: str) -> int:
    """0 if the system does not say."""
    if sys.platform != "linux":
        return int(getattr(os.stat(path), "st_birthtime", 0) * 1e9)
    import ctypes

    found = ctypes.create_string_buffer(_STATX.size)
    if statx := getattr(ctypes.CDLL(None), "statx", None):  # Older versions of musl lack it.
        statx(_AT_FDCWD, os.fsencode(path), 0, _STATX_BTIME, found)
    filled, seconds, nanoseconds = _STATX.unpack(found.raw)
    return int(seconds * 10**9 + nanoseconds) if filled & _STATX_BTIME else 0
