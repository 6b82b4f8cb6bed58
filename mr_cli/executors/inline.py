"""Running tasks in this process, where a debugger can reach them."""

import io
import sys
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import chdir, contextmanager, redirect_stderr, redirect_stdout
from typing import Any

from mr_cli.executors.base import Task
from mr_cli.job.loader import Job
from mr_cli.job.spec import JobRef, JobSpec, SideInputWanted
from mr_cli.text import printable


class _Escaping(io.TextIOWrapper):
    """Standard error for a job, which may print its data, escapes and all."""

    def __init__(self) -> None:
        descriptor = io.FileIO(sys.stderr.fileno(), "w", closefd=False)
        super().__init__(descriptor, "utf-8", write_through=True)

    def write(self, text: str) -> int:
        super().write(printable(text))
        return len(text)


class Inline:
    """It notices no side files and enforces no `TIMEOUT`, so it suits scratch stores only."""

    slots = 1

    def __init__(self, loaded: Callable[[Job], None] | None = None) -> None:
        self._loaded = loaded
        self._output = _Escaping()
        self._queue: deque[Task] = deque()

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        self._job = Job(ref)
        with self._entered():
            answer = self._job.load()
        if self._loaded and isinstance(answer, JobSpec):
            self._loaded(self._job)
        return answer

    def prepare(self) -> None:
        pass

    def submit(self, task: Task) -> None:
        self._queue.append(task)

    def wait(self) -> tuple[Any, Any]:
        task = self._queue.popleft()
        with self._entered():
            return task, task.run(self._job)

    def cancel(self) -> None:
        self._queue.clear()

    close = cancel

    @contextmanager
    def _entered(self) -> Iterator[None]:
        with (
            chdir(self._job.ref.root),
            redirect_stdout(self._output),
            redirect_stderr(self._output),
            self._job.entered(),
        ):
            yield
