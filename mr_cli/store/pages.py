"""Rows of results in key order, and the packs that hold them: one blob for each column."""

import pickle
from collections.abc import Iterable
from operator import itemgetter
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from mr_cli.store.records import Page
from mr_cli.store.segments import Pack, Segments

TOKENS, LINES, KEYS, VALUES, YIELDED_BY, FILES = range(6)
ENCODED = 6  # After the columns comes what the job's output has made of the whole page.

# A row of this size is compressed, or its copies would crowd the memory and the disk.
LARGE_ROW_BYTES = 1 << 20

# In place of a stored value that its line gives back exactly.
IN_LINE = b""
ResultFile = tuple[str, bytes]  # Its name and its content.


class Rows(NamedTuple):
    tokens: list[str]
    lines: list[Any]  # `{"key":…,"value":…}` and a line feed. In a change, None deletes the row.
    keys: list[Any]
    values: list[Any]  # Stored.
    yielded_by: list[Any]  # `(key,)` of the reduce call that yielded the row, or else None.
    files: list[Any]  # The row's `ResultFile`, if it has one.

    @classmethod
    def empty(cls) -> "Rows":
        return cls([], [], [], [], [], [])

    @classmethod
    def read(cls, segments: Segments, pack: Pack, at: int = 0) -> "Rows":
        return cls._make(map(pickle.loads, segments.read(pack, at, at + len(cls._fields))))

    def cut(self, start: int, stop: int | None = None) -> "Rows":
        return Rows._make([column[start:stop] for column in self])

    def take(self, stop: int) -> "Rows":
        """Remove the first rows, and return them."""
        taken = self.cut(0, stop)
        for column in self:
            del column[:stop]
        return taken

    def extend(self, more: "Rows") -> None:
        for column, added in zip(self, more):
            column += added

    def in_order(self) -> "Rows":
        """Sorted by token. Rows with one token keep their order."""
        if len(self.tokens) < 2:
            return self
        pick = itemgetter(*sorted(range(len(self.tokens)), key=self.tokens.__getitem__))
        return Rows._make([list(pick(column)) for column in self])

    def sizes(self) -> list[int]:
        if any(self.files):
            return [len(line) + len(file[1]) for line, file in zip(self.lines, self.files)]
        return list(map(len, self.lines))


def columns(segments: Segments, page: Page, first: int, last: int | None = None) -> list[Any]:
    """A page's columns from `first` to `last`, both included."""
    return list(map(pickle.loads, segments.read(page.pack, first, (last or first) + 1)))


def typed_columns(segments: Segments, page: Page) -> list[list[Any]]:
    """A page's keys and values. A value of type `bytes` needs `thaw_result`."""
    keys, values = columns(segments, page, KEYS, VALUES)
    if IN_LINE in values:
        (lines,) = columns(segments, page, LINES)
        values = [line if value == IN_LINE else value for line, value in zip(lines, values)]
    return [keys, values]


def thawed_values(rows: Rows) -> list[Any]:
    """Requires that the job's classes can be imported."""
    pairs = zip(rows.values, rows.lines)
    return [thaw_result(value or line) if type(value) is bytes else value for value, line in pairs]


def thaw_result(value: bytes) -> Any:
    """From a pickle, or from a line."""
    if not value.startswith(b"{"):
        return pickle.loads(value)
    import json

    return json.loads(value)["value"]


def digest_of(pages: Iterable[Page]) -> str:
    """Of the results as text. Pages end where their content says, so history plays no part."""
    return xxh3_128_hexdigest(b"".join(page.digest for page in pages))


def typed_digest_of(pages: Iterable[Page]) -> bytes:
    """Of the results as a later job gets them, for which a tuple is not a list."""
    return xxh3_128_digest(b"".join(page.typed_digest for page in pages))
