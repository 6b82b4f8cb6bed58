"""Publishing the parts of `reduce_table` as files, in folders that are named as Hive names them."""

import re
from collections import Counter
from collections.abc import Iterable
from decimal import Decimal
from io import BytesIO
from typing import Any
from urllib.parse import quote

from xxhash import xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.outputs.base import CommittedResults, FileSet
from mr_cli.outputs.names import file_name, parents
from mr_cli.outputs.parts import Entry, PartsOutput, PartTable, entries_of, part_tables
from mr_cli.store.keys import label
from mr_cli.store.parts import ONLY_TABLE, Part
from mr_cli.store.records import Page
from mr_cli.store.results import Snapshot

_NULL = "__HIVE_DEFAULT_PARTITION__"
_LONGEST_NAME = 255  # That file systems take, in bytes.
_CAPITAL = re.compile(r"(%..)|[A-Z]")  # The digits of an escape are passed over.

_Placed = tuple[Page, Entry] | None  # None stands for the file of a table that has no rows.


class _PartFiles(PartsOutput):
    ending: str

    def files(self, source: CommittedResults) -> FileSet:
        placed = {
            path: (table, part)
            for table in part_tables(source.results).values()
            for path, part in _paths(table, self.ending).items()
        }
        digests = {
            path: xxh3_128_digest(table.schema + (part[1].digest if part else b""))
            for path, (table, part) in placed.items()
        }
        return FileSet(digests, lambda path: self._content(*placed[path]))

    def ending_for(self, results: Snapshot) -> str:
        several = (entries_of(results.pages) or results.columns).keys() - {ONLY_TABLE}
        return "/" if results.key_columns or several else self.ending

    def _content(self, table: PartTable, part: _Placed) -> Iterable[bytes]:
        return self._encoded(table.frame(*part) if part else table.empty())

    def _encoded(self, frame: Any) -> Iterable[bytes]:
        file = BytesIO()
        frame.write_parquet(file)
        return [file.getvalue()]


class ParquetParts(_PartFiles):
    ending = ".parquet"

    def _content(self, table: PartTable, part: _Placed) -> Iterable[bytes]:
        if part is None:
            return super()._content(table, part)
        if part[1].schema == table.schema:
            return [table.part(*part).parquet]
        return [Part.of(table.frame(*part), part[1].key).parquet]


class CsvParts(_PartFiles):
    ending = ".csv"

    def _encoded(self, frame: Any) -> Iterable[bytes]:
        from mr_cli.outputs.frame_text import csv_text

        return csv_text(frame)


class JsonLinesParts(_PartFiles):
    ending = ".jsonl"

    def _encoded(self, frame: Any) -> Iterable[bytes]:
        from mr_cli.outputs.frame_text import json_lines

        return json_lines(frame)


def _paths(table: PartTable, ending: str) -> dict[str, _Placed]:
    top = f"{table.results.job}/{file_name(table.name)}" if table.name else table.results.job
    if not table.key_names:
        return {top + ending: table.entries[0] if table.entries else None}
    folders = _kept_apart([_folder(entry) for _, entry in table.entries])
    paths = [f"{top}/{folder}/data{ending}" for folder in folders]
    for path, (_, entry) in zip(paths, table.entries):
        if any(len(name.encode()) > _LONGEST_NAME for name in path.split("/")):
            raise MrunError(
                f"the key {label(entry.python_key())} is too long for the name of a folder."
                ' Shorten it, or set OUTPUT = "sqlite".'
            )
    return dict(zip(paths, table.entries)) or {f"{top}/data{ending}": None}


def _folder(entry: Entry) -> str:
    # Readers pass over a folder whose name begins with a dot or an underscore.
    names = (_escaped(name, name.startswith((".", "_"))) for name in entry.key)
    return "/".join(f"{name}={_value(cell)}" for name, cell in zip(names, entry.key.values()))


def _value(cell: Any) -> str:
    if cell is None:
        return _NULL
    if isinstance(cell, bytes):
        return quote(cell, safe="")
    text = str(cell).lower() if isinstance(cell, bool) else str(cell)
    if isinstance(cell, Decimal):
        text = format(cell, "f")
    # DuckDB takes the word NULL for a null.
    return _escaped(text, text.upper() in (_NULL, "NULL"))


def _escaped(text: str, first_too: bool) -> str:
    return f"%{ord(text[0]):02X}{quote(text[1:], safe='')}" if first_too else quote(text, safe="")


def _kept_apart(folders: list[str]) -> list[str]:
    """Escape the capitals of values that differ only in case, which macOS ignores."""
    spellings = Counter(map(str.lower, {*folders, *parents(folders)}))
    if max(spellings.values(), default=1) == 1:
        return folders

    def apart(folder: str) -> str:
        above, slash, last = folder.rpartition("/")
        name, _, value = last.partition("=")
        if spellings[folder.lower()] > 1 and value != _NULL:
            value = _CAPITAL.sub(lambda found: found[1] or f"%{ord(found[0]):02X}", value)
        return f"{above and apart(above)}{slash}{name}={value}"

    return list(map(apart, folders))
