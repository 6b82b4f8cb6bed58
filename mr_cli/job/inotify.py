"""Linux's inotify, which reports every open of a file in the folders that it watches.

It does not say which process opened the file. watchdog wraps it too, but takes 40 ms to import
and runs Python objects through two queues for each event.
"""

import ctypes
import os
import select
import struct
import time
from _thread import allocate_lock, start_new_thread
from contextlib import suppress
from itertools import takewhile

_ACCESS, _MODIFY, _CLOSE_UNWRITTEN, _OPEN = 0x1, 0x2, 0x10, 0x20
_MOVED_IN, _CREATE, _DELETE, _OVERFLOW, _IS_FOLDER = 0x80, 0x100, 0x200, 0x4000, 0x40000000
_READS = _ACCESS | _CLOSE_UNWRITTEN
_CHANGES = _MODIFY | _MOVED_IN | _CREATE | _DELETE
_EVENT = struct.Struct("iIII")
_PAUSE_SECONDS = 0.005  # The kernel queues 16,384 events, which take far longer to come.


class Usage:
    """What has happened to one file or folder."""

    __slots__ = ("changed_after", "changed_before", "folder", "opened", "read")

    def __init__(self) -> None:
        self.folder = self.opened = self.read = False
        self.changed_before = self.changed_after = False  # Its first read.


class Inotify:
    """Raises `OSError` when the system's limit on instances or on watches is reached."""

    def __init__(self) -> None:
        self.usage: dict[str, Usage] = {}  # By path.
        self.overflowed = False
        self._opens = 0
        self._last_opens: dict[str, int] = {}  # The number of each path's, in that order.
        self.reshaped = False  # A folder or a link may have appeared.
        self._library = ctypes.CDLL(None, use_errno=True)
        self._descriptor = self._checked(self._library.inotify_init1(os.O_NONBLOCK | os.O_CLOEXEC))
        self._paths: dict[int, set[str]] = {}  # Links give one folder several.
        self._lock = allocate_lock()
        self._process = os.getpid()
        start_new_thread(self._keep_draining, ())

    def watch(self, path: str) -> None:
        mask = _OPEN | _READS | _CHANGES
        with self._lock, suppress(FileNotFoundError, NotADirectoryError, PermissionError):
            number = self._library.inotify_add_watch(self._descriptor, os.fsencode(path), mask)
            self._paths.setdefault(self._checked(number), set()).add(path)

    def take(self) -> dict[str, Usage]:
        """All that has happened since the last call."""
        self.drain()
        with self._lock:
            usage, self.usage = self.usage, {}
        return usage

    def opened_since(self, number: int) -> tuple[int, list[str]]:
        """The number of opens so far, and the paths that were opened after so many."""
        self.drain()
        with self._lock:
            latest = takewhile(lambda one: one[1] > number, reversed(self._last_opens.items()))
            return self._opens, [path for path, _ in latest]

    def drain(self) -> None:
        if os.getpid() != self._process:  # A forked child shares the queue, and must leave it be.
            return
        with self._lock, suppress(BlockingIOError):
            while data := os.read(self._descriptor, 1 << 18):
                at = 0
                while at < len(data):
                    number, mask, _, length = _EVENT.unpack_from(data, at)
                    at += _EVENT.size + length
                    self._note(number, mask, os.fsdecode(data[at - length : at].rstrip(b"\0")))

    def _keep_draining(self) -> None:
        poll = select.poll()
        poll.register(self._descriptor, select.POLLIN)
        while poll.poll():
            time.sleep(_PAUSE_SECONDS)
            self.drain()

    def _note(self, number: int, mask: int, name: str) -> None:
        self.overflowed |= bool(mask & _OVERFLOW)
        self.reshaped |= bool(mask & (_CREATE | _MOVED_IN | _OVERFLOW))
        for watched in self._paths.get(number, ()):
            path = f"{watched}/{name}" if name else watched
            usage = self.usage.get(path) or self.usage.setdefault(path, Usage())
            usage.folder = bool(mask & _IS_FOLDER)
            if mask & _OPEN:
                usage.opened = True
                self._opens += 1
                self._last_opens.pop(path, None)
                self._last_opens[path] = self._opens
            elif mask & _READS:
                # Without an open, this is a program such as `tail -f` that had it open before.
                usage.read = usage.opened
            elif mask & _CHANGES and usage.read:
                usage.changed_after = True
            elif mask & _CHANGES:
                usage.changed_before = True

    @staticmethod
    def _checked(result: int) -> int:
        if result < 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
        return result
