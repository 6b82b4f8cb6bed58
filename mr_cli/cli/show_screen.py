"""The views of `mrun show` in a terminal."""

from collections.abc import Iterable
from contextlib import suppress
from itertools import chain, dropwhile, islice, takewhile
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.base.text import counted, listed
from mr_cli.cli import tables
from mr_cli.cli.ranking import Ranking
from mr_cli.cli.tables import DisplayColumn, plain
from mr_cli.outputs import tabular
from mr_cli.outputs.lines import cell, key_text, keys_and_values, parse
from mr_cli.outputs.parts import part_tables
from mr_cli.store.keys import token
from mr_cli.store.pages import RAW, VALUES, column, text_columns
from mr_cli.store.records import KeyColumns
from mr_cli.store.results import Snapshot

_MOST_ROWS = 100
_LEAST_ROWS = 10  # Shown of each table, if the job has several.
_LONGEST_NAME = 30
_ALL = object()  # Stands for all keys.


class Screen:
    def __init__(self, key_columns: KeyColumns) -> None:
        self._key_columns = key_columns
        self._terminal = tables.terminal()
        self._unseen = 0  # The fields that `_columns` has passed over.

    def results(self, snapshot: Snapshot) -> None:
        if snapshot.parts:
            return self._parts(snapshot)
        if not snapshot.rows:
            return self._note(f"{snapshot.job} has no results.")
        names = self._key_columns if isinstance(self._key_columns, dict) else {}
        most = max(_MOST_ROWS // (len(names) or 1), _LEAST_ROWS)
        found = {name: lines for name in names if (lines := _lines_of(snapshot, name, most))}
        raw: list[bytes] = []
        if not found:
            found[""], raw = _first_lines(snapshot)
        for name, lines in found.items():
            if name:
                self._terminal.print(
                    plain(name if name == next(iter(found)) else f"\n{name}", "bold")
                )
            keys, fields = self._columns(lines)
            self._fitted([*keys, *fields[:1]], fields[1:], [])
        if raw:
            self._note(f"Left out, as bytes: {listed(list(map(key_text, raw)))}.")
        if more := snapshot.rows - sum(map(len, found.values())) - len(raw):
            self._note(f"{counted(more, 'more result')}. Use --top N, a KEY, or a pipe for all.")

    def _parts(self, snapshot: Snapshot, key: Any = _ALL) -> None:
        """The first rows of each table, or of one key's parts."""
        found = list(part_tables(snapshot).values())
        most, more = max(_MOST_ROWS // (len(found) or 1), _LEAST_ROWS), 0
        for table in found:
            table.entries = [one for one in table.entries if key in (_ALL, one[1].python_key())]
            lines = list(islice(chain.from_iterable(table.row_lines()), most))
            more += sum(entry.rows for _, entry in table.entries) - len(lines)
            if table.name:
                self._terminal.print(plain("\n" * (table is not found[0]) + table.name, "bold"))
            if lines:
                keys, fields = self._columns(lines)
                self._fitted([*keys, *fields[:1]], fields[1:], [])
            else:
                self._note("No rows.")
        if not found:
            self._note(f"{snapshot.job} has no results.")
        if more:
            self._note(f"{counted(more, 'more row')}. Use --top N, a KEY, or a pipe for all.")

    def ranking(self, snapshot: Snapshot, ranking: Ranking) -> None:
        if not ranking.lines:
            return self.results(snapshot)
        keys, fields = self._columns(ranking.lines, ranking.field)
        ranked = next((field for field in fields if field.name == ranking.field), fields[0])
        fields.remove(ranked)
        self._fitted(keys, fields, [ranked, tables.bars(ranking.sizes)])

    def result(self, snapshot: Snapshot, key: Any, line: bytes) -> None:
        if snapshot.parts:
            return self._parts(snapshot, key)
        value = parse([line])[0]["value"]
        if type(value) is dict and value:
            inner = map(_with_null, value.values())
            self._print(
                [DisplayColumn("field", value), DisplayColumn("value", inner, whole=True)],
                fold=True,
            )
        else:
            self._terminal.print(plain("null" if value is None else cell(value)), soft_wrap=True)

    def origins(self, found: Iterable[bytes]) -> None:
        found = iter(found)
        rows = parse(list(islice(found, _MOST_ROWS)))
        if not rows:
            return self._note("No input gives this key any more.")
        names = [name for name in rows[0] if name != "line" or rows[0]["line"]]
        self._print(
            [DisplayColumn(name, (_with_null(row[name]) for row in rows)) for name in names],
            fold=True,
        )
        if next(found, None):
            self._note("There are more. Use a pipe for all.")

    def _columns(
        self, lines: list[bytes], needed: str | None = None
    ) -> tuple[list[DisplayColumn], list[DisplayColumn]]:
        """The columns of the key and those of the value, as CSV output has them."""
        keys, values = (list(map(_with_null, side)) for side in keys_and_values(lines))
        table = self._table_of(keys, lines)
        keys = tabular.own_keys(keys, table)
        header = tabular.header_of(
            keys, values, tabular.key_names_of(self._key_columns, table) == ()
        )
        # A value may have thousands of fields, and the terminal has room for few.
        room = self._terminal.width
        near = [name for at, name in enumerate(header.fields) if at < room or name == needed]
        self._unseen = len(header.fields) - len(near)
        header = header._replace(fields=tuple(near))
        names = header.names(tabular.key_names_of(self._key_columns, table))
        columns = list(map(DisplayColumn, names, tabular.cells_of(keys, values, header)))
        for key in columns[: header.width]:  # Keys tell the rows apart, so they are cut last.
            key.least_width = min(key.width, _LONGEST_NAME)
        return columns[: header.width], columns[header.width :]

    def _table_of(self, keys: list[Any], lines: list[bytes]) -> str:
        """The name of the table that all these keys are in, if the job has several."""
        with suppress(MrunError):  # Only the outputs that write tables insist on such keys.
            first, *others = tabular.spans(keys, lines, self._key_columns)
            return tabular.ONLY_TABLE if others else first
        return tabular.ONLY_TABLE

    def _fitted(
        self, first: list[DisplayColumn], optional: list[DisplayColumn], last: list[DisplayColumn]
    ) -> None:
        """Leave out the optional columns that the terminal has no room for."""
        kept = len(optional)
        while kept and not tables.fits([*first, *optional[:kept], *last], self._terminal.width):
            kept -= 1
        self._print([*first, *optional[:kept], *last])
        if hidden := [column.name for column in optional[kept:]] + [""] * self._unseen:
            names = listed([tables.shortened(name, _LONGEST_NAME) for name in hidden])
            self._note(f"No room for {names}. Give a KEY to see every field.")

    def _print(self, columns: list[DisplayColumn], fold: bool = False) -> None:
        self._terminal.print(tables.table(columns, self._terminal.width, fold))

    def _note(self, text: str) -> None:
        self._terminal.print(plain(text, "dim"))


def _first_lines(snapshot: Snapshot) -> tuple[list[bytes], list[bytes]]:
    """The table's results, and any of type `bytes` among them, such as a report on each row."""
    values = (value for page in snapshot.pages for value in column(snapshot.segments, page, VALUES))
    rows: list[bytes] = []
    raw: list[bytes] = []
    for line, value in islice(zip(chain.from_iterable(snapshot.lines()), values), _MOST_ROWS):
        (raw if type(value) is bytes and value.startswith(RAW) else rows).append(line)
    return (rows, raw) if rows else (raw, [])


def _lines_of(snapshot: Snapshot, table: str, most: int) -> list[bytes]:
    """The first results whose keys begin with this name."""
    start = token((table,))[:-1]  # Without the end of the tuple.
    pages = (page for page in snapshot.pages if page.last >= start)
    rows = (row for page in pages for row in zip(*text_columns(snapshot.segments, page)))
    own = takewhile(lambda row: row[0].startswith(start), dropwhile(lambda r: r[0] < start, rows))
    return [line for _, line in islice(own, most)]


def _with_null(value: Any) -> Any:
    """The value, with None as a dim "null", since an empty cell would pass for empty text."""
    return plain("null", "dim") if value is None else value
