"""Merging the partitions' changes into the pages of results, which are in key order.

A page ends after a key whose hash says so, or when it is full. So pages depend on the results
alone, and a change rewrites only the page that it falls in.
"""

from bisect import bisect_left, bisect_right
from itertools import chain

from xxhash import xxh3_128_digest

from mr_cli.job.loader import Job
from mr_cli.outputs import output_named
from mr_cli.pickles import stable_pickle
from mr_cli.protocol.job import Settings
from mr_cli.protocol.shape import Shape
from mr_cli.protocol.steps import SortStep, SortUnit
from mr_cli.store.pages import KEYS, LARGE_ROW_BYTES, VALUES, Rows
from mr_cli.store.records import Page
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.reduce.reducer import clash
from mr_cli.worker.reduce.spills import merged, page_ends, within

_SHORT_ROW_BYTES = 100


def sort(step: SortStep, job: Job, writer: SegmentWriter, unit: SortUnit) -> list[Page]:
    pager = _Pager(writer, step.shape, job.settings)
    changes = merged(writer.segments, unit)
    pending = next(changes, None)
    pages: list[Page | None] = [*unit.old] if unit.old else [None]
    for page in pages:
        bound = page.last if page and page is not pages[-1] else None
        untouched = page and page.first > unit.after and not _reaches(pending, bound)
        if page and untouched and pager.between_pages:
            pager.pages.append(page)
            continue
        rows = within(Rows.read(writer.segments, page.pack), unit) if page else Rows.empty()
        while pending and _reaches(pending, bound):
            stop = len(pending.tokens) if bound is None else bisect_right(pending.tokens, bound)
            taken = pending.take(stop)
            pager.add(_applied(rows.take(bisect_right(rows.tokens, taken.tokens[-1])), taken))
            if not pending.tokens:
                pending = next(changes, None)
        pager.add(rows)
    return pager.finish()


def _reaches(pending: Rows | None, bound: str | None) -> bool:
    return pending is not None and (bound is None or pending.tokens[0] <= bound)


def _applied(rows: Rows, changes: Rows) -> Rows:
    if not rows.tokens and all(changes.lines):
        if not any(changes.yielded_by) or len(set(changes.tokens)) == len(changes.tokens):
            return changes
    tokens, yielders = rows.tokens, rows.yielded_by
    for change in zip(*changes):
        token, line, key, _, yielder, _ = change
        at = bisect_left(tokens, token)
        if at == len(tokens) or tokens[at] != token:
            if line:
                for column, cell in zip(rows, change):
                    column.insert(at, cell)
        elif yielders[at] != yielder:
            if line:
                raise clash(key, yielders[at], yielder)
        elif line:
            for column, cell in zip(rows, change):
                column[at] = cell
        else:
            for column in rows:
                del column[at]
    return rows


class _Pager:
    def __init__(self, writer: SegmentWriter, shape: Shape, settings: Settings) -> None:
        self.pages: list[Page] = []
        self._writer, self._shape = writer, shape
        self._output, self._key_columns = output_named(settings.output), settings.key_columns
        self._open = Rows.empty()
        self._size = 0

    @property
    def between_pages(self) -> bool:
        return not self._open.tokens

    def add(self, rows: Rows) -> None:
        ends, full = page_ends(rows.tokens, self._shape.page_rows), self._shape.page_bytes
        start, size = 0, self._size
        for stop, (end, more) in enumerate(zip(ends, rows.sizes()), 1):
            size += more
            if end or size >= full:
                self._open.extend(rows.cut(start, stop))
                self._close(size)
                start, size = stop, 0
        self._open.extend(rows.cut(start))
        self._size = size

    def finish(self) -> list[Page]:
        if not self.between_pages:
            self._close(self._size)
        return self.pages

    def _close(self, size: int) -> None:
        rows, self._open = self._open, Rows.empty()
        schema, encoded = self._output.encode_page(rows, self._key_columns)
        digest = xxh3_128_digest(b"".join(rows.lines))
        typed_blobs = stable_pickle(rows.keys), stable_pickle(rows.values)
        typed = xxh3_128_digest(digest + typed_blobs[0] + typed_blobs[1])
        before, after = rows[:KEYS], (*rows[VALUES + 1 :], encoded)
        blobs = chain(map(stable_pickle, before), typed_blobs, map(stable_pickle, after))
        # Short rows are mostly framing, and shrink a lot. Longer ones would slow every update.
        short = size < _SHORT_ROW_BYTES * len(rows.tokens)
        pack = self._writer.add(blobs, short or size > self._shape.page_bytes + LARGE_ROW_BYTES)
        first, last = rows.tokens[0], rows.tokens[-1]
        self.pages.append(Page(first, last, len(rows.tokens), size, digest, typed, schema, pack))
