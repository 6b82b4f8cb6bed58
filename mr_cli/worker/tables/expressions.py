"""Applying a job's `combine` or `reduce` expressions to the rows of each key."""

import ast
import os
import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.base.text import counted
from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.columns import table_of
from mr_cli.store.groups import Groups
from mr_cli.store.keys import label
from mr_cli.worker.tables import cells, types
from mr_cli.worker.tables.frames import Frame

FAILURES = (Exception, pl.exceptions.PanicException)
_LIMIT = 1e38  # About the most that a 128-bit integer, or a Decimal of 38 digits, can hold.
_PLAIN = re.compile(r"(col|cs\.\w+)\([^()]*\)\.(sum|min|max)\(\)").fullmatch
_WHOLE, _COPY = "\x1fwhole", "\x1fcopy"  # Names that no job's column has.


def fold(job: Job, groups: Groups, at_root: bool = False) -> Block:
    """One row for each key, unless the type of a column must first be learnt from other inputs."""
    block = groups.block()
    if not isinstance(block, Frame) or (
        not at_root and any(map(types.is_open, block.table.dtypes))
    ):
        return block
    return combined(job, block)


def combined(job: Job, frame: Frame) -> Frame:
    totals = aggregated(job, "combine", frame).table
    took, gave = (table.columns[frame.width :] for table in (frame.table, totals))
    if set(took) != set(gave):
        raise _failure(
            job,
            "combine",
            f"it took the columns {took} and gave {gave}. It must give back those that it takes."
            " To count rows, have map_table add `n=1`, and sum that",
        )
    totals = totals if took == gave else totals.select(frame.table.columns)
    for name, was, now in zip(totals.columns, frame.table.dtypes, totals.dtypes):
        if _depth(was) != _depth(now):
            reason = f"it made {now} of the {was} column {name!r}, but must give one such value"
            raise _failure(job, "combine", reason)
    return frame.holding(types.cast(totals, types.stored(types.schema_of(totals), frame.width)))


def aggregated(job: Job, step: str, frame: Frame) -> Frame:
    """A row for each key, with what the expressions of `step` make of its rows."""
    names, expressions, schema = frame.key_names, job.expressions[step], frame.wide_schema
    with job.calling(None), timed(job, f"{step} on {counted(len(frame), 'row')}"):
        try:
            results = _applied(frame, expressions, schema)
        except pl.exceptions.InvalidOperationError as error:
            # Polars lacks some operations on 128-bit integers, such as negation.
            schema = schema[: frame.width] + types.in_64_bits(schema[frame.width :])
            try:
                results = _grouped(types.cast(frame.table, schema), names, expressions)
            except FAILURES:
                raise _failed(job, step, frame, error) from error
        except FAILURES as error:
            raise _failed(job, step, frame, error) from error
        if _is_large(frame, schema):
            _check_exact(job, step, frame.holding(types.cast(frame.table, schema)), results)
    return frame.holding(results)


def _applied(frame: Frame, expressions: list[Any], schema: types.Schema) -> pl.DataFrame:
    if _is_exact(expressions, schema[frame.width :]) and not _is_large(frame, schema):
        return _streamed(frame, expressions)
    tables = (types.cast(part.table, schema) for part in frame.for_grouping())
    return types.joined([_grouped(table, frame.key_names, expressions) for table in tables])


def _failed(job: Job, step: str, frame: Frame, error: BaseException) -> MrunError:
    table = types.cast(frame.table, frame.wide_schema)
    key = _failing_key(table, frame.key_names, job.expressions[step])
    return _failure(job, step, reason_of(error), key)


@contextmanager
def timed(job: Job, call: str) -> Iterator[None]:
    """Brings what Polars does outside the job's functions under TIMEOUT."""
    if job.call_status:
        job.call_status.tell(call)
        job.call_status.set_start(time.monotonic())
    try:
        yield
    finally:
        if job.call_status:
            job.call_status.set_start(0)


class UnfitError(Exception):
    """A table job's function returned something that no row is to blame for."""


def collected(job: Job, call: str, returned: Any) -> pl.DataFrame | None:
    """The frame in whatever `map_table` or `reduce_table` may return."""
    if returned is None or isinstance(returned, pl.DataFrame):
        return returned
    if isinstance(returned, pl.LazyFrame):
        with timed(job, call):
            return returned.collect(engine="in-memory")
    if not hasattr(returned, "__arrow_c_stream__"):
        raise UnfitError(f"it returned {label(returned)}. Return a frame, or None.")
    with timed(job, call):  # A query may run only now.
        return pl.DataFrame(returned)


def reason_of(error: BaseException) -> str:
    """The error's text, without the query plan that Polars appends."""
    return f"{type(error).__name__}: {str(error).partition('Resolved plan')[0].strip()}"


def place_of(job: Job, name: str) -> str:
    """The job's file, and the line that defines one of its names."""
    lines = [
        statement.lineno
        for statement in job.sources.module(job.ref.path).tree.body
        for node in ast.walk(statement)
        if getattr(node, "name", None) == name
        or (isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Store))
    ]
    line = f", line {lines[-1]}" if lines else ""
    return f'  File "{os.path.relpath(job.ref.path, job.ref.root)}"{line}, in {name}'


def _is_exact(expressions: list[Any], schema: types.Schema) -> bool:
    """Whether the expressions are plain sums, minima or maxima, of values that nothing rounds."""
    rounded = any(dtype.is_float() or dtype.is_nested() for _, dtype in schema)
    return not rounded and all(_PLAIN(str(expression)) for expression in expressions)


def _streamed(frame: Frame, expressions: list[Any]) -> pl.DataFrame:
    """Over twice as fast as `_grouped`, but it sums floats in another order in every process."""
    rows = frame.table.lazy().cast(dict(frame.wide_schema[frame.width :]))
    return rows.group_by(frame.key_names).agg(expressions).collect(engine="streaming")


def _grouped(table: pl.DataFrame, names: list[str], expressions: list[Any]) -> pl.DataFrame:
    """Aggregate by key, so that a key's result does not depend on which other keys are there.

    Those vary from one update to the next, and results must not.
    """
    # If it can, Polars aggregates in parts whose bounds depend on all keys, which changes how a
    # float sum is rounded. One aggregation that needs each group whole rules that out.
    whole = pl.nth(0).get(0).alias(_WHOLE)

    def grouped(rows: pl.DataFrame, *more: str) -> pl.DataFrame:
        query = (
            unmarked(rows)
            .lazy()
            .group_by(*names, *more, maintain_order=True)
            .agg(*expressions, whole)
        )
        return query.collect(engine="in-memory")

    results = grouped(table)
    # Polars rounds a division differently if there is only one group, so add a second.
    if len(results) == 1:
        copies = (table.with_columns(pl.lit(at).alias(_COPY)) for at in (1, 0))
        results = grouped(pl.concat(copies), _COPY).head(1).drop(_COPY)
    results.drop_in_place(_WHOLE)
    return results


def unmarked(table: pl.DataFrame) -> pl.DataFrame:
    """A copy that Polars does not know to be sorted or constant, as it would round differently."""
    columns = [column.rechunk() for column in table]
    for at, column in enumerate(columns):
        if column.flags["SORTED_ASC"] or column.flags["SORTED_DESC"]:
            columns[at] = pl.Series(column.name, _Exported(column))
    return table_of(columns)


class _Exported:
    """A column behind Arrow's interface, which drops Polars' flag that it is sorted."""

    def __init__(self, column: pl.Series) -> None:
        self.__arrow_c_stream__ = column.__arrow_c_stream__


def _failing_key(table: pl.DataFrame, names: list[str], expressions: list[Any]) -> str:
    """The label of the first key that fails alone, or nothing if the rows are not to blame."""

    def fails(keys: pl.DataFrame) -> bool:
        rows = table.join(keys, names, "semi", nulls_equal=True, maintain_order="left")
        with suppress(*FAILURES):
            _grouped(rows, names, expressions)
            return False
        return True

    keys = table.select(names).unique().sort(names)
    if fails(keys.clear()):
        return ""
    while len(keys) > 1:
        first = keys.head(len(keys) // 2)
        keys = first if fails(first) else keys.slice(len(first))
    return label(cells.keys_of(keys, len(names))[0]) if fails(keys) else ""


def _limit(dtype: Any) -> float | None:
    """The size at which an integer or decimal type overflows, or None for other types."""
    if isinstance(dtype, pl.Decimal):
        return _LIMIT / 10.0**dtype.scale
    return {pl.Int64: 9e18, pl.Int128: _LIMIT}.get(dtype)


def _is_large(frame: Frame, schema: types.Schema) -> bool:
    """Whether a sum of values, or of products of two of them, could overflow in these types."""
    for column, (_, dtype) in list(zip(frame.table, schema))[frame.width :]:
        if limit := _limit(dtype):
            ends: Any = column.min(), column.max()
            if max(abs(float(end or 0)) for end in ends) ** 2 * len(column) >= limit:
                return True
    return False


def _check_exact(job: Job, step: str, frame: Frame, results: pl.DataFrame) -> None:
    """Raise if a sum overflowed. Polars does not say so, so it is made again with floats."""
    schema = types.schema_of(frame.table)
    floats = {name: pl.Float64 for name, dtype in schema[frame.width :] if _limit(dtype)}
    given = job.expressions[step]
    # A sum may be only a step on the way, as to a mean.
    summed = {name for one in given if ".sum()" in str(one) for name in one.meta.root_names()}
    checks = [(expression, dict(results.schema)) for expression in given]
    checks += [(pl.sum(name), dict(schema)) for name in sorted(summed & floats.keys())]
    for expression, dtypes in checks:
        try:
            rough = _grouped(frame.table.cast(floats), frame.key_names, [expression])  # type: ignore[arg-type]
        except FAILURES:  # It is no arithmetic, but for example works on bits.
            continue
        for column in rough.get_columns()[frame.width :]:
            limit = _limit(dtypes.get(column.name))
            if (
                limit
                and column.dtype.is_float()
                and len(over := rough.filter(column.abs() >= limit))
            ):
                key = label(cells.keys_of(over, frame.width)[0])
                reason = f"{column.name!r} reaches {limit:.0e}, which is too large to hold exactly"
                raise _failure(job, step, reason, key)


def _depth(dtype: Any) -> int:
    return 1 + _depth(dtype.inner) if isinstance(dtype, pl.List | pl.Array) else 0


def _failure(job: Job, step: str, reason: str, key: str = "") -> MrunError:
    where = f" on the key {key}" if key else ""
    return MrunError(f"{step} failed{where}\n{place_of(job, step)}\n{reason}")
