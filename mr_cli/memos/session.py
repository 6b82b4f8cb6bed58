"""The memos of one loaded job, in one process."""

import os
import re
import sys
import threading
from collections import defaultdict
from collections.abc import Callable
from traceback import walk_stack
from typing import Any, TypeVar
from weakref import WeakSet

from mr_cli.dependencies.look import code_seen, digest
from mr_cli.errors import MrunError
from mr_cli.job.constants import Constants
from mr_cli.job.context import MemoCall
from mr_cli.job.loader import Job
from mr_cli.job.recorder import Read
from mr_cli.job.threads import follow_into_pools
from mr_cli.layout import MemoPaths
from mr_cli.memos.fingerprint import Fingerprint
from mr_cli.memos.flight import Flight
from mr_cli.memos.notes import Notary
from mr_cli.memos.reach import Modules
from mr_cli.memos.shelf import LocalShelf, Shelf, local_shelf
from mr_cli.memos.trail import Share, Trail
from mr_cli.protocol.job import JobRef, MemoUse
from mr_cli.store.records import Seen

T = TypeVar("T")


class Session:
    def __init__(self, job: Job) -> None:
        self.job = job
        self.notary = Notary(job)
        self.modules = Modules(job.importer)
        self.memos: WeakSet[Memo] = WeakSet()
        self.names: set[str] = set()
        self._use: defaultdict[str, list[int]] = defaultdict(lambda: [0, 0])
        self._start_afresh(job.supervised)
        self.shelf = self.aside(_shelf, job.ref)
        os.register_at_fork(after_in_child=self._start_afresh)
        self.trail = self.aside(Trail, job, self.modules)
        job.observer.recorder.hear = self._hear
        follow_into_pools()

    @classmethod
    def of(cls, job: Job) -> "Session":
        if not isinstance(job.memos, cls):
            job.memos = cls(job)
        return job.memos

    def _start_afresh(self, supervised: bool = False) -> None:
        self._lock = threading.RLock()
        self.flight = Flight(supervised)

    def aside(self, work: Callable[..., T], *arguments: Any) -> T:
        """Do mrun's own work, one thread at a time, and out of the observer's sight."""
        with self._lock, self.job.observer.looking():
            return work(*arguments)

    def tally(self, name: str, hits: int, calls: int) -> None:
        with self._lock:
            use = self._use[name]
            use[0] += hits
            use[1] += calls

    def loaded(self) -> list[str]:
        self.aside(self.trail.catch_up, True)  # As a model that the top level has opened.
        first: dict[tuple[str, bytes], Memo] = {}
        for memo in list(self.memos):
            twin = first.setdefault((memo.name, self.aside(memo.identify)), memo)
            self.aside(memo.check_told_from, twin)
        self.shelf.settle()
        self.flight.busy = False
        return sorted(self.names)

    def begin_task(self) -> None:
        self.flight.busy = True
        self.notary.verdicts.clear()
        if isinstance(self.shelf, LocalShelf):
            self.shelf.drop_removed()

    def end_task(self) -> MemoUse:
        self.shelf.settle()
        self.flight.busy = False
        with self._lock:
            use = {name: (hits, calls) for name, (hits, calls) in self._use.items()}
            self._use.clear()
        return use

    def _hear(self, read: Read) -> None:
        with self._lock:
            self.trail.hear(read)


class Memo:
    """One decorated function. Its methods require `Session.aside`."""

    def __init__(self, session: Session, function: Any, inner: Any, version: object) -> None:
        """`inner` is the function without the decorators that stand below `@memo`."""
        self.session = session
        self.name = _name(inner, session.job)
        self.identity = b""  # It goes into each key. Until the job has loaded it may change.
        self._function, self._inner, self._version = function, inner, version
        self._fingerprint: Fingerprint | None = None
        self._share: Share | None = None
        session.memos.add(self)
        session.names.add(self.name)

    def identify(self) -> bytes:
        session, job = self.session, self.session.job
        recorder, root = job.observer.recorder, job.ref.root
        if self._version is None:
            self._fingerprint = found = Fingerprint(self._function, job, session.modules)
            self._share = Share(session.trail, found, root)
            for module in found.reach.late:  # A hit does not import them.
                name = os.path.relpath(module.path, root)
                recorder.note("code", name, code_seen(name, module.source))
            identity = found.digest
        else:
            # Two closures of one function differ by what they enclose, as by an argument.
            cells = self._enclosed()
            enclosed = Constants(recorder, ()).digest(cells) if cells else None
            identity = digest((self._version, enclosed))
        # A process that the job has spawned imports the job, but never ends its loading.
        tops = (f for f, _ in walk_stack(sys._getframe()) if f.f_code.co_name == "<module>")
        importing = any(top.f_code.co_filename in job.importer.sources for top in tops)
        self.identity = b"" if importing else identity
        return identity

    def check_told_from(self, twin: "Memo") -> None:
        """`twin` has the same identity, so the two would share their answers."""
        for own, other in zip(self._enclosed(), twin._enclosed()) if twin is not self else ():
            constants = Constants(self.session.job.observer.recorder, ())
            if own is not other and constants.digest(own) and constants.opaque:
                raise MrunError(
                    f"two memos named {self.name} differ only by a {type(own).__name__} that they"
                    " enclose, which mrun cannot compare. Let each also use a text that tells them"
                    " apart, such as its URL."
                )

    def _enclosed(self) -> list[Any]:
        return [cell.cell_contents for cell in getattr(self._inner, "__closure__", None) or ()]

    def begin(self) -> int:
        return self.session.trail.catch_up() if self._share else 0

    def entries(self, call: MemoCall, began: int, texts: list[str], paths: list[str]) -> list[Any]:
        """What a call that has just ended rests on, for its notes."""
        if not (self._share and self._fingerprint):
            return []
        read = self._share.of(call, began, texts)
        read |= {("package", name): Seen(None, b"") for name in self._fingerprint.reach.packages}
        return self.session.notary.write(read, call, paths)


def _shelf(ref: JobRef) -> Shelf:
    if not ref.memo_relay:
        return local_shelf(MemoPaths(ref.memos))
    from mr_cli.memos.distant import DistantShelf

    return DistantShelf(ref.memo_relay)


def _name(function: Any, job: Job) -> str:
    """Such as `jobs.search.embed`. It is the name of a folder."""
    path = getattr(getattr(function, "__code__", None), "co_filename", "")
    module = str(function.__module__)
    if path in job.importer.sources and path.startswith(f"{job.ref.root}/"):
        module = path.removeprefix(f"{job.ref.root}/").removesuffix(".py")
    return re.sub(r"[<>]", "", f"{module}.{function.__qualname__}").replace("/", ".")
