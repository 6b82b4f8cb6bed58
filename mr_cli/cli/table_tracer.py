"""Recording the calls of `map_table` for `mrun try`, and checking that splits do not matter."""

from collections.abc import Callable
from functools import partial
from typing import Any

from mr_cli.base.text import brief, counted
from mr_cli.cli.combine_check import alike, check_combine
from mr_cli.cli.tracer import RECORD, Tracer
from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key, label
from mr_cli.worker.map.table_mapper import pairs_of
from mr_cli.worker.tables.expressions import FAILURES, aggregated, combined
from mr_cli.worker.tables.frames import Frame, joined

_SHOWN_CALLS, _SHOWN_ROWS = 2, 3


class TableTracer(Tracer):
    def attach(self, job: Job) -> None:
        self._function = job.map
        self._calls: list[tuple[str, Any]] = []
        job.map = partial(self._traced_table, job, job.map)

    def _traced_table(self, job: Job, function: Callable[..., Any], name: str, rows: Any) -> Any:
        shown = [("", f"{name}: {counted(len(rows), 'row')}"), ("  columns ", _types(rows))]
        shown += [(RECORD, brief(row)) for row in Frame(rows.head(_SHOWN_ROWS), 0).entries]
        try:
            pairs = pairs_of(job, name, function(name, rows.clone()))
        except FAILURES:
            self.rows = self.rows or [*shown, ("  ", "failed")]
            raise
        self._outcomes["pairs"] += len(rows)
        self._calls.append((name, rows))
        if len(self._calls) <= _SHOWN_CALLS and len(rows):
            first = zip(pairs.keys[:_SHOWN_ROWS], pairs.entries)
            self.rows += shown + [("  pair    ", f"{brief(k)} -> {brief(v)}") for k, v in first]
            more = len(pairs) - _SHOWN_ROWS
            self.rows += [(" " * 10, f"and {counted(more, 'more pair')}")] if more > 0 else []
            self.rows += [] if pairs else [("  ", "no pairs")]
        return pairs.table if isinstance(pairs, Frame) else None

    def complaint(self, job: Job) -> str | None:
        if not isinstance(whole := self._pairs(job, self._calls), Frame):
            return None
        if job.combine is not None:
            if complaint := check_combine(job, whole.as_lists().as_dict()):
                return complaint
        answers = _answers(job, whole)
        halves = [(name, half) for name, rows in self._calls for half in _halves(rows)]
        try:
            if found := _difference(answers, _answers(job, self._pairs(job, halves))):
                return (
                    f"cutting the sample in two changes the answer for {found}. map_table gets its"
                    " input in pieces, so it must treat each row on its own."
                )
            if "combine" in job.expressions:
                totals = joined(combined(job, whole.holding(half)) for half in _halves(whole.table))
                if found := _difference(answers, _answers(job, totals)):
                    return (
                        f"cutting the sample in two changes the answer for {found}. combine also"
                        " gets its own totals, so it suits sums, minima and maxima. Leave a mean,"
                        " a median or a count of rows to reduce."
                    )
        except FAILURES as error:
            return f"cutting the sample in two raises {type(error).__name__}: {error}"
        return None

    def _pairs(self, job: Job, calls: list[tuple[str, Any]]) -> Block:
        return joined(pairs_of(job, name, self._function(name, rows)) for name, rows in calls)


def _types(rows: Any) -> str:
    return ", ".join(f"{name}: {dtype}" for name, dtype in rows.schema.items())


def _halves(rows: Any) -> list[Any]:
    return [half for half in (rows.head(len(rows) // 2), rows.slice(len(rows) // 2)) if len(half)]


def _answers(job: Job, pairs: Block) -> dict[Key, Any]:
    """What the job's expressions make of the pairs, or else their values by key."""
    if not isinstance(pairs, Frame):
        return {}
    if job.combine is not None:
        return {k: job.combine(k, values) for k, values in pairs.as_lists().as_dict().items()}
    frame = combined(job, pairs) if "combine" in job.expressions else pairs
    frame = aggregated(job, "reduce", frame) if "reduce" in job.expressions else frame
    return (frame if job.expressions else frame.as_lists()).as_dict()


def _difference(one: dict[Key, Any], other: dict[Key, Any]) -> str | None:
    for key in one | other:
        if not alike(one.get(key), other.get(key)):
            whole, cut = (brief(side.get(key), 80) for side in (one, other))
            return f"the key {label(key)}: {whole} in one piece, {cut} in two"
    return None
