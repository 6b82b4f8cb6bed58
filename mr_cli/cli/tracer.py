"""Noting what `map` gets and gives, for `mrun try`."""

from collections import Counter
from collections.abc import Callable
from typing import Any

from mr_cli.base.text import brief, counted
from mr_cli.job.loader import Job
from mr_cli.store.keys import label
from mr_cli.worker.map.call import checked, pairs_of

Row = tuple[str, str]  # A label, and the text beside it.
RECORD = "  record  "

# How many records to show, by what became of them. Those with pairs tell the most.
_SHOWN_RECORDS = {"pairs": 3, "no pairs": 1, "failed": 1000}
_SHOWN_PAIRS = 5


class Tracer:
    """Wraps `map`, and records what it gets and gives."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self._outcomes: Counter[str] = Counter()

    @property
    def records(self) -> int:
        return self._outcomes.total()

    def attach(self, job: Job) -> None:
        function, job.fields = job.map, None  # Records are shown whole.

        def traced(subject: Any, record: Any) -> Any:
            if job.checking:
                return function(subject, record)
            return self._traced(job, function, subject, record)

        job.map = traced

    def _traced(
        self, job: Job, function: Callable[[Any, Any], Any], subject: Any, record: Any
    ) -> Any:
        rows = [("", _title(job, subject)), (RECORD, brief(record))]
        pairs, outcome = 0, "failed"
        try:
            for pair in pairs_of(function(subject, record)):
                key, value = checked(pair)
                pairs += 1
                if pairs <= _SHOWN_PAIRS:
                    rows.append(("  pair    ", f"{brief(key)} -> {brief(value)}"))
                yield pair
            outcome = "pairs" if pairs else "no pairs"
        finally:
            if pairs > _SHOWN_PAIRS:
                rows.append((" " * 10, f"and {counted(pairs - _SHOWN_PAIRS, 'more pair')}"))
            self._outcomes[outcome] += 1
            if self._outcomes[outcome] <= _SHOWN_RECORDS[outcome]:
                self.rows += rows if outcome == "pairs" else [*rows, ("  ", outcome)]


def _title(job: Job, subject: Any) -> str:
    if job.settings.after:
        return f"the result {label(subject)}"
    line = None if job.settings.format == "path" else job.reader.line()
    return f"{subject}:{line}" if line else str(subject)
