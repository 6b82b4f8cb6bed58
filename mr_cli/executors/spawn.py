"""Starting a worker process. This imports almost nothing, so that it can be the first step.

Workers are always spawned, never forked: that fixes their hash seed whoever the caller is.
"""

import fcntl
import os
import sys
from _signal import SIGIO, SIGKILL  # type: ignore[import-not-found]  # `signal` is slow to import.

from mr_cli.base.worker_environment import ENVIRONMENT, LIFELINE

_MAIN = (
    "import sys; sys.path += sys.argv[1:];"
    "import mr_cli.dependencies.kernel.parent as p; p.fork();"
    "import mr_cli.worker.main as w; w.main()"
)
_PACKAGE_PARENT = os.path.dirname(os.path.dirname(os.path.dirname(__file__)))


class Process:
    """A worker in a process group of its own, with this side's ends of its pipes.

    On Linux `pid` is that of the worker's listener, which ends as the worker does.
    """

    def __init__(self) -> None:
        their_requests, self.requests = _pipe()
        self.replies, their_replies = _pipe()
        self.output, their_output = _pipe()
        their_lifeline, self.lifeline = _pipe()
        theirs = (their_output, their_output, their_requests, their_replies, their_lifeline)
        self.pid = os.posix_spawn(
            sys.executable,
            [sys.executable, "-P", "-c", _MAIN, _PACKAGE_PARENT],
            {**os.environ, **ENVIRONMENT},
            file_actions=[
                (os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0),
                *((os.POSIX_SPAWN_DUP2, ours, number) for number, ours in enumerate(theirs, 1)),
            ],
            setpgroup=0,
            # The lifeline's signal, which a caller may have blocked or ignored.
            setsigmask=(),
            setsigdef=(SIGIO,),
        )
        for descriptor in set(theirs):
            os.close(descriptor)

    def reap(self, wait: bool) -> int | None:
        """The exit status, or None if the worker is still running."""
        try:
            pid, status = os.waitpid(self.pid, 0 if wait else os.WNOHANG)
        except ChildProcessError:  # Our caller ignores SIGCHLD, so the status is lost.
            return 1
        return os.waitstatus_to_exitcode(status) if pid else None


_spares: list[Process] = []


def start_spare() -> None:
    """Let a worker start up while this process is still importing."""
    _spares.append(Process())


def drop_spares() -> None:
    while _spares:
        spare = _spares.pop()
        if spare.reap(wait=False) is None:
            os.killpg(spare.pid, SIGKILL)
            spare.reap(wait=True)


def start() -> Process:
    return _spares.pop() if _spares else Process()


def _pipe() -> list[int]:
    """Numbered above the worker's fixed descriptors, which would otherwise overwrite them."""
    ends = os.pipe()
    raised = [fcntl.fcntl(end, fcntl.F_DUPFD_CLOEXEC, LIFELINE + 1) for end in ends]
    for end in ends:
        os.close(end)
    return raised
