"""What the listener and the job's processes agree on: system calls, events and shared memory."""

import mmap
import os

from mr_cli.dependencies.kernel.actions import CREATE, FILL, LINK, LIST, OPEN, RUN, STAT, WRITE

# For each call: its numbers on x86-64 and on Arm, its event, and the positions of its paths' two
# parts: a folder's descriptor and a name. Without a name, the descriptor itself is meant.
_CALLS: list[tuple[int, int | None, str, list[tuple[int | None, int | None]]]] = [
    (257, 56, OPEN, [(0, 1)]),  # openat
    (262, 79, STAT, [(0, 1)]),  # newfstatat
    (332, 291, STAT, [(0, 1)]),  # statx
    (437, 437, OPEN, [(0, 1)]),  # openat2
    (2, None, OPEN, [(None, 0)]),  # open
    (4, None, STAT, [(None, 0)]),  # stat
    (6, None, STAT, [(None, 0)]),  # lstat
    (21, None, STAT, [(None, 0)]),  # access
    (269, 48, STAT, [(0, 1)]),  # faccessat
    (439, 439, STAT, [(0, 1)]),  # faccessat2
    (217, 61, LIST, [(0, None)]),  # getdents64
    (59, 221, RUN, [(None, 0)]),  # execve
    (322, 281, RUN, [(0, 1)]),  # execveat
    (89, None, LINK, [(None, 0)]),  # readlink
    (267, 78, LINK, [(0, 1)]),  # readlinkat
    (80, 49, LINK, [(None, 0)]),  # chdir
    # A database is opened for writing even to be read, so only these tell that it is written.
    (18, 68, FILL, [(0, None)]),  # pwrite64
    (296, 70, FILL, [(0, None)]),  # pwritev
    (77, 46, WRITE, [(0, None)]),  # ftruncate
    (76, 45, WRITE, [(None, 0)]),  # truncate
    (85, None, WRITE, [(None, 0)]),  # creat
    (87, None, WRITE, [(None, 0)]),  # unlink
    (84, None, WRITE, [(None, 0)]),  # rmdir
    (263, 35, WRITE, [(0, 1)]),  # unlinkat
    (82, None, WRITE, [(None, 0), (None, 1)]),  # rename
    (264, 38, WRITE, [(0, 1), (2, 3)]),  # renameat
    (316, 276, WRITE, [(0, 1), (2, 3)]),  # renameat2
    (83, None, CREATE, [(None, 0)]),  # mkdir
    (258, 34, CREATE, [(0, 1)]),  # mkdirat
    (86, None, CREATE, [(None, 1)]),  # link
    (265, 37, CREATE, [(2, 3)]),  # linkat
    (88, None, CREATE, [(None, 1)]),  # symlink
    (266, 36, CREATE, [(1, 2)]),  # symlinkat
]
MACHINE = os.uname().machine
CALLS = {
    number: (event, paths)
    for x86, arm, event, paths in _CALLS
    if (number := x86 if MACHINE == "x86_64" else arm)
}
SIGACTION = 13 if MACHINE == "x86_64" else 134
OPENAT2 = 437  # Its flags lie in a structure.

# The table has these words, and then one for each thread's id, which counts from `THREADS`.
ACTIVE = 0  # Whether the job's code is running at all.
EPOCH = 1  # The listener logs an event once in each.
LOG_START = 2  # What lies before it has been freed.
LOG_END = 3
THREADS = 4
TABLE_BYTES = 8 * (THREADS + (1 << 22))  # Linux has no higher ids. Unused pages take no memory.
MUTED = 1  # In a thread's word: it is doing mrun's own work. Any other value is a `token`.

LENGTH_BYTES = 4  # They precede each event in the log.


def table(descriptor: int) -> memoryview:
    return memoryview(mmap.mmap(descriptor, TABLE_BYTES)).cast("Q")


def token(path: bytes, opens: bool) -> int:
    """In a thread's word: Python has told of its next call on this path, so no event is needed."""
    return 2 + opens + 2 * (int.from_bytes(path) % 0x1FFF_FFFF_FFFF_FFFF)
