"""A worker process: it loads one job, then runs its tasks one at a time."""

import fcntl
import gc
import os
import sys
import time
from collections.abc import Callable
from contextlib import nullcontext, suppress
from functools import partial
from importlib import import_module
from typing import Any

from mr_cli.base.errors import MrunError, as_mrun_error
from mr_cli.base.text import masked
from mr_cli.base.worker_environment import LIFELINE, REPLIES, REQUESTS
from mr_cli.job.loader import Job
from mr_cli.protocol.pipes import receive, send
from mr_cli.worker import offspring

_TASK_MODULES = ("tasks", "map.task", "reduce.partition", "reduce.sorter")
_REUSED_BYTES = 16 << 20


def main() -> None:
    _die_with_coordinator()
    for descriptor in (REQUESTS, REPLIES, LIFELINE):
        os.set_inheritable(descriptor, False)
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(line_buffering=True, errors="backslashreplace")  # type: ignore[union-attr]
    sys.set_int_max_str_digits(0)
    # Grouping makes millions of containers and no cycles, so collect seldom.
    gc.set_threshold(200_000, 50, 100)
    # Once glibc has freed so large a buffer, it keeps smaller ones for reuse. Otherwise it returns
    # those of each split to the kernel, and the next split pays for fresh pages.
    bytes(_REUSED_BYTES)
    with suppress(EOFError, BrokenPipeError):
        _serve()


def _serve() -> None:
    ref, warm = receive(REQUESTS)
    job = Job(ref)
    os.chdir(job.ref.root)
    for name, value in job.ref.environment:
        os.environ.pop(name, None)
        os.environ.update({} if value is None else {name: value})
    time.tzset()
    job.supervised = True
    job.observer.install(announce_on=os.dup(1))  # The job may point its own output elsewhere.
    call_status = None
    with offspring.entered(job):
        _answer(partial(_load, job, warm))
        gc.freeze()
        while True:
            if (request := receive(REQUESTS)) is None:
                _warm_up(job)
                continue
            from mr_cli.worker.tasks import run_task  # A run with no change sends no task.

            task, monitored, call_status_path = request
            if call_status_path:
                from mr_cli.protocol.call_status import CallStatus
                from mr_cli.worker.monitoring import monitoring

                call_status = CallStatus(call_status_path)
            with monitoring(call_status, job) if call_status and monitored else nullcontext():
                _answer(partial(run_task, task, job, partial(send, REPLIES)))
            gc.collect(1)


def _load(job: Job, warm: bool) -> object:
    answer = job.load()
    if warm:
        _warm_up(job)
    return answer


def _warm_up(job: Job) -> None:
    """Import what tasks will need, while the coordinator is still planning them."""
    for module in _TASK_MODULES:
        import_module(f"mr_cli.worker.{module}")
    with suppress(Exception):  # The task that needs it will say what is wrong.
        job.map_reader  # noqa: B018
    gc.freeze()  # Or the exit would walk over all that was imported.


def _answer(work: Callable[[], Any]) -> None:
    try:
        with as_mrun_error():
            answer = work()
    except MrunError as error:
        answer = error
    except MemoryError:
        answer = MrunError("a worker ran out of memory")
    except Exception:
        from traceback import format_exc

        answer = MrunError(f"a worker failed\n{masked(format_exc().rstrip())}")
    for stream in (sys.stdout, sys.stderr):
        with suppress(ValueError, OSError):  # The job has closed it.
            stream.flush()
    send(REPLIES, answer)


def _die_with_coordinator() -> None:
    """Have the kernel signal this process group when the lifeline closes.

    On Linux SIGIO kills by default, so this works even inside native code that holds the GIL.
    """
    if sys.platform != "linux":
        import signal

        signal.signal(signal.SIGIO, lambda *_: os.killpg(0, signal.SIGKILL))
    fcntl.fcntl(LIFELINE, fcntl.F_SETOWN, -os.getpgrp())
    fcntl.fcntl(LIFELINE, fcntl.F_SETFL, os.O_ASYNC | os.O_NONBLOCK)
    with suppress(BlockingIOError):
        os.read(LIFELINE, 1)
        sys.exit()  # It closed before the signal was set up.
