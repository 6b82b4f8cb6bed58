"""`OUTPUT = "files"`: a file for each result. The group files are published the same way.

A page's blob holds the name and the digest of each file. A file's content is not stored again,
since it is the row's raw bytes, or the value in the row's line.
"""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.outputs.base import CommittedResults, FileSet, Output
from mr_cli.outputs.lines import BEFORE_VALUE, key_text
from mr_cli.outputs.names import caseless, file_name, parents
from mr_cli.store.pages import LINES, OUTPUT, RAW, VALUES, Rows, column
from mr_cli.store.records import KeyColumns, Page
from mr_cli.store.results import Snapshot
from mr_cli.store.segments import Segments

_FRAMING_BYTES = len(BEFORE_VALUE + b"}")  # What a line has after its key, and its file lacks.


class KeyFilesOutput(Output):
    ending, lenient, takes_bytes, keeps_groups = "/", False, True, True

    def sizes(self, rows: Rows) -> list[int]:
        """Those of the line and the file together, found without making the file's content."""
        return [
            len(line) + len(value) - len(RAW)
            if type(value) is bytes and value[:1] == RAW
            else 2 * len(line) - line.index(BEFORE_VALUE) - _FRAMING_BYTES
            for line, value in zip(rows.lines, rows.values)
        ]

    def encode_page(self, rows: Rows, key_columns: KeyColumns) -> tuple[None, Any]:
        names = [
            name if type(value) is bytes and value[:1] == RAW else f"{name}.json"
            for name, value in zip(map(file_name, rows.keys), rows.values)
        ]
        return None, (names, list(map(xxh3_128_digest, _contents(rows.lines, rows.values))))

    def files(self, source: CommittedResults) -> FileSet:
        return key_files(source.results)


def key_files(results: Snapshot, extension: str = "") -> FileSet:
    """A file for each row, with `extension` added to its name."""
    files = _KeyFiles(results.job, results.segments, results.pages, extension)
    return FileSet(files.digests, files.content, files.positions)


def contents_of(segments: Segments, page: Page) -> list[bytes]:
    """The content of each row's file."""
    return _contents(column(segments, page, LINES), column(segments, page, VALUES))


def _contents(lines: list[bytes], values: list[Any]) -> list[bytes]:
    return [
        value[1:]
        if type(value) is bytes and value[:1] == RAW
        else line.partition(BEFORE_VALUE)[2][:-2] + b"\n"  # Without the line's closing brace.
        for line, value in zip(lines, values)
    ]


class _KeyFiles:
    """Reading the files' content in key order decodes each page once."""

    def __init__(self, job: str, segments: Segments, pages: list[Page], extension: str) -> None:
        self._segments = segments
        self._open: tuple[Page | None, list[Any]] = (None, [])
        names: list[str] = []
        digests: list[bytes] = []
        self._rows: list[tuple[Page, int]] = []
        for page in pages:
            more_names, more_digests = column(segments, page, OUTPUT)
            names += [name + extension for name in more_names]
            digests += more_digests
            self._rows += [(page, row) for row in range(page.rows)]
        paths = [f"{job}/{name}" for name in self._kept_apart(names)]
        self.digests = dict(zip(paths, digests))
        self.positions = dict(zip(paths, self._rows))

    def content(self, path: str) -> Iterator[bytes]:
        page, row = self.positions[path]
        if self._open[0] is not page:
            self._open = (page, contents_of(self._segments, page))
        yield self._open[1][row]

    def _kept_apart(self, names: list[str]) -> list[str]:
        """Add a hash to names that differ only in case or Unicode form, which macOS ignores."""
        folded = list(map(caseless, names))
        distinct = set(folded)
        if len(distinct) < len(names):
            alike = defaultdict(list)
            for at, name in enumerate(folded):
                alike[name].append(at)
            for group in (group for group in alike.values() if len(group) > 1):
                first: dict[str, int] = {}
                for at in group:
                    if first.setdefault(names[at], at) != at:
                        raise self._clash(first[names[at]], at, f"are both named {names[at]}")
                    if names[at] != folded[at]:
                        stem, extension = os.path.splitext(names[at])
                        names[at] = f"{stem}~{xxh3_64_hexdigest(names[at].encode())[:8]}{extension}"
            return self._kept_apart(names)
        for folder in parents(folded) & distinct:
            inner = next(at for at, name in enumerate(folded) if name.startswith(f"{folder}/"))
            raise self._clash(folded.index(folder), inner, f"need {folder} as a file and a folder")
        return names

    def _clash(self, one: int, other: int, how: str) -> MrunError:
        rows = (self._rows[one], self._rows[other])
        keys = [key_text(column(self._segments, page, LINES)[row]) for page, row in rows]
        return MrunError(
            f'the keys {keys[0]} and {keys[1]} {how}. Change one, or set OUTPUT = "jsonl".'
        )
