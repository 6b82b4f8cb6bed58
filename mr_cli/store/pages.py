"""Rows of results in key order, and the pages that store them.

A page is a pack with a blob for each field of `Rows`, and then one blob that belongs to the job's
output. So a result is kept as a typed value, for Python and for later jobs, and as a line of JSON.
The line defines the digest of the results, and serves `show` and `--changes` in the coordinator,
which cannot unpickle the job's classes.
"""

import pickle
from abc import ABC, abstractmethod
from collections.abc import Iterable, Iterator
from io import BytesIO
from operator import itemgetter
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest, xxh3_128_hexdigest

from mr_cli.store.keys import all_of, lasting_hashes
from mr_cli.store.pickles import quickly, stable_pickle
from mr_cli.store.records import Page
from mr_cli.store.segments import Pack, Segments

# The positions of a page's blobs.
TOKENS, LINES, KEYS, VALUES, YIELDED_BY, OUTPUT = range(6)

# A row of this size is compressed, or its copies would crowd the memory and the disk.
LARGE_ROW_BYTES = 1 << 20

# A stored value of type `bytes` is a pickle, unless it has one of these two forms.
IN_LINE = b""  # The row's line gives the value back exactly, so it is not stored twice.
RAW = b"="  # The value is the bytes after this prefix, which no pickle and no line begins with.


class Abridged(ABC):
    """The summary of a page whose values are too large for its lines, which only stand for them."""

    @abstractmethod
    def in_full(self, line: bytes, value: bytes) -> bytes:
        """The line that a row would have otherwise, given its stored value."""


class Rows(NamedTuple):
    """Results, as one list for each field."""

    tokens: list[str]
    lines: list[Any]  # `{"key":…,"value":…}` and a line feed. In a change, None deletes the row.
    keys: list[Any]
    values: list[Any]  # In their stored form.
    yielded_by: list[Any]  # `(key,)` of the reduce call that yielded the row, or else None.

    @classmethod
    def empty(cls) -> "Rows":
        return cls([], [], [], [], [])

    @classmethod
    def read(cls, segments: Segments, pack: Pack, at: int = 0) -> "Rows":
        blobs = segments.read(pack, at, at + len(cls._fields))
        tokens, lines = pickle.loads(next(blobs)), _lines(next(blobs))
        keys = pickle.loads(pickled) if (pickled := next(blobs)) else tokens.copy()
        return cls(tokens, lines or [None] * len(tokens), keys, *map(pickle.loads, blobs))

    def encode(self) -> Iterator[bytes]:
        """A blob for each field. Requires that all rows are deletions, or none."""
        yield stable_pickle(quickly(self.tokens, text=True))
        yield b"".join(self.lines) if self.lines[0] else b""
        # A text key is nearly always its own token, and then is not stored a second time.
        own = all_of(str, self.keys) and self.keys == self.tokens
        yield b"" if own else stable_pickle(self.keys)
        yield from map(stable_pickle, self[VALUES:])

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


def page_ends(tokens: list[str], page_rows: int) -> list[str]:
    """The tokens whose hash ends a page: on average one in `page_rows`."""
    return [token for token, code in zip(tokens, lasting_hashes(tokens)) if not code % page_rows]


def column(segments: Segments, page: Page, which: int) -> Any:
    """One blob of a page, decoded. For usable keys and values, see `typed_columns`."""
    blob = segments.blob(page.pack, which)
    return _lines(blob) if which == LINES else pickle.loads(blob)


def text_columns(segments: Segments, page: Page) -> tuple[list[str], list[bytes]]:
    """A page's tokens and lines."""
    tokens, text = segments.read(page.pack, TOKENS, LINES + 1)
    return pickle.loads(tokens), _lines(text)


def in_full(segments: Segments, page: Page, lines: Iterable[bytes]) -> Iterator[bytes]:
    """Some of the page's lines, with their whole values."""
    if not isinstance(page.summary, Abridged):
        return iter(lines)
    values = dict(zip(column(segments, page, LINES), column(segments, page, VALUES)))
    return (page.summary.in_full(line, values[line]) for line in lines)


def typed_columns(segments: Segments, page: Page) -> list[list[Any]]:
    """A page's keys and values. A value of type `bytes` needs `thaw_result`."""
    pickled_keys, pickled_values = segments.read(page.pack, KEYS, VALUES + 1)
    keys = pickle.loads(pickled_keys) if pickled_keys else column(segments, page, TOKENS)
    values = pickle.loads(pickled_values)
    if IN_LINE in values:
        lines = column(segments, page, LINES)
        values = [line if value == IN_LINE else value for line, value in zip(lines, values)]
    return [keys, values]


def thawed_values(rows: Rows) -> list[Any]:
    """The values as Python objects. Requires that the job's classes can be imported."""
    import json

    lines = [line for value, line in zip(rows.values, rows.lines) if value == IN_LINE]
    parsed = iter(json.loads(b"[%b]" % b",".join(lines)))

    def thawed(value: bytes) -> Any:
        if value[:1] == pickle.PROTO:
            return pickle.loads(value)
        return next(parsed)["value"] if value == IN_LINE else value[len(RAW) :]

    return [thawed(value) if type(value) is bytes else value for value in rows.values]


def thaw_result(value: bytes) -> Any:
    """The Python object that a pickle, raw bytes or a row's line stands for."""
    if value.startswith(pickle.PROTO):
        return pickle.loads(value)
    if value.startswith(RAW):
        return value[len(RAW) :]
    import json

    return json.loads(value)["value"]


def digest_of(pages: Iterable[Page]) -> str:
    """The digest of the results as text. It is the same whatever runs led to these results."""
    return xxh3_128_hexdigest(b"".join(page.digest for page in pages))


def typed_digest_of(pages: Iterable[Page]) -> bytes:
    """A digest that also covers types, since a later job can tell a tuple from a list."""
    return xxh3_128_digest(b"".join(page.typed_digest for page in pages))


def _lines(text: bytes) -> list[bytes]:
    return BytesIO(text).readlines()
