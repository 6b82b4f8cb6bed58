"""What every executor offers."""

from typing import Protocol

from mr_cli.protocol.job import JobRef, JobSpec, SideInputWanted
from mr_cli.protocol.tasks import Done, Task

ATTEMPTS = 3


class Executor(Protocol):
    """Runs the tasks of one job."""

    @property
    def slots(self) -> int:
        """How many tasks keep it busy."""

    @property
    def memory(self) -> int | None:
        """The bytes that each of its processes can have, if that is known."""

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        """Load the job anew, dropping whatever was loaded or running."""

    @property
    def takes_early_answers(self) -> bool:
        """Whether `wait` can give what a task hands in while it goes on."""

    def expect(self, files: int, size: int) -> None:
        """So many inputs, of so many bytes, are about to be mapped."""

    def submit(self, task: Task) -> None: ...

    def wait(self) -> tuple[Task, Done]:
        """The next answer. Raises `MrunError` if its worker could not run it."""

    def cancel(self) -> None:
        """Drop all tasks."""

    def close(self) -> None:
        """End the workers. A later task starts new ones."""
