"""The results of `reduce_table` as tables: what all of its outputs share."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from mr_cli.base.errors import MrunError
from mr_cli.outputs.base import Output
from mr_cli.outputs.names import caseless
from mr_cli.store import parts
from mr_cli.store.keys import label
from mr_cli.store.pages import VALUES, Abridged, Rows, column
from mr_cli.store.parts import ONLY_TABLE, Part
from mr_cli.store.records import KeyColumns, Page
from mr_cli.store.results import Snapshot
from mr_cli.store.segments import Segments


class Entry(NamedTuple):
    """What the catalog knows of a part."""

    table: str
    row: int  # In its page.
    key: dict[str, Any]
    schema: bytes
    rows: int
    digest: bytes

    def python_key(self) -> Any:
        cells = tuple(self.key.values())
        return cells[0] if len(cells) == 1 else cells


class Entries(Abridged, tuple[Entry, ...]):
    """The summary of a page of parts."""

    def in_full(self, line: bytes, value: bytes) -> bytes:
        from mr_cli.outputs.frame_text import json_array
        from mr_cli.outputs.json_text import dumps
        from mr_cli.outputs.lines import key_text

        texts = {name: json_array(part.frame()) for name, part in parts.decode(value).items()}
        fields = (b"%b:%b" % (dumps(name, True), text) for name, text in texts.items())
        text = texts.get(ONLY_TABLE) or b"{%b}" % b",".join(fields)
        return b'{"key":%b,"value":%b}\n' % (key_text(line).encode(), text)


class PartsOutput(Output):
    """By itself it is `OUTPUT = "none"`."""

    def sizes(self, rows: Rows) -> list[int]:
        return list(map(len, rows.values))

    def encode_page(self, rows: Rows, key_columns: KeyColumns) -> tuple[Entries, None]:
        return Entries(
            Entry(table, row, part.key, part.schema, part.rows, part.digest())
            for row, value in enumerate(rows.values)
            for table, part in parts.decode(value).items()
        ), None


class PageParts:
    """Reading parts in order decodes each page once."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._open: tuple[Page | None, list[bytes]] = None, []

    def part(self, page: Page, entry: Entry) -> Part:
        if self._open[0] is not page:
            self._open = page, column(self._segments, page, VALUES)
        return parts.decode(self._open[1][entry.row])[entry.table]


class PartTable:
    """One table of a snapshot."""

    def __init__(self, results: Snapshot, name: str, entries: list[tuple[Page, Entry]]) -> None:
        self.results, self.name, self.title = results, name, name or results.job
        self.entries = [(page, entry) for page, entry in entries if entry.rows]
        self.key_names = list(results.key_columns or ())
        # A part without rows may have guessed its types, so it counts only if all are like that.
        owners = ((entry.schema, entry.python_key()) for _, entry in self.entries or entries[:1])
        self.schema = parts.common_schema(owners) if entries else results.columns[name]
        self.part = PageParts(results.segments).part

    def frame(self, page: Page, entry: Entry) -> Any:
        return self.part(page, entry).frame(self.schema)

    def frames(self) -> Iterator[Any]:
        return (self.frame(page, entry) for page, entry in self.entries)

    def row_lines(self) -> Iterator[list[bytes]]:
        """For showing: each row as a result, whose key begins with any name of its table."""
        from mr_cli.outputs.frame_text import json_lines
        from mr_cli.outputs.json_text import dumps

        for (_, entry), frame in zip(self.entries, self.frames()):
            key = (self.name, *entry.key.values()) if self.name else entry.python_key()
            start = b'{"key":%b,"value":' % dumps(key, True)
            texts = json_lines(frame.drop(entry.key)) if frame.width > len(entry.key) else None
            for text in texts or [b"{}\n" * entry.rows]:
                yield [b"%b%b}\n" % (start, row) for row in text.splitlines()]

    def empty(self) -> Any:
        import polars as pl

        return pl.DataFrame(schema=parts.decoded(self.schema))


def entries_of(pages: list[Page]) -> dict[str, list[tuple[Page, Entry]]]:
    """By table. The pages of a job that had no `reduce_table` yet have none."""
    found: dict[str, list[tuple[Page, Entry]]] = {}
    for page in pages:
        for entry in page.summary if isinstance(page.summary, Entries) else ():
            found.setdefault(entry.table, []).append((page, entry))
    return found


def part_tables(results: Snapshot) -> dict[str, PartTable]:
    """By name. Raises if the parts do not make up tables."""
    found = entries_of(results.pages) or {name: [] for name in results.columns}
    if ONLY_TABLE in found and len(found) > 1:
        one, other = (label(found[name][0][1].python_key()) for name in sorted(found)[:2])
        raise MrunError(
            f"reduce_table gave one frame for the key {one}, but a dict for the key {other}."
        )
    if len(set(map(caseless, found))) < len(found):
        raise MrunError("reduce_table gave two tables whose names differ only in case.")
    return {name: PartTable(results, name, found[name]) for name in sorted(found)}
