"""The kernel's id of a thread. Asking for it is a system call, and it is needed for each split."""

import os
from _thread import _local, get_native_id


class _Own(_local):
    def __init__(self) -> None:  # It runs once in each thread.
        self.id = get_native_id()


_own = _Own()
os.register_at_fork(after_in_child=_own.__init__)  # type: ignore[misc]


def native_id() -> int:
    return _own.id
