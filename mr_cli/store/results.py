"""Reading a job's committed results: by key, in order, or as the difference from earlier ones."""

from bisect import bisect_left, bisect_right
from collections.abc import ItemsView, Iterator, Mapping, ValuesView
from itertools import chain, compress
from operator import ne
from typing import Any, NamedTuple

from mr_cli.base.hunks import hunks
from mr_cli.store.history import pages_at
from mr_cli.store.pages import (
    LINES,
    Abridged,
    column,
    digest_of,
    in_full,
    text_columns,
    thaw_result,
    typed_columns,
)
from mr_cli.store.records import KeyColumns, Page, ResultColumns, Version
from mr_cli.store.segments import Segments

_Columns = tuple[list[str], list[bytes]]  # Tokens and lines.


class Snapshot(NamedTuple):
    """A job's results as of one commit."""

    job: str
    segments: Segments
    pages: list[Page]
    modules: dict[str, str]
    key_columns: KeyColumns = None
    parts: bool = False  # Whether they are those of `reduce_table`.
    columns: ResultColumns = {}  # noqa: RUF012

    @property
    def rows(self) -> int:
        return sum(page.rows for page in self.pages)

    def page_of(self, token: str) -> Page | None:
        at = bisect_left(self.pages, token, key=lambda page: page.last)
        return self.pages[at] if at < len(self.pages) else None

    def line(self, token: str) -> bytes | None:
        """That of a part has only its size and digest, until it is `unabridged`."""
        page = self.page_of(token)
        return page and dict(zip(*next(_columns(self, [page])))).get(token)

    def lines(self) -> Iterator[list[bytes]]:
        """The lines of the results, as a list for each page. Those of parts are abridged."""
        return (column(self.segments, page, LINES) for page in self.pages)

    def texts(self) -> Iterator[bytes]:
        """The results as JSON Lines, a page at a time."""
        for page in self.pages:
            if isinstance(page.summary, Abridged):
                yield from in_full(self.segments, page, column(self.segments, page, LINES))
            else:
                yield self.segments.blob(page.pack, LINES)


class Delta(NamedTuple):
    """Results, and those that were last reported, if any were."""

    snapshot: Snapshot
    before: Snapshot | None
    history: tuple[Version, ...] = ()
    file_each: bool = False  # Whether each result is published as a file of its own.

    def since(self, digest: str) -> "Delta":
        """The difference from the results with this digest. If they are gone, `before` is None."""
        if digest == digest_of(self.snapshot.pages):
            return Delta(self.snapshot, self.snapshot)
        pages = self.before and pages_at(digest, self.before.pages, self.history)
        return Delta(self.snapshot, None if pages is None else self.snapshot._replace(pages=pages))

    def changes(self) -> Iterator[tuple[bytes | None, bytes | None]]:
        """The old and the new line of each result that differs, in key order.

        The line of a part has only its size and digest, until it is `unabridged`.
        """
        before = self.before or self.snapshot._replace(pages=[])
        for old, new in hunks(before.pages, self.snapshot.pages, lambda page: page.digest):
            yield from _changes(_columns(before, old), _columns(self.snapshot, new))

    def size(self) -> int:
        if self.before and self.before.pages:
            return sum(1 for _ in self.changes())
        return self.snapshot.rows


class _AbridgedLine(bytes):
    source: tuple[Segments, Page]

    @classmethod
    def of(cls, text: bytes, segments: Segments, page: Page) -> bytes:
        line = cls(text)
        line.source = segments, page
        return line


def unabridged(line: bytes) -> bytes:
    """A line of `Snapshot.line` or `Delta.changes` with its whole value."""
    return next(in_full(*line.source, [line])) if isinstance(line, _AbridgedLine) else line


def _columns(snapshot: Snapshot, pages: list[Page]) -> Iterator[_Columns]:
    for page in pages:
        tokens, lines = text_columns(snapshot.segments, page)
        if isinstance(page.summary, Abridged):
            lines = [_AbridgedLine.of(line, snapshot.segments, page) for line in lines]
        yield tokens, lines


def _changes(
    old: Iterator[_Columns], new: Iterator[_Columns]
) -> Iterator[tuple[bytes | None, bytes | None]]:
    """Compare a page of new rows at a time with the old rows of its range."""
    tokens: list[str] = []
    lines: list[bytes] = []
    for new_tokens, new_lines in new:
        while (not tokens or tokens[-1] < new_tokens[-1]) and (more := next(old, None)):
            tokens += more[0]
            lines += more[1]
        stop = bisect_right(tokens, new_tokens[-1])
        if tokens[:stop] == new_tokens:
            yield from compress(zip(lines, new_lines), map(ne, lines, new_lines))
        else:
            was, now = dict(zip(tokens[:stop], lines)), dict(zip(new_tokens, new_lines))
            differing = {token for token, _ in was.items() ^ now.items()}
            yield from ((was.get(token), now.get(token)) for token in sorted(differing))
        del tokens[:stop], lines[:stop]
    for gone in chain([lines], (more[1] for more in old)):
        yield from ((line, None) for line in gone)


class Results(Mapping[Any, Any]):
    """Results with their Python types. Pages are read on demand, and each access gives a copy."""

    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self._known: dict[Any, Any] = {}
        self._read: set[str] = set()

    def __len__(self) -> int:
        return self.snapshot.rows

    def __iter__(self) -> Iterator[Any]:
        for page in self.snapshot.pages:
            yield from self._page(page)[0]

    def __getitem__(self, key: Any) -> Any:
        if key not in self._known:
            self._fetch(key)
        value = self._known[key]
        return self._thaw(value) if type(value) is bytes else value

    def __repr__(self) -> str:
        return f"<results of {self.snapshot.job}: {len(self):,} keys>"

    def items(self) -> ItemsView[Any, Any]:
        return _Items(self)

    def values(self) -> ValuesView[Any]:
        return _Values(self)

    def pairs(self) -> Iterator[tuple[Any, Any]]:
        """Every key and value in order, holding one page at a time."""
        for page in self.snapshot.pages:
            for key, value in zip(*self._page(page)):
                yield key, self._thaw(value) if type(value) is bytes else value

    def _fetch(self, key: Any) -> None:
        from mr_cli.store.keys import InvalidKeyError, token

        try:
            page = self.snapshot.page_of(token(key))
        except InvalidKeyError:
            return
        if page and page.last not in self._read:
            self._known.update(zip(*self._page(page)))
            self._read.add(page.last)

    def _page(self, page: Page) -> list[Any]:
        return typed_columns(self.snapshot.segments, page)

    def _thaw(self, value: bytes) -> Any:
        return thaw_result(value)


class _Items(ItemsView[Any, Any]):
    _mapping: Results

    def __iter__(self) -> Iterator[tuple[Any, Any]]:
        return self._mapping.pairs()


class _Values(ValuesView[Any]):
    _mapping: Results

    def __iter__(self) -> Iterator[Any]:
        return (value for _, value in self._mapping.pairs())
