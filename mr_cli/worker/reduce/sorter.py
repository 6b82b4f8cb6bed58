"""Merging the partitions' changes into the pages of results, which are in key order.

A page ends after a key whose hash says so, or when it is full. So pages depend on the results
alone, and a change rewrites only the page that it falls in.
"""

from bisect import bisect_left, bisect_right
from itertools import accumulate
from operator import ne

from xxhash import xxh3_128_digest

from mr_cli.job.loader import Job
from mr_cli.outputs import output_named
from mr_cli.protocol.job import Settings
from mr_cli.protocol.shape import Shape
from mr_cli.protocol.steps import Sorted, SortStep, SortUnit
from mr_cli.store.pages import KEYS, LARGE_ROW_BYTES, LINES, VALUES, Rows, page_ends
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Page
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.reduce.reducer import clash
from mr_cli.worker.reduce.spills import merged, within

_SHORT_ROW_BYTES = 100  # Pages whose rows average less than this are compressed.


def sort(step: SortStep, job: Job, writer: SegmentWriter, unit: SortUnit) -> Sorted:
    # Among an old page's tokens, only the last can have a hash that ends a page.
    old_ends = page_ends([page.last for page in unit.old], step.shape.page_rows)
    pager = _Pager(writer, step.shape, job.settings, sorted({*old_ends, *unit.page_ends}))
    changed = 0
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
            new, count = _applied(rows.take(bisect_right(rows.tokens, taken.tokens[-1])), taken)
            pager.add(new)
            changed += count
            if not pending.tokens:
                pending = next(changes, None)
        pager.add(rows)
    return Sorted(pager.finish(), changed)


def _reaches(pending: Rows | None, bound: str | None) -> bool:
    return pending is not None and (bound is None or pending.tokens[0] <= bound)


def _applied(rows: Rows, changes: Rows) -> tuple[Rows, int]:
    """Apply the changes to the rows. Also return how many rows have another line now."""
    if not rows.tokens and all(changes.lines):
        if not any(changes.yielded_by) or len(set(changes.tokens)) == len(changes.tokens):
            return changes, len(changes.tokens)
    tokens, yielders = rows.tokens, rows.yielded_by
    was: dict[str, bytes | None] = {}
    now: dict[str, bytes | None] = {}
    for change in zip(*changes):
        token, line, key, _, yielder = change
        at = bisect_left(tokens, token)
        present = at < len(tokens) and tokens[at] == token
        if present and yielders[at] != yielder:
            if line:
                raise clash(key, yielders[at], yielder)
            continue
        was.setdefault(token, rows.lines[at] if present else None)
        now[token] = line
        if present and line:
            for column, cell in zip(rows, change):
                column[at] = cell
        elif line:
            for column, cell in zip(rows, change):
                column.insert(at, cell)
        elif present:
            for column in rows:
                del column[at]
    return rows, sum(map(ne, was.values(), now.values()))


class _Pager:
    def __init__(
        self, writer: SegmentWriter, shape: Shape, settings: Settings, ends: list[str]
    ) -> None:
        """`ends` has, in order, every token that ends a page by its hash."""
        self._ends = ends
        self.pages: list[Page] = []
        self._writer, self._shape = writer, shape
        self._output = output_named(settings.output, settings.parts)
        self._key_columns = settings.key_columns
        self._open = Rows.empty()
        self._size = 0

    @property
    def between_pages(self) -> bool:
        return not self._open.tokens

    def add(self, rows: Rows) -> None:
        tokens, ends = rows.tokens, self._ends
        if not tokens:
            return
        near = ends[bisect_left(ends, tokens[0]) : bisect_right(ends, tokens[-1])]
        found = ((bisect_right(tokens, end), end) for end in near)
        # An end that is not among the tokens has been deleted.
        stops = [stop for stop, end in found if tokens[stop - 1] == end]
        totals, start = list(accumulate(self._output.sizes(rows), initial=0)), 0
        while True:
            full = bisect_left(totals, totals[start] + self._shape.page_bytes - self._size)
            stop = min([full, *stops[bisect_right(stops, start) :][:1]])
            self._open.extend(rows.cut(start, stop))
            self._size += totals[min(stop, len(tokens))] - totals[start]
            if stop > len(tokens):
                return
            self._close()
            start = stop

    def finish(self) -> list[Page]:
        if not self.between_pages:
            self._close()
        return self.pages

    def _close(self) -> None:
        rows, size, self._open, self._size = self._open, self._size, Rows.empty(), 0
        summary, encoded = self._output.encode_page(rows, self._key_columns)
        blobs = [*rows.encode(), stable_pickle(encoded)]
        digest = xxh3_128_digest(blobs[LINES])
        typed = xxh3_128_digest(digest + blobs[KEYS] + blobs[VALUES])
        # Short rows are mostly JSON's punctuation, and shrink a lot. Compressing longer ones would
        # slow every update, so that is done only for very large rows.
        short = size < _SHORT_ROW_BYTES * len(rows.tokens)
        pack = self._writer.add(blobs, short or size > self._shape.page_bytes + LARGE_ROW_BYTES)
        first, last = rows.tokens[0], rows.tokens[-1]
        self.pages.append(Page(first, last, len(rows.tokens), size, digest, typed, summary, pack))
