"""A supervised pool of worker processes.

The stock pools hang or fail whole when a worker dies, and cannot stop a stuck call.
"""

import os
import select
import signal
import time
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from typing import Any, ClassVar

from mr_cli.base import machine
from mr_cli.base.errors import MrunError
from mr_cli.base.masking import masked, without_announcements
from mr_cli.executors import spawn
from mr_cli.executors.base import ATTEMPTS
from mr_cli.protocol.call_status import CallStatus
from mr_cli.protocol.job import JobRef, JobSpec, SideInputWanted
from mr_cli.protocol.pipes import receive, send
from mr_cli.protocol.tasks import Done, Task

_EXIT_SECONDS = 0.5  # For an idle worker to flush the job's files and end by itself.
_SILENT_SECONDS = 0.2  # A wait for calls in flight that lasts longer is announced.
# About how long a worker takes to start, and the work that one worker does in that time.
_ALONE_SECONDS, _MANY_FILES, _MUCH_BYTES = 0.06, 500, 2 << 20
_MOST_DEATHS = 8 * ATTEMPTS  # Of one task, in whatever calls.
_LONGEST_LINE = 1 << 16  # A longer one that the job prints is passed on in pieces.
# The descriptors that the coordinator needs. It starts no worker that would pass its limit.
_FILES_PER_WORKER = 5
_OTHER_FILES = 128


class _Attempt:
    def __init__(self, task: Task | None) -> None:
        self.task = task  # None stands for loading the job.
        self.deaths: list[str | None] = []  # The call that each of its workers died in.


class _Worker:
    living: ClassVar[set["_Worker"]] = set()  # In all pools.

    def __init__(self, ref: JobRef, echo: Callable[[str], None], warm: bool) -> None:
        """A `warm` one imports what tasks will need before it tells that it has loaded the job."""
        self.process = spawn.start()
        self.living.add(self)
        self.attempt: _Attempt | None = _Attempt(None)
        self.call_status: CallStatus | None = None
        self.status: int | None = None
        self.warm = warm
        self.torn = False  # Whether a signal came in the middle of its reply.
        self.pipes = {self.process.replies, self.process.output}  # Those worth waiting on.
        self._echo = echo
        self._unfinished = b""
        os.set_blocking(self.process.output, False)
        self.send((ref, warm))

    def send(self, message: object) -> None:
        with suppress(BrokenPipeError):  # Its death is noticed on reading.
            send(self.process.requests, message)

    def begin(self, attempt: _Attempt, monitored: bool) -> None:
        self.attempt = attempt
        path = None
        if monitored and not self.call_status:
            self.call_status = CallStatus()
            path = self.call_status.path
        self.send((attempt.task, monitored, path))

    def relay(self, everything: bool) -> None:
        """Pass on what the job has printed, in whole lines unless `everything`."""
        with suppress(BlockingIOError):
            if not (data := os.read(self.process.output, 1 << 20)):
                self.pipes.discard(self.process.output)
            self._unfinished += data
        if b"\0secret " in self._unfinished:
            self._unfinished = without_announcements(self._unfinished)
        lines, newline, rest = self._unfinished.rpartition(b"\n")
        if rest and (everything or len(rest) > _LONGEST_LINE):
            lines, rest = self._unfinished, b""
        self._unfinished = rest
        if lines or newline:
            self._echo(masked(lines.decode(errors="backslashreplace")))

    def ended(self) -> bool:
        if self.status is None:
            self.status = self.process.reap(wait=False)
        return self.status is not None

    def dismiss(self) -> None:
        """Let an idle worker exit by itself, which flushes the job's own files."""
        os.close(self.process.requests)

    def bury(self, deadline: float = 0) -> None:
        """Requires `dismiss`. Kills the worker at the deadline, with all that it started."""
        process = self.process
        self.living.discard(self)
        if self.attempt is None:
            _readable([process.replies], deadline - time.monotonic())
        if self.status is None:
            with suppress(ProcessLookupError, PermissionError):
                os.killpg(process.pid, signal.SIGKILL)
            self.status = process.reap(wait=True)
            _readable([process.replies], _EXIT_SECONDS)  # The worker may outlive its listener.
        self.relay(everything=True)
        for descriptor in (process.replies, process.output, process.lifeline):
            os.close(descriptor)
        if self.call_status:
            self.call_status.discard()


class Pool:
    takes_early_answers = True

    def __init__(self, slots: int, echo: Callable[[str], None]) -> None:
        self.slots = slots
        self.check: Callable[[], None] = lambda: None  # Called while waiting. It may raise.
        self._echo = echo
        self._workers: list[_Worker] = []
        self._queue: deque[_Attempt] = deque()
        self._timeout: float | None = None
        self._failed_loads = 0
        self._grace = 0.0
        self._seconds = 0.0  # For how long tasks have waited for a busy worker.
        self._alone, self._eager = _ALONE_SECONDS, True

    @property
    def memory(self) -> int | None:
        spare = machine.memory_for_workers()
        return spare and spare // self.slots

    def load(self, ref: JobRef) -> JobSpec | SideInputWanted:
        self.close()
        self._ref, began = ref, time.monotonic()
        answer: JobSpec | SideInputWanted | None = None
        while answer is None:
            self._grow(1)
            _, answer = self._next()
        if isinstance(answer, JobSpec):
            self._ref = ref._replace(sources=answer.sources)
            self._timeout = answer.settings.timeout
            self._grace = answer.settings.grace if answer.memos else 0
            # With CONCURRENCY one worker is the rule, and another may load a second model.
            self._eager = not answer.settings.concurrency
            self._alone = max(_ALONE_SECONDS, 0 if self._eager else time.monotonic() - began)
        return answer

    def expect(self, files: int, size: int) -> None:
        self._grow(
            self.slots if self._eager and (files >= _MANY_FILES or size > _MUCH_BYTES) else 1
        )
        for worker in self._workers:
            if not worker.warm:
                worker.warm = True
                worker.send(None)  # This asks it to import what its tasks will need.

    def submit(self, task: Task) -> None:
        self._queue.append(_Attempt(task))
        self._dispatch()

    def wait(self) -> tuple[Task, Done]:
        while True:
            self._dispatch()
            task, answer = self._next()
            if task:
                self._dispatch()
                return task, answer

    def cancel(self) -> None:
        self._queue.clear()
        self._retire([worker for worker in self._workers if worker.attempt], self._grace)

    def close(self) -> None:
        self._queue.clear()
        self._retire(list(self._workers))

    def _retire(self, workers: list[_Worker], grace: float = 0) -> None:
        for worker in workers:
            self._workers.remove(worker)
            worker.dismiss()
        try:
            waited = [worker for worker in workers if not worker.torn]
            if grace and (waited := _await_replies(waited, min(grace, _SILENT_SECONDS))):
                self._echo(
                    f"waiting up to {grace:g} s for the memos' calls in flight. Ctrl-C drops them."
                )
                _await_replies(waited, grace - _SILENT_SECONDS)
        finally:
            deadline = time.monotonic() + _EXIT_SECONDS
            for worker in workers:
                worker.bury(deadline)

    def _grow(self, size: int) -> None:
        while len(self._workers) < min(size, self.slots):
            files = _OTHER_FILES + _FILES_PER_WORKER * len(_Worker.living)
            if _Worker.living and files > machine.open_files() and self._workers:
                return  # The run can do with fewer workers.
            # No task should wait for a later worker's imports while an earlier worker is idle.
            self._workers.append(_Worker(self._ref, self._echo, warm=bool(self._workers)))

    def _dispatch(self) -> None:
        for worker in self._workers:
            if self._queue and worker.attempt is None:
                attempt = self._queue.popleft()
                worker.begin(attempt, monitored=bool(self._timeout or attempt.deaths))
        running = sum(bool(worker.attempt and worker.attempt.task) for worker in self._workers)
        # One worker is done with a small job before a second one would be ready.
        self._grow(running + len(self._queue) if self._seconds > self._alone else bool(self._queue))

    def _next(self) -> tuple[Task | None, Any]:
        """Wait for a worker to answer or die. There is no task for a load, or for a death."""
        patience = min(self._timeout / 4, 0.1) if self._timeout else 0.5
        while True:
            began, early = time.monotonic(), self._queue and self._seconds <= self._alone
            pipes = [pipe for worker in self._workers for pipe in worker.pipes]
            ready = _readable(pipes, min(patience, _ALONE_SECONDS / 4) if early else patience)
            working = any(worker.attempt and worker.attempt.task for worker in self._workers)
            if working and (self._eager or early):
                self._seconds += time.monotonic() - began
            if early:
                self._dispatch()
            self.check()
            for worker in self._workers:
                self._enforce_timeout(worker)
            for worker in self._workers:
                if worker.process.replies in ready:
                    return self._collect(worker, answered=True)
                # A child of the job may hold the pipe open past the worker's end.
                if worker.ended():
                    return self._collect(worker, answered=False)
                if worker.process.output in ready:
                    worker.relay(everything=False)

    def _collect(self, worker: _Worker, answered: bool) -> tuple[Task | None, Any]:
        try:
            if not answered:
                raise EOFError
            worker.torn = True
            answer = receive(worker.process.replies)
            worker.torn = False
        except EOFError:
            self._replace(worker)
            return None, None
        worker.relay(everything=True)
        attempt = worker.attempt
        assert attempt
        if not _goes_on(answer):
            worker.attempt = None
        if attempt.task is None:
            self._failed_loads = 0
            if not isinstance(answer, JobSpec):
                self._retire([worker])
        if isinstance(answer, MrunError):
            raise answer
        return attempt.task, answer

    def _enforce_timeout(self, worker: _Worker) -> None:
        if self._timeout and worker.call_status:
            age, call = worker.call_status.read()
            if age > self._timeout:
                self._retire([worker])
                raise MrunError(f"{call} took longer than the TIMEOUT of {self._timeout:g} s")

    def _replace(self, worker: _Worker) -> None:
        """Try a dead worker's task again, until one call has killed too often."""
        self._retire([worker])
        attempt = worker.attempt
        if attempt is None:
            return
        status = worker.status or 0
        names = {-number: number.name for number in signal.Signals}
        how = f"signal {names.get(status, -status)}" if status < 0 else f"exit status {status}"
        if attempt.task is None:
            self._failed_loads += 1
            if self._failed_loads >= ATTEMPTS:
                self._failed_loads = 0
                raise MrunError(f"loading the job killed {ATTEMPTS} workers ({how})")
            return
        call = worker.call_status.read()[1] if worker.call_status else ""
        # Unless the task was monitored, any call may have been the one.
        monitored = bool(self._timeout or attempt.deaths)
        attempt.deaths.append((call or "a task") if monitored else None)
        culprit = attempt.deaths[-1]
        hint = " It may have run out of memory." if status == -signal.SIGKILL else ""
        if sum(death in (culprit, None) for death in attempt.deaths) >= ATTEMPTS:
            raise MrunError(f"{culprit} killed its worker {ATTEMPTS} times ({how}).{hint}")
        if len(attempt.deaths) >= _MOST_DEATHS:
            raise MrunError(f"workers keep dying, the last in {culprit} ({how}).{hint}")
        self._queue.appendleft(attempt)


def _await_replies(workers: list[_Worker], seconds: float) -> list[_Worker]:
    """Return those that have not replied. A dismissed one does once no memo's call is in flight."""
    deadline = time.monotonic() + seconds
    while workers and (left := deadline - time.monotonic()) > 0:
        ready = _readable([pipe for worker in workers for pipe in worker.pipes], left)
        workers = [w for w in workers if w.process.replies not in ready or _hands_in(w)]
        for worker in workers:
            worker.relay(everything=False)
    return workers


def _hands_in(worker: _Worker) -> bool:
    with suppress(EOFError):
        return _goes_on(receive(worker.process.replies))
    return False


def _goes_on(answer: object) -> bool:
    return isinstance(answer, Done) and answer.ongoing_from is not None


def _readable(descriptors: list[int], seconds: float) -> set[int]:
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    return {descriptor for descriptor, _ in poll.poll(max(seconds, 0) * 1000)}
