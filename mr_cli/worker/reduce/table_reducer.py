"""Reducing the frames of a table job, and encoding its results a column at a time."""

from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.formats.frames.columns import frame_of
from mr_cli.formats.model import BadFileError
from mr_cli.job.loader import Job
from mr_cli.outputs.kinds import kind_of_type
from mr_cli.protocol.shape import Schemas
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.keys import label, tokens
from mr_cli.store.pages import IN_LINE
from mr_cli.store.parts import ONLY_TABLE
from mr_cli.store.records import ResultColumns
from mr_cli.store.values import thaw_all
from mr_cli.worker.block_ops import common_schema
from mr_cli.worker.reduce.reducer import Reducer
from mr_cli.worker.tables.cells import NO_KEY
from mr_cli.worker.tables.expressions import FAILURES, aggregated
from mr_cli.worker.tables.frames import Frame

# Outside this range, JSON encoders differ on where and how to write an exponent.
_PLAIN_FLOATS = (1e-4, 1e15)


class TableReducer(Reducer):
    def run(self, groups: Block, dirty: Keys) -> Any:
        job = self._job
        self._frames: list[Frame] | None = None
        if "reduce" in job.expressions:
            self._frames = [aggregated(job, "reduce", frame) for frame in frames_of(job, groups)]
        elif isinstance(groups, Frame) and job.reduce is None:
            # If a key has several values, `Reducer` runs in its usual way, and reports the error.
            if job.settings.combines or set(groups.largest(1).values()) <= {1}:
                self._frames = [groups]
        if self._frames is not None and not self._output.keeps_groups:
            groups = Block([key for frame in self._frames for key in frame.keys], [])
        elif isinstance(groups, Frame):
            groups = groups.as_lists()
        return super().run(groups, dirty)

    def columns(self, schemas: Schemas) -> ResultColumns | None:
        job = self._job
        if not schemas or job.combine is not None or job.reduce is not None:
            return None
        rows = pl.LazyFrame(schema=common_schema(schemas))
        keys = list(job.settings.key_columns or [NO_KEY])
        try:
            for step in ("combine", "reduce"):
                if step in job.expressions:
                    rows = rows.group_by(keys).agg(job.expressions[step])
            found = rows.drop(NO_KEY, strict=False).collect_schema().items()
        except FAILURES:  # It fails the run only once there are rows to apply it to.
            return None
        return {ONLY_TABLE: tuple((name, kind_of_type(dtype)) for name, dtype in found)}

    def _reduce(self, groups: Block) -> None:
        if self._frames is None:
            return super()._reduce(groups)
        for key, values in zip(groups.keys, groups.entries):
            self._add_group(key, thaw_all(values))
        for frame in self._frames:
            self._returned += len(frame)
            self._add_rows(frame if self._output.keeps_groups else self._add_plain(frame))
        for rows in (self._results, self._groups):
            rows.tokens.extend(tokens(rows.keys))

    def _add_plain(self, frame: Frame) -> Frame:
        """Add the results that their lines give back exactly, and return the others."""
        plain, rest = plain_rows(frame)
        rows = self._results
        rows.lines.extend(lines_of(plain))
        rows.keys.extend(plain.keys)
        rows.values.extend([IN_LINE] * len(plain))
        rows.yielded_by.extend([None] * len(plain))
        return rest

    def _add_rows(self, frame: Frame) -> None:
        for key, value in zip(frame.keys, frame.entries):
            try:
                self._add(key, value, None)
            except ValueError as error:
                raise self._job.failure(error, "reduce", f"the key {label(key)}") from error


def plain_rows(frame: Frame) -> tuple[Frame, Frame]:
    """The rows that `lines_of` can encode, and the others. Each row is judged by itself."""
    table, nothing = frame.table, frame.holding(frame.table.clear())
    plain = None
    for at, column in enumerate(table):
        if column.dtype == pl.Float64:
            fits = (column.abs().is_between(*_PLAIN_FLOATS) | (column == 0)).fill_null(True)
            plain = fits if plain is None else plain & fits
        elif not (column.dtype.is_integer() or column.dtype in (pl.String, pl.Boolean)):
            if not (column.dtype == pl.Date and at < frame.width):
                return nothing, frame
    if table.width == frame.width or frame.key_names == [NO_KEY]:
        return nothing, frame
    if plain is None or plain.all():
        return frame, nothing
    return frame.holding(table.filter(plain)), frame.holding(table.filter(~plain))


def lines_of(frame: Frame) -> list[bytes]:
    if not frame:
        return []
    # Polars encodes only structs, so each part of the key is cut out of one.
    parts = [
        pl.struct(k=pl.nth(at)).struct.json_encode().str.strip_prefix('{"k":').str.strip_suffix("}")
        for at in range(frame.width)
    ]
    key = parts[0] if frame.width == 1 else "[" + pl.concat_str(parts, separator=",") + "]"
    value = pl.struct(pl.nth(range(frame.width, frame.table.width))).struct.json_encode()
    line = pl.concat_str(pl.lit('{"key":'), key, pl.lit(',"value":'), value, pl.lit("}\n"))
    return frame.table.select(line.cast(pl.Binary)).to_series().to_list()


def frames_of(job: Job, groups: Block) -> list[Frame]:
    """Totals of a `combine` function get a frame each, so that no key changes another's types."""
    if isinstance(groups, Frame):
        return [groups] if groups else []
    names, frames = job.settings.key_columns or (), []
    for key, values in zip(groups.keys, groups.entries):
        parts = dict(zip(names, key if len(names) > 1 else [key])) or {NO_KEY: True}
        rows = (row if isinstance(row, dict) else {"value": row} for row in thaw_all(values))
        try:
            frames.append(Frame(frame_of([parts | row for row in rows], None), len(parts)))
        except BadFileError as error:
            raise MrunError(f"reduce failed on the key {label(key)}: {error.reason}") from None
    return frames
