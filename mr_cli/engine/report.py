"""What a run tells its caller: progress as it goes, and a report at the end."""

import sys
import time
from collections.abc import Sequence
from typing import Any, NamedTuple, Self

from mr_cli.base.text import counted, printable
from mr_cli.store.results import Delta

FIRST_RUN = "first run"


class Report(dict[str, Any]):
    """One run of one job. It is the object that `--json` prints, with attribute access."""

    job: str
    ok: bool
    inputs: int
    mapped: int
    reduced: int
    results: int
    changed: int
    skipped: int
    counters: dict[str, int]
    memos: dict[str, dict[str, int]]
    digest: str | None
    seconds: float
    started: float
    phases: dict[str, float]
    reason: str | None
    output: str | None
    error: str | None

    def __getattr__(self, name: str) -> Any:
        try:
            return self[name]
        except KeyError:
            raise AttributeError(name) from None

    @classmethod
    def begin(cls, job: str, started: float) -> Self:
        """The report of a run that has done nothing yet."""
        counts = dict.fromkeys(("inputs", "mapped", "reduced", "results", "changed", "skipped"), 0)
        texts = dict.fromkeys(("reason", "output", "error"))
        head: dict[str, Any] = {"job": job, "ok": False, **counts, "counters": {}, "digest": None}
        return cls(head, memos={}, seconds=0.0, started=started, phases={}, **texts)

    def failed(self, error: Exception) -> Self:
        self.update(ok=False, error=str(error), seconds=round(time.time() - self.started, 4))
        return self


class Count(NamedTuple):
    """How far a phase has got, in units that mean something to a user."""

    done: int
    total: int | None
    noun: str
    estimated: bool = False

    def __str__(self) -> str:
        if self.total is None:
            return counted(self.done, self.noun)
        return f"{self.done:,} of {'about ' * self.estimated}{counted(self.total, self.noun)}"


class Listener:
    """Hears a run. This one passes on only warnings and what jobs print."""

    def phase(self, job: str, name: str, total: int) -> None:
        """A phase with `total` units of work begins."""

    def advance(self, units: float, counts: Sequence[Count] = ()) -> None:
        """Part of the current phase is done."""

    def reason(self, job: str, reason: str) -> None:
        """Why the job has work to do."""

    def note(self, text: str, level: int = 0) -> None:
        """Something worth telling at this verbosity or above."""

    def warn(self, text: str) -> None:
        self.echo(f"warning: {text}")

    def echo(self, text: str) -> None:
        """Whole lines that a job printed."""
        print(printable(text), file=sys.stderr, flush=True)

    def finished(self, report: Report, delta: Delta | None) -> None:
        """A job's run has ended. `delta` is there if it succeeded, and is valid for this call."""
