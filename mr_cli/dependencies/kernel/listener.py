"""The worker's parent: it looks at the path of each stopped call, logs it, and lets the call go on.

An event holds the path's status from before the call, so an edit after the job's read shows.
"""

import _thread
import errno
import marshal
import os
import select
import struct
import sys
from collections.abc import Iterator
from contextlib import suppress
from fcntl import ioctl
from stat import S_ISDIR, S_ISREG

from mr_cli.dependencies.kernel import shared
from mr_cli.dependencies.kernel.actions import (
    CREATE,
    FILL,
    LINK,
    LIST,
    OPEN,
    READ,
    STAT,
    UPDATE,
    WRITE,
)
from mr_cli.dependencies.places import installed, volatile

# See `man 2 seccomp_unotify`.
_RECEIVE, _SEND, _SET_FLAGS = 0xC0502100, 0xC0182101, 0x40082104
_REQUEST = struct.Struct("QI4xi12x6Q")  # Its id, the thread, the call's number, its arguments.
_REPLY = struct.Struct("Q12xI")
_CONTINUE = _WAKE_ON_ONE_CORE = 1
_CURRENT_FOLDER = -100 & 0xFFFFFFFF
_LONGEST_PATH = 4096
_SET_CHILD_SUBREAPER = 36
_KILL = 9
_ACTION = struct.Struct("QQ")  # The start of a `sigaction`: its handler and its flags.
_IGNORE, _RESTART = 1, 0x10000000


def serve(child: int, notifications: int, table: int, log: int) -> int:
    """Until the child ends. Returns its wait status."""
    with suppress(OSError):  # Since Linux 6.6, this makes a call several times as quick.
        ioctl(notifications, _SET_FLAGS, _WAKE_ON_ONE_CORE)
    successor = _start_successor(notifications)
    _thread.start_new_thread(_Listener(notifications, table, log).run, ())
    # An orphan of the job must stay a descendant, or its memory may become unreadable.
    from mr_cli.dependencies.kernel.seccomp import libc

    libc.prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    while (ended := os.wait())[0] != child:
        pass
    if _all_gone(notifications, 0):
        os.kill(successor, _KILL)
        os.waitpid(successor, 0)
    return ended[1]


class _Listener:
    def __init__(self, notifications: int, table: int, log: int) -> None:
        self._notifications, self._table, self._log = notifications, shared.table(table), log
        self._logged: set[bytes] = set()  # In this epoch.
        self._epoch = 0
        self._told: set[int] = set()  # The threads whose latest open Python has told of.

    def run(self) -> None:
        table = self._table
        try:
            for thread, number, *arguments in _calls(self._notifications):
                try:
                    if number == shared.SIGACTION:
                        _restart_after_handler(thread, arguments[1])
                    elif table[shared.ACTIVE] and table[shared.THREADS + thread] != shared.MUTED:
                        self._look(thread, number, arguments)
                except (OSError, OverflowError):  # The call will fail too, or its caller has.
                    continue
        except BaseException:  # The job must not go on unobserved.
            sys.excepthook(*sys.exc_info())
            os._exit(1)

    def _look(self, thread: int, number: int, arguments: list[int]) -> None:
        event, paths = shared.CALLS[number]
        if event == LIST and thread in self._told:
            return
        for folder, name in paths:
            descriptor = _CURRENT_FOLDER if folder is None else arguments[folder] & 0xFFFFFFFF
            raw = b"" if name is None else _memory(thread, arguments[name]).partition(b"\0")[0]
            if event in (OPEN, STAT) and self._was_told(thread, raw, descriptor, event == OPEN):
                return
            if raw[:1] != b"/":
                start = "cwd" if descriptor == _CURRENT_FOLDER else f"fd/{descriptor}"
                raw = os.readlink(f"/proc/{thread}/{start}".encode()) + (raw and b"/" + raw)
            path = os.fsdecode(raw)
            if path[0] != "/" or volatile(path) or (installed(f"{path}/") and ".." not in path):
                continue
            flags = 0
            if event == OPEN and name is not None:
                flags = arguments[name + 1]
                if number == shared.OPENAT2:
                    flags = int.from_bytes(_memory(thread, flags)[:8], sys.byteorder)
            self._add(event, path, flags)

    def _was_told(self, thread: int, path: bytes, folder: int, opens: bool) -> bool:
        word = self._table[shared.THREADS + thread]
        told = bool(word) and folder == _CURRENT_FOLDER and word == shared.token(path, opens)
        if told:
            self._table[shared.THREADS + thread] = 0
        if opens:
            (self._told.add if told else self._told.discard)(thread)
        return told

    def _add(self, event: str, path: str, flags: int) -> None:
        found: tuple[int, ...] | int
        try:
            status = os.stat(path)
            mode = status.st_mode
            found = mode, status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino
        except OSError as error:
            mode, found = 0, error.errno or 0
        if mode and not (S_ISREG(mode) or S_ISDIR(mode)):
            return
        if event == OPEN:
            events = _opening(flags, mode)
        else:
            events = [event if event != CREATE else STAT if mode else WRITE]
        for one in events:
            self._append(one, path, found)

    def _append(self, event: str, path: str, found: tuple[int, ...] | int) -> None:
        names = sorted(os.listdir(path)) if event == LIST else None
        if self._epoch != (epoch := self._table[shared.EPOCH]):
            self._epoch, self._logged = epoch, set()
        data = marshal.dumps((event, path, found, names), 2)
        # A file that is being written has a new status at each call.
        identity = os.fsencode(event + path) if event in (WRITE, FILL) else data
        if identity not in self._logged:
            self._logged.add(identity)
            entry = len(data).to_bytes(shared.LENGTH_BYTES) + data
            try:
                self._table[shared.LOG_END] += os.write(self._log, entry)
            except OSError as error:
                raise RuntimeError("the log of the job's reads cannot grow") from error


def _opening(flags: int, mode: int) -> list[str]:
    """What an open with these flags does to a path with this mode, which is 0 if it is missing."""
    if S_ISDIR(mode):
        return [LINK]
    if flags & os.O_PATH:
        return [STAT]
    if flags & (os.O_WRONLY | os.O_TRUNC | os.O_EXCL):
        return [WRITE]
    changes = flags & os.O_APPEND or (flags & os.O_CREAT and not mode)
    return [UPDATE if flags & os.O_RDWR else READ, *([WRITE] if changes else [])]


def _calls(notifications: int) -> Iterator[list[int]]:
    """The thread, number and arguments of each stopped call. It goes on when the next is asked."""
    empty = bytes(_REQUEST.size)
    while not _all_gone(notifications, None):
        try:
            call, *details = _REQUEST.unpack(ioctl(notifications, _RECEIVE, empty))
            yield details
            ioctl(notifications, _SEND, _REPLY.pack(call, _CONTINUE))
        except OSError as error:
            if error.errno not in (errno.ENOENT, errno.EINTR):  # A signal has ended the call.
                raise


def _all_gone(notifications: int, patience: int | None) -> bool:
    """Whether no process has the filter any more. Otherwise this waits for a call."""
    poll = select.poll()
    poll.register(notifications, select.POLLIN)
    return any(events & select.POLLHUP for _, events in poll.poll(patience))


def _memory(thread: int, address: int) -> bytes:
    descriptor = os.open(f"/proc/{thread}/mem", os.O_RDONLY)
    try:
        return os.pread(descriptor, _LONGEST_PATH, address)
    finally:
        os.close(descriptor)


def _restart_after_handler(thread: int, action: int) -> None:
    """Add `SA_RESTART` to the handler of SIGCHLD that a thread is about to install.

    A signal that arrives just as a call is stopped would otherwise fail it with EINTR, which no
    program expects of `stat`. In dash, `[ -f name ]` would be false whenever a child had just
    ended. Other signals are left alone, since programs use them in order to interrupt a call.
    """
    if not action:  # It only asks which handler there is.
        return
    with open(f"/proc/{thread}/mem", "r+b", buffering=0) as memory:
        found = os.pread(memory.fileno(), _ACTION.size, action)
        handler, flags = _ACTION.unpack(found.ljust(_ACTION.size, b"\0"))
        if handler > _IGNORE:
            os.pwrite(memory.fileno(), _ACTION.pack(handler, flags | _RESTART), action)


def _start_successor(notifications: int) -> int:
    """A process that lets all calls go on once this one has ended, even by SIGKILL.

    Without any listener, a daemon that the job has left behind could open no file.
    """
    ended, alive = os.pipe()
    if successor := os.fork():
        os.close(ended)
        return successor
    try:
        os.setsid()
        low, high = sorted((ended, notifications))
        for start, stop in ((0, low), (low + 1, high), (high + 1, max(high, alive) + 64)):
            os.closerange(start, stop)
        os.read(ended, 1)
        for _ in _calls(notifications):
            pass
    finally:
        os._exit(0)
