"""`OUTPUT = "parquet"`. Workers find each page's types, and the coordinator writes row groups."""

import os
from collections.abc import Iterator
from importlib.util import find_spec
from io import RawIOBase
from typing import Any

from mr_cli.base.errors import MrunError, UsageError
from mr_cli.base.stamps import stamp_of
from mr_cli.outputs.base import CommittedResults, FileSet
from mr_cli.outputs.kinds import NULL, Kind, MisfitError, arrow_type, culprits, kind_of, merged
from mr_cli.outputs.tabular import Column, ResultTable, TabularOutput, key_label, tables_of

_ROW_GROUP_BYTES = 16 << 20  # One row group is held in memory at a time.


class ParquetOutput(TabularOutput):
    ending = ".parquet"

    def check(self) -> None:
        _pyarrow_path()

    def encode_columns(
        self, names: list[str], cells: list[Column], lines: list[bytes]
    ) -> tuple[tuple[Kind, ...], list[Column]]:
        from mr_cli.outputs.plain import all_plain, converted, plain

        cells = [c if all_plain(c) else converted(n, c, lines, plain) for n, c in zip(names, cells)]
        return tuple(_kind(name, column, lines) for name, column in zip(names, cells)), cells

    def files(self, source: CommittedResults) -> FileSet:
        tables = {table.path(self.ending): table for table in tables_of(source)}
        # Another version of pyarrow writes other bytes. The stamp of its file shows an upgrade
        # without the cost of importing it.
        writer = stamp_of(os.stat(_pyarrow_path()))
        digests = {path: table.digest(writer) for path, table in tables.items()}
        return FileSet(digests, lambda path: _content(tables[path]))


def _pyarrow_path() -> str:
    spec = find_spec("pyarrow")
    if not (spec and spec.origin):
        from mr_cli.base.installing import needs

        raise UsageError(needs('OUTPUT = "parquet"', "pyarrow", "parquet"))
    return spec.origin


def _kind(name: str, cells: Column, lines: list[bytes]) -> Kind:
    """The kind of a column, or an error that names the keys which leave it without one."""
    try:
        return kind_of(cells)
    except MisfitError as error:
        why = error
    kinds = []
    for cell, line in zip(cells, lines):
        try:
            kinds.append(kind_of([cell]))
        except MisfitError as error:
            raise MrunError(
                f"the column {name!r} cannot hold the value of the key {key_label(line)}: {error}"
            ) from None
    one, other = culprits(kinds)
    try:
        merged([kinds[one], kinds[other]])
    except MisfitError as error:
        why = error
    keys = f"{key_label(lines[one])} and {key_label(lines[other])}"
    raise MrunError(f"the column {name!r} cannot hold the values of both the keys {keys}: {why}")


def _table_kind(table: ResultTable, at: int, kinds: list[Kind]) -> Kind:
    """The kind of a whole column, from that of each fragment."""
    try:
        return merged(kinds)
    except MisfitError as error:
        fragments = [table.fragments[position] for position in culprits(kinds)]
        cells = [cell for page, fragment in fragments for cell in table.cells(page, fragment)[at]]
        _kind(table.names[at], cells, [line for one in fragments for line in table.lines(*one)])
        raise MrunError(f"the column {table.names[at]!r} has no one type: {error}") from None


def _content(table: ResultTable) -> Iterator[bytes]:
    import pyarrow
    from pyarrow.parquet import ParquetWriter

    table.check_key_lengths()
    fragments = [
        table.aligned(fragment.header, fragment.kinds, NULL) for _, fragment in table.fragments
    ]
    kinds = [_table_kind(table, at, [p[at] for p in fragments]) for at in range(len(table.names))]
    kinds = [table.stated.get(n, NULL) if k == NULL else k for n, k in zip(table.names, kinds)]
    schema = pyarrow.schema(zip(table.names, map(arrow_type, kinds)))
    sink, batches, size = _Sink(), [], 0
    try:
        with ParquetWriter(sink, schema) as writer:
            for page, fragment in table.fragments:
                arrays = list(map(pyarrow.array, table.cells(page, fragment), schema.types))
                batches.append(pyarrow.record_batch(arrays, schema=schema))
                size += batches[-1].nbytes
                if size >= _ROW_GROUP_BYTES or page is table.fragments[-1][0]:
                    writer.write_table(pyarrow.Table.from_batches(batches))
                    batches, size = [], 0
                    yield sink.take()
    except (pyarrow.ArrowException, OverflowError) as error:
        raise MrunError(f"cannot write {table.title} as Parquet: {error}") from None
    yield sink.take()


class _Sink(RawIOBase):
    """Collects what the writer writes, so that it can be passed on a row group at a time."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def writable(self) -> bool:
        return True

    def write(self, data: Any) -> int:
        self._chunks.append(bytes(data))
        return len(data)

    def take(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)
