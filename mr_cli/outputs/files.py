"""The files that a commit stands for: their paths, digests and content."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any, Protocol

from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from mr_cli.errors import MrunError
from mr_cli.store.pages import FILES, LINES, OUTPUT, columns, digest_of
from mr_cli.store.records import Page, State
from mr_cli.store.results import Table
from mr_cli.store.segments import Segments


class Files(Protocol):
    digests: dict[str, bytes]  # By path, which begins with the job's name.

    def content(self, path: str) -> Iterator[bytes]: ...


def result_files(job: str, segments: Segments, state: State) -> Files:
    if state.output in ("jsonl", "csv"):
        return _TableFile(Table(job, segments, state.results, {}), state)
    return KeyFiles(job, segments, state.results if state.output == "files" else [])


class _TableFile:
    def __init__(self, table: Table, state: State) -> None:
        self._table = table
        self._csv = state.output == "csv"
        self._header = b""
        if self._csv:
            from mr_cli.outputs import csv_text

            layouts = [page.layout for page in table.pages if page.layout]
            self._layout = csv_text.merged(layouts)
            if not layouts and state.key_columns:
                self._layout = (len(state.key_columns), self._layout[1])
            self._header = csv_text.header(self._layout, state.key_columns)
        digest = xxh3_128_digest(self._header + digest_of(table.pages).encode())
        self.digests = {f"{table.job}.{state.output}": digest}

    def content(self, path: str) -> Iterator[bytes]:
        yield self._header
        segments = self._table.segments
        for page in self._table.pages:
            if not self._csv:
                yield b"".join(columns(segments, page, LINES)[0])
            elif page.layout == self._layout:
                yield columns(segments, page, OUTPUT)[0]
            else:
                from mr_cli.outputs import csv_text, lines

                yield csv_text.body(lines.parse(columns(segments, page, LINES)[0]), self._layout)


class KeyFiles:
    """A file for each row. Reading their content in order decodes each page once."""

    def __init__(self, job: str, segments: Segments, pages: list[Page]) -> None:
        self._segments = segments
        self._open: tuple[Page | None, list[Any]] = (None, [])
        names: list[str] = []
        digests: list[bytes] = []
        self._rows: list[tuple[Page, int]] = []
        for page in pages:
            more_names, more_digests = columns(segments, page, OUTPUT)[0]
            names += more_names
            digests += more_digests
            self._rows += [(page, row) for row in range(page.rows)]
        paths = [f"{job}/{name}" for name in self._kept_apart(names)]
        self.digests = dict(zip(paths, digests))
        self._positions = dict(zip(paths, self._rows))

    def content(self, path: str) -> Iterator[bytes]:
        page, row = self._positions[path]
        if self._open[0] is not page:
            self._open = (page, columns(self._segments, page, FILES)[0])
        yield self._open[1][row][1]

    def _kept_apart(self, names: list[str]) -> list[str]:
        """Mark the names that macOS would take for one. It ignores case and Unicode form."""
        folded = list(map(fold, names))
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
        from mr_cli.outputs.lines import key_text

        rows = (self._rows[one], self._rows[other])
        keys = [key_text(columns(self._segments, page, LINES)[0][row]) for page, row in rows]
        return MrunError(
            f'the keys {keys[0]} and {keys[1]} {how}. Change one, or set OUTPUT = "jsonl".'
        )


def fold(name: str) -> str:
    if name.isascii():
        return name.lower()
    from unicodedata import normalize

    return normalize("NFC", normalize("NFD", name).casefold())


def parents(paths: Any) -> set[str]:
    """Every folder above the relative paths."""
    found: set[str] = set()
    while paths := {path.rpartition("/")[0] for path in paths} - {""}:
        found |= paths
    return found
