"""Runs of rows in key order: how reduce tasks hand their changes to the collating ones."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from mr_cli.engine.steps import SortedRun, TokenRange
from mr_cli.keys import hashes
from mr_cli.pickles import stable_pickle
from mr_cli.store.pages import Rows
from mr_cli.store.segments import Segments, SegmentWriter

_CHUNK_BYTES = 1 << 17
_ROW_BYTES = 100
_WIDTH = len(Rows._fields)


def page_ends(tokens: list[str], page_rows: int) -> list[bool]:
    """For each token, whether a page ends after it whatever else the page holds."""
    return [not code % page_rows for code in hashes(tokens)]


def write_run(writer: SegmentWriter, rows: Rows) -> list[SortedRun]:
    """In chunks, so that merging many runs takes little memory. No rows make no run."""
    if not rows.tokens:
        return []
    sizes = rows.sizes() if rows.lines[0] else [0] * len(rows.tokens)
    ends = list(accumulate([size + _ROW_BYTES for size in sizes], initial=0))
    blobs: list[bytes] = []
    lasts, start = [], 0
    while start < len(sizes):
        lasts.append(rows.tokens[bisect_right(ends, ends[start] + _CHUNK_BYTES, hi=len(sizes)) - 1])
        stop = bisect_right(rows.tokens, lasts[-1])
        blobs += map(stable_pickle, rows.cut(start, stop))
        start = stop
    return [SortedRun(writer.add(blobs), lasts)]


def within(rows: Rows, span: TokenRange) -> Rows:
    start = bisect_right(rows.tokens, span.after)
    stop = len(rows.tokens) if span.last is None else bisect_right(rows.tokens, span.last)
    return rows if stop - start == len(rows.tokens) else rows.cut(start, stop)


def merged(segments: Segments, runs: list[SortedRun], span: TokenRange) -> Iterator[Rows]:
    """The rows of a range in order, holding about one chunk of each run. The merge is stable."""
    readers = [_RunReader(segments, run, span) for run in runs]
    while True:
        bound = min(filter(None, [reader.refill() for reader in readers]), default=None)
        rows = Rows.empty()
        for buffer in (reader.buffer for reader in readers):
            if stop := len(buffer.tokens) if bound is None else bisect_right(buffer.tokens, bound):
                rows.extend(buffer.take(stop))
        if rows.tokens:
            yield rows.in_order()
        if bound is None:
            return


class _RunReader:
    def __init__(self, segments: Segments, run: SortedRun, span: TokenRange) -> None:
        self.buffer = Rows.empty()
        self._segments, self._run, self._span = segments, run, span
        self._next = bisect_right(run.lasts, span.after)
        self._stop = len(run.lasts)
        if span.last is not None:
            self._stop = min(bisect_left(run.lasts, span.last) + 1, self._stop)
        self._low = 0

    def refill(self) -> str | None:
        """Return the token up to which the buffer is complete, or None if nothing is unread."""
        if self._next < self._stop and len(self.buffer.tokens) <= self._low:
            chunk = Rows.read(self._segments, self._run.pack, self._next * _WIDTH)
            self.buffer.extend(within(chunk, self._span))
            self._next += 1
            self._low = len(chunk.tokens) // 2
        return self._run.lasts[self._next - 1] if self._next < self._stop else None
