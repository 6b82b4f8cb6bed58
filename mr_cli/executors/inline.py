"""Running tasks in this process, where a debugger can reach them."""

import io
import os
import sys
import threading
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout

from mr_cli.base.text import masked, printable
from mr_cli.job.loader import Job
from mr_cli.protocol.job import JobRef, JobSpec, SideInputWanted
from mr_cli.protocol.tasks import Done, Task
from mr_cli.worker import offspring
from mr_cli.worker.tasks import run_task

_EXIT_SECONDS = 0.5


class _Escaping(io.TextIOWrapper):
    """Standard error for a job, which may print its data, escapes and all."""

    def __init__(self) -> None:
        descriptor = io.FileIO(sys.stderr.fileno(), "w", closefd=False)
        super().__init__(descriptor, "utf-8", write_through=True)

    def write(self, text: str) -> int:
        super().write(printable(masked(text)))
        return len(text)


class Inline:
    """It enforces no `TIMEOUT`, so it suits scratch stores only."""

    slots = 1
    memory = None
    takes_early_answers = False

    def __init__(self, loaded: Callable[[Job], None] | None = None) -> None:
        self._loaded = loaded
        self._output = _Escaping()
        self._queue: deque[Task] = deque()

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        self.job = Job(ref)
        self.job.observer.install()  # A memo's answers outlast the scratch store.
        with self.entered():
            answer = self.job.load()
        if self._loaded and isinstance(answer, JobSpec):
            self._loaded(self.job)
        return answer

    def submit(self, task: Task) -> None:
        self._queue.append(task)

    def wait(self) -> tuple[Task, Done]:
        task = self._queue.popleft()
        with self.entered():
            return task, run_task(task, self.job)

    def cancel(self) -> None:
        self._queue.clear()

    close = cancel

    def expect(self, files: int, size: int) -> None:
        """There are no workers to start."""

    @contextmanager
    def entered(self) -> Iterator[None]:
        with (
            chdir(self.job.ref.root),
            redirect_stdout(self._output),
            redirect_stderr(self._output),
            offspring.entered(self.job),
        ):
            yield


def limit_exit(status: int) -> None:
    """Python waits at exit for the job's threads and processes. Give them as long as a worker's."""
    processes = sys.modules.get("multiprocessing")

    def leave() -> None:
        for child in processes.active_children() if processes else ():
            child.kill()
        os._exit(status)

    if threading.active_count() > 1 or processes:
        timer = threading.Timer(_EXIT_SECONDS, leave)
        timer.daemon = True
        timer.start()
