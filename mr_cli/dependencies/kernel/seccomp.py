"""Installing the filter that reports a process's calls on paths, and those of all its children."""

import ctypes
import errno
import os
import re
import struct

from mr_cli.base.worker_environment import UNOBSERVED
from mr_cli.dependencies.kernel.shared import CALLS, MACHINE, SIGACTION

# For each machine: its name in a filter, and the number of the call `seccomp`.
_MACHINES = {"x86_64": (0xC000003E, 317), "aarch64": (0xC00000B7, 277)}
# libc spells `fstat` as `newfstatat` or `statx` with an empty path. These are their flags' places.
_FSTAT_FLAGS = {262: 3, 332: 2} if MACHINE == "x86_64" else {79: 3, 291: 2}
_OLDEST_LINUX = (5, 8)  # The first to tell when a filter's last process has gone.

# See `man 2 seccomp`.
_LOAD, _IF_EQUAL, _IF_ANY_BIT, _RETURN = 0x20, 0x15, 0x45, 0x06
_NUMBER, _ARCHITECTURE, _ARGUMENTS = 0, 4, 16
_ALLOW, _NOTIFY = 0x7FFF0000, 0x7FC00000
_SET_FILTER, _SET_NO_NEW_PRIVILEGES = 1, 38
_ALL_THREADS, _NEW_LISTENER, _NO_INTERRUPTS = 0x11, 0x08, 0x20
_EMPTY_PATH = 0x1000
_SIGCHLD = 17

libc = ctypes.CDLL(None, use_errno=True)


def install() -> int:
    """The listener's descriptor. Raises `OSError`, which says why, if there can be none."""
    release = tuple(map(int, re.findall(r"\d+", os.uname().release)[:2]))
    if MACHINE not in _MACHINES or release < _OLDEST_LINUX or struct.calcsize("P") != 8:
        raise OSError(errno.ENOSYS, "it takes Linux 5.8 on x86-64 or 64-bit Arm")
    architecture, seccomp = _MACHINES[MACHINE]
    steps = _filter(architecture)
    code = ctypes.create_string_buffer(b"".join(struct.pack("HBBI", *step) for step in steps))
    program = struct.pack("HP", len(steps), ctypes.addressof(code))
    flags, privileged = _ALL_THREADS | _NEW_LISTENER | _NO_INTERRUPTS, True
    call = ctypes.c_long(seccomp), ctypes.c_long(_SET_FILTER)
    while (descriptor := libc.syscall(*call, ctypes.c_long(flags), program)) < 0:
        error = ctypes.get_errno()
        if error == errno.EINVAL and flags & _NO_INTERRUPTS:  # It came with Linux 5.19.
            flags &= ~_NO_INTERRUPTS
        elif error == errno.EACCES and privileged:
            privileged = False
            libc.prctl(*map(ctypes.c_ulong, (_SET_NO_NEW_PRIVILEGES, 1, 0, 0, 0)))
        elif error == errno.EBUSY:
            raise OSError(error, "another program listens already")
        else:
            raise OSError(error, f"seccomp is refused: {os.strerror(error)}")
    return int(descriptor)


def _filter(architecture: int) -> list[tuple[int, int, int, int]]:
    """Each step has an operation, the steps to skip if its test holds and if not, and a value."""
    allow, notify = (_RETURN, 0, 0, _ALLOW), (_RETURN, 0, 0, _NOTIFY)
    steps = [(_LOAD, 0, 0, _ARCHITECTURE), (_IF_EQUAL, 1, 0, architecture), allow]
    steps.append((_LOAD, 0, 0, _NUMBER))
    for number, (_, paths) in CALLS.items():
        checks = []
        if paths == [(0, 1)]:
            checks += [(_LOAD, 0, 0, _ARGUMENTS), (_IF_EQUAL, 0, 1, UNOBSERVED), allow]
        if number in _FSTAT_FLAGS:
            flags = _ARGUMENTS + 8 * _FSTAT_FLAGS[number]
            checks += [(_LOAD, 0, 0, flags), (_IF_ANY_BIT, 0, 1, _EMPTY_PATH), allow]
        steps += [(_IF_EQUAL, 0, len(checks) + 1, number), *checks, notify]
    steps += [(_IF_EQUAL, 0, 3, SIGACTION), (_LOAD, 0, 0, _ARGUMENTS), (_IF_EQUAL, 0, 1, _SIGCHLD)]
    return [*steps, notify, allow]
