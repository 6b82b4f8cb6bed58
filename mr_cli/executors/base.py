"""What every executor offers, and what crosses to and from a worker."""

from __future__ import annotations

import os
import pickle
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from mr_cli.job.loader import Job
    from mr_cli.job.spec import JobRef, JobSpec, SideInputWanted

ATTEMPTS = 3


class Task(Protocol):
    @property
    def modules(self) -> dict[str, str]: ...

    def run(self, job: Job) -> Any: ...


class Executor(Protocol):
    """Runs the tasks of one job."""

    @property
    def slots(self) -> int:
        """How many tasks keep it busy."""

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        """Load the job anew, dropping whatever was loaded or running."""

    def prepare(self) -> None:
        """Much work is about to come."""

    def submit(self, task: Task) -> None: ...

    def wait(self) -> tuple[Any, Any]:
        """The next task to end, with what it returned. Raises `MrunError` if it failed."""

    def cancel(self) -> None:
        """Drop all tasks."""

    def close(self) -> None: ...


def send(descriptor: int, message: object) -> None:
    data = pickle.dumps(message, 5)
    view = memoryview(len(data).to_bytes(8) + data)
    while view:
        view = view[os.write(descriptor, view) :]


def receive(descriptor: int) -> Any:
    """Raises `EOFError` if the other side has gone."""
    return pickle.loads(_read(descriptor, int.from_bytes(_read(descriptor, 8))))


def _read(descriptor: int, size: int) -> bytes:
    chunks = []
    while size:
        chunks.append(os.read(descriptor, size))
        if not chunks[-1]:
            raise EOFError
        size -= len(chunks[-1])
    return b"".join(chunks)
