"""Chooses where to cut by content, so that an edit moves only the cuts that are near it.

A cut is made in the last quarter of a split's greatest size, at the line with the least hash. A
small edit shifts that window by little, so the same line nearly always wins. After a large edit
the old and the new windows drift until they share a winner, and from there on all cuts agree.
"""

from collections.abc import Mapping

from xxhash import xxh3_64_intdigest

# The hash of a window, and the place in it that was chosen.
Anchor = tuple[int, int]


def anchored(data: bytes, size: int, known: Mapping[int, int]) -> tuple[int, Anchor]:
    """How many bytes of `data` the next split must hold, which is at most `size`."""
    start = size - 1 - size // 4
    code = xxh3_64_intdigest(memoryview(data)[start:size])
    place = known[code] if code in known else _chosen(data[start:size])
    return start + place + 1, (code, place)


def _chosen(window: bytes) -> int:
    """Where the line end lies that comes before the winning line."""
    # JSON objects may stand back to back, with no line ends at all.
    mark = next((end for end in (b"\n", b"\r", b"}{") if end in window), None)
    if mark is None:
        return len(window) - 1
    # If the winning line occurs several times, the stretches between its copies compete next.
    while pieces := window.split(mark)[1:-1]:
        least = min(pieces, key=xxh3_64_intdigest)
        mark = mark + least + mark
        if pieces.count(least) in (1, len(pieces)):
            break
    return window.find(mark)
