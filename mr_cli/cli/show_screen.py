"""The views of `mrun show` in a terminal."""

from collections.abc import Iterable
from itertools import chain, islice
from typing import Any

from mr_cli.cli import tables
from mr_cli.cli.ranking import Ranking
from mr_cli.cli.tables import Column, plain
from mr_cli.outputs import csv
from mr_cli.outputs.lines import cell, parse
from mr_cli.store.results import Snapshot
from mr_cli.text import counted, listed

_MOST_ROWS = 100


class Screen:
    def __init__(self, key_columns: tuple[str, ...] | None) -> None:
        self._key_columns = key_columns
        self._terminal = tables.terminal()

    def results(self, snapshot: Snapshot) -> None:
        lines = list(islice(chain.from_iterable(snapshot.lines()), _MOST_ROWS))
        if not lines:
            return self._note(f"{snapshot.job} has no results.")
        keys, fields = self._columns(lines)
        self._fitted([*keys, *fields[:1]], fields[1:], [])
        if more := snapshot.rows - len(lines):
            self._note(f"{counted(more, 'more result')}. Use --top N, a KEY, or a pipe for all.")

    def ranking(self, snapshot: Snapshot, ranking: Ranking) -> None:
        if not ranking.lines:
            return self.results(snapshot)
        keys, fields = self._columns(ranking.lines)
        ranked = next((field for field in fields if field.name == ranking.field), fields[0])
        fields.remove(ranked)
        self._fitted(keys, fields, [ranked, tables.bars(ranking.sizes)])

    def result(self, line: bytes) -> None:
        value = parse([line])[0]["value"]
        if type(value) is dict and value:
            inner = map(_with_null, value.values())
            self._print([Column("field", value), Column("value", inner, whole=True)])
        else:
            self._terminal.print(plain("null" if value is None else cell(value)), soft_wrap=True)

    def origins(self, found: Iterable[bytes]) -> None:
        found = iter(found)
        rows = parse(list(islice(found, _MOST_ROWS)))
        if not rows:
            return self._note("No input gives this key any more.")
        names = [name for name in rows[0] if name != "line" or rows[0]["line"]]
        self._print([Column(name, (_with_null(row[name]) for row in rows)) for name in names])
        if next(found, None):
            self._note("There are more. Use a pipe for all.")

    def _columns(self, lines: list[bytes]) -> tuple[list[Column], list[Column]]:
        """Those of the key and those of the value, as CSV output has them."""
        rows = [{name: _with_null(part) for name, part in row.items()} for row in parse(lines)]
        schema = csv.schema_of(rows)
        width = max(schema[0], 1)
        key_names = self._key_columns if len(self._key_columns or ()) == width else None
        names = csv.column_names(schema, key_names)
        columns = list(map(Column, names, csv.table_columns(rows, schema)))
        return columns[:width], columns[width:]

    def _fitted(self, first: list[Column], optional: list[Column], last: list[Column]) -> None:
        """Leave out the optional columns that the terminal has no room for."""
        kept = len(optional)
        while kept and not tables.fits([*first, *optional[:kept], *last], self._terminal.width):
            kept -= 1
        self._print([*first, *optional[:kept], *last])
        if hidden := [column.name for column in optional[kept:]]:
            self._note(f"No room for {listed(hidden)}. Give a KEY to see every field.")

    def _print(self, columns: list[Column]) -> None:
        self._terminal.print(tables.table(columns, self._terminal.width))

    def _note(self, text: str) -> None:
        self._terminal.print(plain(text, "dim"))


def _with_null(value: Any) -> Any:
    """An empty cell would pass for empty text."""
    return plain("null", "dim") if value is None else value
