"""The rules of `combine` in a table job. Its expressions are tried on two made-up rows."""

from itertools import cycle
from typing import Any

import polars as pl

from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.values import freeze
from mr_cli.worker.reduce.table_reducer import frames_of
from mr_cli.worker.rules.combining import Combining
from mr_cli.worker.rules.trying import NoAnswerError, tried
from mr_cli.worker.tables import types
from mr_cli.worker.tables.expressions import aggregated, combined
from mr_cli.worker.tables.frames import Frame, joined

_SUMS = """\
combine = pl.sum("amount", "n")  # With n=1 among the columns of map_table.
reduce = [pl.sum("n"), (pl.sum("amount") / pl.sum("n")).alias("mean")]"""


class TableCombining(Combining):
    """If `combine` is expressions, each value is a frame of one row."""

    sums = _SUMS

    def combined(self, values: list[Any]) -> Any:
        if "combine" not in self.job.expressions:
            return super().combined(values)
        return tried(self.job, lambda: combined(self.job, _joined(values)))

    def reduced(self, totals: list[Any]) -> Any:
        if "reduce" not in self.job.expressions:
            return super().reduced(totals)
        return self.seen(
            tried(self.job, lambda: aggregated(self.job, "reduce", self._rows(totals)))
        )

    def seen(self, value: Any) -> Any:
        return value.entries[0] if isinstance(value, Frame) else value

    def may_count_totals(self) -> bool:
        return "reduce" in self.job.expressions or super().may_count_totals()

    def _rows(self, values: list[Any]) -> Frame:
        if isinstance(values[0], Frame):
            return _joined(values)
        return frames_of(self.job, Block([self.key], [list(map(freeze, values))]))[0]


def check_expressions(job: Job, leaves: list[Block]) -> bool:
    """Tell whether the types of all columns were known, so that the check is complete."""
    frames = [leaf for leaf in leaves if isinstance(leaf, Frame) and leaf]
    if not frames:
        return False
    frame = max(frames, key=lambda frame: -sum(map(types.is_open, frame.table.dtypes)))
    key, columns = frame.table[:1, : frame.width], frame.table.get_columns()[frame.width :]
    try:
        made_up = tried(job, lambda: pl.DataFrame(list(map(_two_cells, columns, cycle(range(20))))))
    except NoAnswerError:
        return False
    one, other = (frame.holding(key.hstack(made_up.slice(at, 1))) for at in (0, 1))
    shown = not columns or TableCombining(job, one.keys[0]).check(one, other)
    return shown and not any(map(types.is_open, frame.table.dtypes))


def _two_cells(column: pl.Series, salt: int) -> pl.Series:
    """Two that differ. The real ones may all be alike, and would then hide a mean.

    `salt` keeps the columns from being in proportion, which would hide a quotient.
    """
    if column.dtype.is_numeric():
        return pl.Series(column.name, [2 + salt, 7 + 5 * salt]).cast(column.dtype)
    if column.dtype == pl.Boolean:
        return pl.Series(column.name, [True, False])
    found = column.drop_nulls().head(1000).unique(maintain_order=True).head(2)
    if len(found) < 2 and column.dtype == pl.String:
        return pl.Series(column.name, ["a", "b"])
    return pl.concat([found, found, column.clear(2)]).head(2)


def _joined(frames: list[Any]) -> Frame:
    frame = joined(frames)
    assert isinstance(frame, Frame)
    return frame
