"""Noting what `map_table` gets and gives, for `mrun try`."""

from collections.abc import Callable
from os import PathLike
from typing import Any

from mr_cli.base.text import brief, counted
from mr_cli.cli.tracer import RECORD, Tracer
from mr_cli.job.loader import Job
from mr_cli.worker.map.table_mapper import pairs_of
from mr_cli.worker.tables.expressions import FAILURES
from mr_cli.worker.tables.frames import Frame

_SHOWN_CALLS, _SHOWN_ROWS = 2, 3


class TableTracer(Tracer):
    _calls = 0

    def _traced(self, job: Job, function: Callable[..., Any], name: str, rows: Any) -> Any:
        shown, records = [("", name)], 1
        if framed := not isinstance(rows, PathLike):
            records = len(rows)
            shown = [("", f"{name}: {counted(records, 'row')}"), ("  columns ", _types(rows))]
            shown += [(RECORD, brief(row)) for row in Frame(rows.head(_SHOWN_ROWS), 0).entries]
        try:
            pairs = pairs_of(job, name, function(name, rows.clone() if framed else rows))
        except FAILURES:
            self.rows = self.rows or [*shown, ("  ", "failed")]
            raise
        self._outcomes["pairs"] += records
        self._calls += 1
        if self._calls <= _SHOWN_CALLS and records:
            first = zip(pairs.keys[:_SHOWN_ROWS], pairs.entries)
            self.rows += shown + [("  pair    ", f"{brief(k)} -> {brief(v)}") for k, v in first]
            more = len(pairs) - _SHOWN_ROWS
            self.rows += [(" " * 10, f"and {counted(more, 'more pair')}")] if more > 0 else []
            self.rows += [] if pairs else [("  ", "no pairs")]
        return pairs.table if isinstance(pairs, Frame) else None


def _types(rows: Any) -> str:
    return ", ".join(f"{name}: {dtype}" for name, dtype in rows.schema.items())
