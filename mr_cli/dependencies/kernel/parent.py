"""Giving a process a parent that can become its listener. This imports almost nothing."""

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import.
import _socket
import os
import sys

channel: _socket.socket | None = None  # To the parent, until the filter has been handed over.
pid = 0  # The parent's.


def fork() -> None:
    """Return in a child. The parent waits for it, and then ends in the same way.

    Requires that this process has no other thread. Most jobs never need the listener, and then
    the parent only sleeps.
    """
    global channel, pid
    if sys.platform != "linux":
        return
    ours, theirs = _socket.socketpair()
    pid = os.getpid()
    _signal.signal(_signal.SIGCHLD, _signal.SIG_DFL)  # If it is ignored, exit statuses are lost.
    if not (child := os.fork()):
        ours.close()
        channel = theirs
        return
    theirs.close()
    try:
        _signal.signal(_signal.SIGINT, _signal.SIG_IGN)  # A terminal sends it to the child too.
        for number in (_signal.SIGTERM, _signal.SIGHUP):
            _signal.signal(number, lambda number, frame: os.kill(child, number))
        if handed := ours.recvmsg(1, _socket.CMSG_SPACE(64))[1]:
            from mr_cli.dependencies.kernel.listener import serve

            status = serve(child, *memoryview(handed[0][2]).cast("i"))
        else:
            status = os.waitpid(child, 0)[1]
        _end_with(os.waitstatus_to_exitcode(status))
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(1)


def _end_with(code: int) -> None:
    if code < 0:
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))  # The child has left its own dump.
        if -code != _signal.SIGKILL:
            _signal.signal(-code, _signal.SIG_DFL)
        os.kill(os.getpid(), -code)
    os._exit(code)
