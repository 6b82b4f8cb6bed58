"""Shared memory in which a worker tells which call it is in, and since when.

The pool reads it to enforce `TIMEOUT`, and to name what killed a worker. Writing it costs a
microsecond a call, so it is used only with a `TIMEOUT`, or for a task that has killed a worker.
"""

import mmap
import os
import struct
import time
from contextlib import suppress

_TIME = struct.Struct("d")
_CALL = struct.Struct("255p")
_SIZE = _TIME.size + _CALL.size


class CallStatus:
    def __init__(self, path: str | None = None) -> None:
        """Create one, or join the one at `path`. Joining removes the name, so none is left over."""
        if path is None:
            from tempfile import mkstemp

            descriptor, self.path = mkstemp(prefix="mrun-")
            os.write(descriptor, bytes(_SIZE))  # A hole would mean SIGBUS on a full disk.
        else:
            descriptor = os.open(path, os.O_RDWR)
            os.unlink(path)
        self._memory = mmap.mmap(descriptor, _SIZE)
        os.close(descriptor)

    def read(self) -> tuple[float, str]:
        """The age of the call under way, or else 0, and what the worker is at, if that is known."""
        (since,) = _TIME.unpack_from(self._memory)
        (call,) = _CALL.unpack_from(self._memory, _TIME.size)
        return since and time.monotonic() - since, call.decode(errors="replace")

    def discard(self) -> None:
        """Remove the name, in case the worker died before it joined."""
        with suppress(FileNotFoundError):
            os.unlink(self.path)

    def tell(self, doing: str) -> None:
        _CALL.pack_into(self._memory, _TIME.size, doing.encode(errors="backslashreplace"))

    def set_start(self, since: float) -> None:
        """When the call began by the monotonic clock, or 0 between calls."""
        _TIME.pack_into(self._memory, 0, since)
