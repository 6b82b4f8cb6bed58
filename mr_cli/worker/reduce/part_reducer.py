"""Calling `reduce_table`, and turning the parts that it gives into changes to the results."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any

import polars as pl
from xxhash import xxh3_128_hexdigest

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.outputs import json_text
from mr_cli.protocol.steps import RowChanges
from mr_cli.store import parts
from mr_cli.store.blocks import Block
from mr_cli.store.columns import Schema, schema_of, table_of
from mr_cli.store.keys import Key, label, tokens
from mr_cli.store.pages import Rows
from mr_cli.store.parts import ONLY_TABLE, Part
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Counters, ResultColumns
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.reduce.reducer import Reducer
from mr_cli.worker.reduce.state import PartitionState
from mr_cli.worker.secrets import without_secrets
from mr_cli.worker.tables import cells, types
from mr_cli.worker.tables.expressions import (
    FAILURES,
    UnfitError,
    collected,
    place_of,
    reason_of,
    unmarked,
)

_LARGE_SPILL_BYTES = 1 << 18


class PartReducer(Reducer):
    def __init__(
        self,
        job: Job,
        writer: SegmentWriter,
        state: PartitionState,
        page_rows: int,
        frames: Iterable[tuple[Key, pl.DataFrame]],
    ) -> None:
        super().__init__(job, writer, state, page_rows)
        self._frames = frames

    def _reduce(self, groups: Block) -> None:
        job, results = self._job, self._results
        for key, rows in self._frames:
            counters: Counters = {}
            try:
                tables = tables_of(job, key, rows, counters)
                stored = {name: self._part(key, table) for name, table in tables.items()}
            except BaseException as error:
                raise _failure(job, error, key) from error
            if counters:
                self._counted[key] = counters
            if stored:
                value = parts.encode(stored)
                size = sum(part.rows for part in stored.values())
                line = json_text.line(key, {"rows": size, "digest": _digest(stored)}, True)
                for column, cell in zip(results[1:], (line, key, value, None)):
                    column.append(cell)
        results.tokens.extend(tokens(results.keys))

    def _changes(self, deleted: Rows, inserted: Rows) -> RowChanges:
        """Large spills get a segment to themselves, which goes as soon as the run has committed."""
        if sum(map(len, inserted.values)) < _LARGE_SPILL_BYTES:
            return super()._changes(deleted, inserted)
        self._writer.flush()
        changes = super()._changes(deleted, inserted)
        self._writer.flush()
        return changes

    def _part(self, key: Key, table: pl.DataFrame) -> Part:
        if self._job.observer.recorder.secrets:  # Parquet's compression would hide one.
            without_secrets(table.write_ipc_stream(None).getvalue())
        names = self._job.settings.key_columns or ()
        return Part.of(table, dict(zip(names, [key] if len(names) == 1 else key)))


def tables_of(
    job: Job, key: Key, rows: pl.DataFrame, counters: Counters
) -> dict[str, pl.DataFrame]:
    """What `reduce_table` gives for a key: by table, with the key columns, in types to publish."""
    assert job.reduce_table
    rows = unmarked(rows.drop(cells.NO_KEY, strict=False))
    keys = [column.head(1) for column in rows.get_columns()[: len(job.settings.key_columns or ())]]
    with job.calling(counters):
        returned = job.reduce_table(key, rows)
        if not isinstance(returned, Mapping):
            returned = {ONLY_TABLE: returned}
        elif not all(isinstance(name, str) and name for name in returned):
            raise UnfitError(f"it gave the tables {label(list(returned))}. Name each with text.")
        call = f"reduce_table on the key {label(key)}"
        found = {str.__str__(n): collected(job, call, returned[n]) for n in sorted(returned)}
    return {n: _with_keys(t, keys) for n, t in found.items() if t is not None and t.width}


def columns_without_rows(job: Job, schema: Schema) -> ResultColumns:
    """With no key to call it for, `reduce_table` shows its columns on a frame of no rows."""
    names = job.settings.key_columns or ()
    rows = pl.DataFrame(schema=schema or dict.fromkeys(names, pl.Null))
    tables = {ONLY_TABLE: rows[:, : len(names)]} if names else {}
    with suppress(*FAILURES):  # It may well count on having a row.
        tables = tables_of(job, None if len(names) == 1 else (None,) * len(names), rows, {})
    return {name: stable_pickle(schema_of(table)) for name, table in tables.items()}


def _with_keys(table: pl.DataFrame, keys: list[pl.Series]) -> pl.DataFrame:
    """`keys` has the key's cells. Their columns get the types that the rows had."""
    columns = {column.name: column for column in types.cast(table, types.published(table))}
    added: dict[str, pl.Series] = {}
    for key in keys:
        given = columns.get(key.name)
        if given is not None and len(given) and len(key) and not _is_all(given, key):
            raise UnfitError(
                f"it changed the key column {key.name!r}, but a part holds only its own key's rows."
                " Give the new column another name."
            )
        filled = key.new_from_index(0, len(table)) if len(key) else key.clear(len(table))
        (added if given is None else columns)[key.name] = filled
    whole = table_of([*added.values(), *columns.values()])
    return types.cast(whole, types.published(whole))


def _is_all(column: pl.Series, cell: pl.Series) -> bool:
    return column.n_unique() == 1 and cells.listed(column.head(1)) == cells.listed(cell)


def _digest(stored: dict[str, Part]) -> str:
    return xxh3_128_hexdigest(b"".join(ascii(n).encode() + p.digest() for n, p in stored.items()))


def _failure(job: Job, error: Any, key: Key) -> BaseException:
    where = f"the key {label(key)}"
    if job.raised(error) or not isinstance(error, FAILURES) or isinstance(error, MrunError):
        return job.failure(error, "reduce_table", where)
    reason = str(error) if isinstance(error, UnfitError | ValueError) else reason_of(error)
    return MrunError(f"reduce_table failed on {where}\n{place_of(job, 'reduce_table')}\n{reason}")
