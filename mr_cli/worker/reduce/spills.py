"""Spills: how reduce tasks hand their changes, in key order, to the sort phase."""

from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate, chain

from mr_cli.protocol.steps import SortUnit, Spill
from mr_cli.store.pages import LARGE_ROW_BYTES, Rows
from mr_cli.store.segments import Segments, SegmentWriter

_CHUNK_BYTES = 1 << 17  # The sort phase holds about one chunk of each spill in memory.
_ROW_BYTES = 100  # What a row takes beside its line, roughly.
_WIDTH = len(Rows._fields)


def write_spill(writer: SegmentWriter, rows: Rows, sizes: list[int]) -> list[Spill]:
    """One spill, or none if there are no rows."""
    if not rows.tokens:
        return []
    ends = list(accumulate([size + _ROW_BYTES for size in sizes], initial=0))
    lasts, stops = [], [0]
    while (start := stops[-1]) < len(sizes):
        lasts.append(rows.tokens[bisect_right(ends, ends[start] + _CHUNK_BYTES, hi=len(sizes)) - 1])
        stops.append(bisect_right(rows.tokens, lasts[-1]))
    blobs = chain.from_iterable(chunk.encode() for chunk in map(rows.cut, stops, stops[1:]))
    pack = writer.add(blobs, compress=max(sizes) > LARGE_ROW_BYTES)
    return [Spill(pack, lasts)]


def within(rows: Rows, span: SortUnit) -> Rows:
    start = bisect_right(rows.tokens, span.after)
    stop = len(rows.tokens) if span.last is None else bisect_right(rows.tokens, span.last)
    return rows if stop - start == len(rows.tokens) else rows.cut(start, stop)


def merged(segments: Segments, span: SortUnit) -> Iterator[Rows]:
    """The rows of a range in order, holding about one chunk of each spill. The merge is stable."""
    readers = [_SpillReader(segments, spill, span) for spill in span.spills]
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


class _SpillReader:
    def __init__(self, segments: Segments, spill: Spill, span: SortUnit) -> None:
        self.buffer = Rows.empty()
        self._segments, self._spill, self._span = segments, spill, span
        self._next = bisect_right(spill.lasts, span.after)
        self._stop = len(spill.lasts)
        if span.last is not None:
            self._stop = min(bisect_left(spill.lasts, span.last) + 1, self._stop)
        self._low = 0

    def refill(self) -> str | None:
        """Return the token up to which the buffer is complete, or None if nothing is unread."""
        if self._next < self._stop and len(self.buffer.tokens) <= self._low:
            chunk = Rows.read(self._segments, self._spill.pack, self._next * _WIDTH)
            self.buffer.extend(within(chunk, self._span))
            self._next += 1
            self._low = len(chunk.tokens) // 2
        return self._spill.lasts[self._next - 1] if self._next < self._stop else None
