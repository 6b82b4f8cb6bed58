"""Noting what `map` gets and gives, for `mrun try`."""

import copy
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from mr_cli.base.text import brief, counted
from mr_cli.cli.combine_check import check_combine
from mr_cli.job.loader import Job
from mr_cli.store.keys import Key, label
from mr_cli.worker.map.call import checked, pairs_of

Row = tuple[str, str]  # A label, and the text beside it.
RECORD = "  record  "

# How many records to show, by what became of them. Those with pairs tell the most.
_SHOWN_RECORDS = {"pairs": 3, "no pairs": 1, "failed": 1000}
_SHOWN_PAIRS = 5
_KEPT_KEYS = 1000  # The sample on which `combine` is checked: so many keys,
_KEPT_VALUES = 50  # and so many values of each.


class Tracer:
    """Wraps `map`, and records what it gets and gives."""

    def __init__(self) -> None:
        self.rows: list[Row] = []
        self.values: defaultdict[Key, list[Any]] = defaultdict(list)  # Some, to check `combine`.
        self._outcomes: Counter[str] = Counter()

    @property
    def records(self) -> int:
        return self._outcomes.total()

    def attach(self, job: Job) -> None:
        job.map = partial(self._traced, job, job.map)

    def complaint(self, job: Job) -> str | None:
        """A warning, if the answers depend on how the work is divided."""
        return check_combine(job, self.values)

    def _traced(
        self, job: Job, function: Callable[[Any, Any], Any], subject: Any, record: Any
    ) -> Iterator[Any]:
        rows = [("", _title(job, subject)), (RECORD, brief(record))]
        pairs, outcome = 0, "failed"
        try:
            for pair in pairs_of(function(subject, record)):
                key, value = checked(pair)
                pairs += 1
                if pairs <= _SHOWN_PAIRS:
                    rows.append(("  pair    ", f"{brief(key)} -> {brief(value)}"))
                yield pair
                # Only now is it known that the engine takes the key and the value.
                if job.settings.combines:
                    self._keep(key, value)
            outcome = "pairs" if pairs else "no pairs"
        finally:
            if pairs > _SHOWN_PAIRS:
                rows.append((" " * 10, f"and {counted(pairs - _SHOWN_PAIRS, 'more pair')}"))
            self._outcomes[outcome] += 1
            if self._outcomes[outcome] <= _SHOWN_RECORDS[outcome]:
                self.rows += rows if outcome == "pairs" else [*rows, ("  ", outcome)]

    def _keep(self, key: Key, value: Any) -> None:
        if key in self.values or len(self.values) < _KEPT_KEYS:
            if len(self.values[key]) < _KEPT_VALUES:
                self.values[key].append(copy.deepcopy(value))


def _title(job: Job, subject: Any) -> str:
    if job.settings.after:
        return f"the result {label(subject)}"
    line = None if job.settings.format == "path" else job.reader.line()
    return f"{subject}:{line}" if line else str(subject)
