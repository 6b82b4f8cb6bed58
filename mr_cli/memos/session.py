"""The memos of one loaded job, in one process."""

import os
import threading
from collections import defaultdict
from collections.abc import Callable
from typing import Any, TypeVar
from weakref import WeakSet

from mr_cli.base.errors import MrunError
from mr_cli.base.layout import MemoPaths
from mr_cli.dependencies import hooks
from mr_cli.dependencies.calls import follow_into_pools, in_flight
from mr_cli.dependencies.recorder import Read
from mr_cli.dependencies.sides import top_level_values
from mr_cli.job.loader import Job
from mr_cli.memos.arguments import Paths
from mr_cli.memos.bases import Today
from mr_cli.memos.flight import Flight
from mr_cli.memos.gathering import Gathering
from mr_cli.memos.local import LocalAnswers, local_answers
from mr_cli.memos.memo import Decorated, Memo
from mr_cli.memos.reads import Lasting, Reads
from mr_cli.memos.records import Answers
from mr_cli.protocol.job import PAID_CALL_SECONDS, JobRef, MemoState, MemoUse

T = TypeVar("T")


class JobMemos:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.refusal: MrunError | None = None
        self.reads = Reads(recorder := job.observer.recorder)
        self.paths = Paths(job)
        self._memos: WeakSet[Memo] = WeakSet()
        self._names: set[str] = set()
        self._today: Today | None = None  # Once the job has loaded.
        self._unheard = job.compiler.early_reads  # What a statement can remember depends on values.
        self._latest: Today | None = None
        self._phase = ""
        self._use: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        self._gathering: Gathering | None
        self._start_afresh(job.supervised)
        self.answers = self.unobserved(_answers, job.ref)
        os.register_at_fork(after_in_child=self._start_afresh)
        if not recorder.hear:  # No stack was kept of the reads so far, so all of them count.
            for key, seen in recorder.seen.items():
                if key[0] not in ("date", "clock", "secret", "code"):
                    self.reads.lasting.append(Lasting(key, seen, frozenset(), frozenset()))
        recorder.hear = self._hear
        follow_into_pools()

    @classmethod
    def of(cls, job: Job) -> "JobMemos":
        if not isinstance(job.memos, cls):
            job.memos = cls(job)
        return job.memos

    def add(self, decorated: Decorated) -> Memo:
        memo = self.unobserved(Memo, self.job, self.answers, self.reads, decorated)
        self._memos.add(memo)
        self._names.add(memo.name)
        return memo

    def unobserved(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do mrun's own work, one thread at a time, and out of the observer's sight."""
        mute = self.job.observer.mute
        with self._lock:
            muted = mute(True)
            try:
                return work(*arguments)
            finally:
                mute(muted)

    def prepare(self, memo: Memo) -> None:
        """Before each request."""
        if self.refusal:
            raise self.refusal
        if memo.today is not self._today or not memo.checked:
            self.job.observer.hear_kernel()
            self.unobserved(self._prepare, memo)

    def refuse(self, error: MrunError) -> MrunError:
        self.refusal = self.refusal or error
        return self.refusal

    def tally(self, name: str, hits: int, calls: int) -> None:
        if self.job.checking:
            return
        with self._lock:
            use = self._use[name]
            use[0] += hits
            use[1] += calls

    def loaded(self) -> dict[str, MemoState | None]:
        if self.refusal:
            raise self.refusal
        states: dict[str, MemoState | None] = dict.fromkeys(sorted(self._names))
        states |= self.unobserved(self._review_all)
        self.answers.sync()
        self.flight.busy = False
        return states

    def begin_task(self, phase: str) -> None:
        self.flight.busy = True
        if phase != self._phase:  # Under `watch`, anything may have changed since the last one.
            self._phase, self.refusal = phase, None
            for memo in list(self._memos):
                memo.forget_checks()
        if isinstance(self.answers, LocalAnswers):
            self.answers.drop_removed()

    def await_calls(self) -> None:
        """A call may outlive the record that began it, as when another in a `gather` raises."""
        self.flight.await_landing(self.grace())

    def grace(self) -> float:
        """How long to wait for a call that nobody wants any more."""
        return PAID_CALL_SECONDS if self.job.context.loading else self.job.settings.grace

    def gathering(self) -> Gathering:
        with self._lock:
            self._gathering = self._gathering or Gathering()
            return self._gathering

    def end_task(self) -> MemoUse:
        for memo in list(self._memos):
            self.unobserved(memo.forget_own_files)
        self.answers.sync()
        self.flight.busy = False
        with self._lock:
            use = {name: (hits, calls) for name, (hits, calls) in self._use.items()}
            self._use.clear()
        return use

    def _prepare(self, memo: Memo) -> None:
        today = self._current()
        if memo.today is not today:
            memo.identify(today)
        if today is self._today and not memo.checked:
            try:
                memo.check()
            except MrunError as error:
                raise self.refuse(error) from None

    def _current(self) -> Today:
        """While the job is being imported, its values may change from one request to the next."""
        job, today = self.job, self._today
        if not today:
            tops = (frame for frame in hooks.frames() if frame.f_code.co_name == "<module>")
            importing = any(top.f_code.co_filename in job.sources.texts for top in tops)
            # A process that the job has spawned imports the job, but never ends its loading.
            if job.context.loading and not importing and job.compiler.traces():
                job.values = top_level_values(job.observer)
            today = Today(job, importing and job.context.loading)
            self._today = None if today.importing else today
        self._latest = today
        for read in self._unheard:
            self.reads.hear(read, today.definitions)
        self._unheard.clear()
        return today

    def _review_all(self) -> dict[str, MemoState]:
        today, by_name = self._current(), defaultdict[str, list[Memo]](list)
        first: dict[tuple[str, bytes], Memo] = {}
        for memo in list(self._memos):
            memo.identify(today)
            memo.check_told_from(first.setdefault((memo.name, memo.identity), memo))
            by_name[memo.name].append(memo)
        states = {}
        for name, memos in by_name.items() if self.job.ref.inspected else ():
            versions = {memo.version for memo in memos}
            states[name] = memos[0].state(versions)
            if self.job.ref.drop_old_answers:
                states[name] = states[name]._replace(old=memos[0].review().remove_old(versions))
        return states

    def _start_afresh(self, supervised: bool = False) -> None:
        self._lock = threading.RLock()
        self.flight = Flight(supervised)
        self._gathering = None

    def _hear(self, read: Read) -> None:
        with self._lock:
            today = self._today or (self._latest if in_flight else None)
            if today:
                self.reads.hear(read, today.definitions)
            else:
                self._unheard.append(read)


def _answers(ref: JobRef) -> Answers:
    if not ref.memo_relay:
        return local_answers(MemoPaths(ref.memos))
    from mr_cli.memos.remote import RemoteAnswers

    return RemoteAnswers(ref.memo_relay)
