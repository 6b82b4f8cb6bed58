"""One decorated function in one process: what its answers rest on, and which of them stand."""

from collections.abc import Collection
from typing import TYPE_CHECKING, Any, NamedTuple

from mr_cli.base.errors import MrunError
from mr_cli.dependencies import hooks
from mr_cli.dependencies.values import enclosed
from mr_cli.job.loader import Job
from mr_cli.memos import identity
from mr_cli.memos.bases import Builder, Checker, Today
from mr_cli.memos.reads import Reads
from mr_cli.memos.records import Answers
from mr_cli.memos.review import Review
from mr_cli.protocol.job import MemoState

if TYPE_CHECKING:
    from mr_cli.memos.version1.adoption import Adoption


class Decorated(NamedTuple):
    function: Any
    inner: Any  # The same, without the decorators that stand below `@memo`.
    version: object


class Memo:
    """Its methods require `JobMemos.unobserved`."""

    today: Today | None = None
    identity: bytes  # It goes into each key.
    builder: Builder
    checker: Checker
    adoption: "Adoption | None" = None  # If it has answers in format version 1.

    def __init__(self, job: Job, answers: Answers, reads: Reads, decorated: Decorated) -> None:
        self.name = identity.name_of(decorated.inner, job)
        self.checked = False
        self.version = b""
        if decorated.version is not None:
            self.version = job.observer.recorder.encoder().digest(decorated.version)
        self._job, self._answers, self._reads, self._decorated = job, answers, reads, decorated
        self._made_at = [line for line in job.observer.recorder.stack(hooks.frames()) if line]
        self._definition = identity.definition_of(decorated.inner, job) if self.version else None

    def identify(self, today: Today) -> None:
        job, definitions, (function, inner, _) = self._job, today.definitions, self._decorated
        self.identity = identity.identify(function, inner, self.version, job)
        met = job.observer.recorder.encoder()
        met.digest(function)
        self._roots = definitions.names_of_code(met.code)
        if met.opaque:  # Such as a client that it encloses, which the code around it has made.
            self._roots = self._roots.union(*map(definitions.names_at, self._made_at))
        self.today, self.builder = today, Builder(today, self._reads, self.version, self._roots)
        if self.version and job.ref.keep_answers and not today.importing:
            self.accept()
        self.forget_checks()
        if self._answers.count_version1(self.name):
            from mr_cli.memos.version1.adoption import Adoption

            self.adoption = Adoption(today, self._answers, self.name, self._decorated, self._roots)

    def check(self) -> None:
        self.review().check(self._definition)
        if self._definition:
            self._answers.define(self.name, self._definition)
        self.checked = True

    def accept(self) -> None:
        self.review().accept(self._roots, self._definition)
        self.forget_checks()

    def review(self) -> Review:
        assert self.today
        return Review(self.today, self._answers, self.name, self.version)

    def state(self, versions: Collection[bytes]) -> MemoState:
        review = self.review()
        state = review.state(versions)
        if self.version and not state.standing and (old := review.earlier_name(self._definition)):
            cause = f"its name, which was {old},"
            return state._replace(at_stake=review.number(old), causes=[cause], stops=True)
        return state

    def forget_checks(self) -> None:
        if self.today:
            self.checker = Checker(self.today, self._answers, self.name, self.builder.made)
            self.checked = False

    def forget_own_files(self) -> None:
        if self.today and (changed := self.builder.without_own_files()):
            self._answers.rewrite(self.name, changed)

    def check_told_from(self, twin: "Memo") -> None:
        """`twin` has the same identity, so the two would share their answers."""
        for own, other in zip(self._held(), twin._held()) if twin is not self else ():
            one, two = (self._job.observer.recorder.encoder() for _ in range(2))
            if own is not other and (one.digest(own) != two.digest(other) or one.opaque):
                raise MrunError(
                    f"two memos named {self.name} differ only by a {type(own).__name__} that they"
                    " enclose, which mrun cannot compare. Let each also use a text that tells them"
                    " apart, such as its URL."
                )

    def _held(self) -> list[Any]:
        function, inner, _ = self._decorated
        own = (
            getattr(getattr(function, "__code__", None), "co_filename", "")
            in self._job.sources.texts
        )
        return enclosed(inner) + (enclosed(function) if own and function is not inner else [])
