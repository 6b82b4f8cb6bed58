"""Letting the processes that a job starts with `multiprocessing` import the job.

Under `spawn` and `forkserver` a child imports the module of each function that it is given. It
must get the job from the same sources, with the same parameters and side inputs, as its parent did.
Before anything else, such a child unpickles its parent's `sys.argv`, so the job travels in there.
"""

import atexit
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from mr_cli.job.loader import Job
from mr_cli.protocol.job import JobRef


class _Program(str):
    """`sys.argv[0]`, which enters the job when a new process unpickles it."""

    job: Job

    def __reduce__(self) -> tuple[Any, ...]:
        from multiprocessing.context import get_spawning_popen

        if get_spawning_popen() is None:  # The job itself is copying it.
            return str, (str(self),)
        job, observer = self.job, self.job.observer
        with observer.muted():
            observer.children_run_the_job()
        ref = job.ref._replace(sources=job.sources.texts)
        kernel = observer.kernel.address if observer.kernel else ()
        return _inherit, (str(self), ref, job.sources.jobs, kernel)


@contextmanager
def entered(job: Job) -> Iterator[None]:
    """Like `job.entered`, but it also holds for the processes that the job starts."""
    outer = sys.argv
    sys.argv = [_program(outer[0], job), *outer[1:]]
    try:
        with job.entered():
            yield
    finally:
        sys.argv = outer


def _program(name: str, job: Job) -> str:
    program = _Program(name)
    program.job = job
    return program


def _inherit(program: str, ref: JobRef, modules: dict[str, str], kernel: tuple[str, ...]) -> str:
    sys.set_int_max_str_digits(0)
    job = Job(ref)
    job.sources.add_jobs(modules)
    job.observer.join(kernel)
    stack = ExitStack()
    stack.enter_context(job.entered())
    atexit.register(stack.close)  # A child stays inside its job until it ends.
    return _program(program, job)
