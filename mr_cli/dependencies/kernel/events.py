"""The job's side of the listener: telling it which threads to pass over, and reading its log."""

import _socket
import ctypes
import marshal
import os
import struct
from _thread import allocate_lock
from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from mr_cli.dependencies.kernel import parent, seccomp, shared
from mr_cli.dependencies.look import Status
from mr_cli.dependencies.threads import native_id

_KEPT_BYTES = 16 << 20  # Of the log. The job's own processes may be reading it too.
_PUNCH_HOLE = 3
_CLOSE_ON_EXEC = 1


class Event(NamedTuple):
    action: str
    path: str
    status: Status
    names: list[str] | None  # Of a folder that is listed.


class Kernel:
    def __init__(self, table: int, log: int) -> None:
        self.address = tuple(f"/proc/{os.getpid()}/fd/{number}" for number in (table, log))
        self._table, self._log = shared.table(table), log
        self._taken = self._mark = self._table[shared.LOG_END]
        self._worker = 0  # Its process id, in the worker and in the forks of it.
        self._make_lock()
        os.register_at_fork(after_in_child=self._make_lock)

    def set_active(self, active: bool) -> None:
        if self._worker == os.getpid():
            self._table[shared.ACTIVE] = active

    def mute(self, muted: bool, thread: int | None = None) -> None:
        self._table[shared.THREADS + (thread or native_id())] = shared.MUTED * muted

    def told(self, path: bytes, opens: bool) -> None:
        """Python has told of this thread's next call."""
        self._table[shared.THREADS + native_id()] = shared.token(path, opens)

    def waiting(self) -> bool:
        return self._table[shared.LOG_END] != self._taken

    @contextmanager
    def events(self, again: bool) -> Iterator[list[Event]]:
        """The new ones. With `again`, each of them is logged anew when it next happens.

        Other threads find them `waiting`, and then wait here, until the block has dealt with them.
        """
        with self._lock:
            table, found, at = self._table, [], 0
            table[shared.EPOCH] += again
            start, end = max(self._taken, table[shared.LOG_START]), table[shared.LOG_END]
            data = os.pread(self._log, end - start, start)
            while at < len(data):
                length = int.from_bytes(data[at : (at := at + shared.LENGTH_BYTES)])
                found.append(Event(*marshal.loads(data[at : (at := at + length)])))
            yield found
            self._taken = end
            if self._worker == os.getpid() and end > self._mark + _KEPT_BYTES:
                table[shared.LOG_START], freed, self._mark = self._mark, self._mark, end
                seccomp.libc.fallocate(self._log, _PUNCH_HOLE, *map(ctypes.c_long, (0, freed)))

    def _make_lock(self) -> None:
        self._lock = allocate_lock()

    def check_listener(self) -> None:
        """Without it some reads have gone unseen, so this ends the worker as if it had crashed."""
        if self._worker == os.getpid() and os.getppid() != parent.pid:
            os._exit(1)


_started: Kernel | OSError | None = None  # A filter cannot be removed, so it serves each job.


def start() -> Kernel:
    """Raises `OSError`, which says why, if the kernel cannot report to this process."""
    global _started
    if _started is None:
        try:
            _started = _hand_over()
        except OSError as error:
            _started = error
    if isinstance(_started, OSError):
        raise _started
    return _started


def join(address: tuple[str, ...]) -> Kernel:
    """For a new interpreter that the job has started."""
    return Kernel(*(os.open(path, os.O_RDWR) for path in address))


def _memory_file(name: bytes) -> int:
    """A Python that was built for old systems, as conda's is, lacks `os.memfd_create`."""
    if not hasattr(seccomp.libc, "memfd_create"):
        raise OSError(0, "the C library is too old")
    if (descriptor := int(seccomp.libc.memfd_create(name, _CLOSE_ON_EXEC))) < 0:
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return descriptor


def _hand_over() -> Kernel:
    if parent.channel is None:
        raise OSError(0, "this process has no listener")
    with open("/proc/self/mem", "rb"):  # The listener finds each call's path through /proc.
        table, log = _memory_file(b"mrun-table"), _memory_file(b"mrun-log")
    os.ftruncate(table, shared.TABLE_BYTES)
    kernel = Kernel(table, log)
    kernel._worker = os.getpid()
    notifications = seccomp.install()
    descriptors = struct.pack("3i", notifications, table, log)
    parent.channel.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, descriptors)])
    os.close(notifications)
    return kernel
