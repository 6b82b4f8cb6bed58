"""`OUTPUT = "files"`: a file for each result. The group files are published the same way."""

import os
from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest, xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.outputs.base import Dumps, Files, Output, Source
from mr_cli.outputs.names import caseless, file_name, parents
from mr_cli.store.keys import Key
from mr_cli.store.pages import ENCODED, FILES, LINES, ResultFile, Rows, column
from mr_cli.store.records import KeyColumns, Page
from mr_cli.store.segments import Segments


class KeyFilesOutput(Output):
    ending, keeps_groups = "/", True

    def encode_result(self, key: Key, value: Any, dumps: Dumps) -> ResultFile:
        if isinstance(value, bytes):
            return file_name(key), bytes(value)
        return f"{file_name(key)}.json", dumps(value, False)

    def encode_page(self, rows: Rows, key_columns: KeyColumns) -> tuple[None, Any]:
        names, contents = zip(*rows.files)
        return None, (names, list(map(xxh3_128_digest, contents)))

    def files(self, source: Source) -> Files:
        results = source.results
        files = _KeyFiles(results.job, results.segments, results.pages)
        return Files(files.digests, files.content, files.positions)


class _KeyFiles:
    """A file for each row. Reading their content in order decodes each page once."""

    def __init__(self, job: str, segments: Segments, pages: list[Page]) -> None:
        self._segments = segments
        self._open: tuple[Page | None, list[Any]] = (None, [])
        names: list[str] = []
        digests: list[bytes] = []
        self._rows: list[tuple[Page, int]] = []
        for page in pages:
            more_names, more_digests = column(segments, page, ENCODED)
            names += more_names
            digests += more_digests
            self._rows += [(page, row) for row in range(page.rows)]
        paths = [f"{job}/{name}" for name in self._kept_apart(names)]
        self.digests = dict(zip(paths, digests))
        self.positions = dict(zip(paths, self._rows))

    def content(self, path: str) -> Iterator[bytes]:
        page, row = self.positions[path]
        if self._open[0] is not page:
            self._open = (page, column(self._segments, page, FILES))
        yield self._open[1][row][1]

    def _kept_apart(self, names: list[str]) -> list[str]:
        """Mark the names that macOS would take for one. It ignores case and Unicode form."""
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
        from mr_cli.outputs.lines import key_text

        rows = (self._rows[one], self._rows[other])
        keys = [key_text(column(self._segments, page, LINES)[row]) for page, row in rows]
        return MrunError(
            f'the keys {keys[0]} and {keys[1]} {how}. Change one, or set OUTPUT = "jsonl".'
        )
