"""Chooses where to cut by content, so that an edit moves only the cuts that are near it.

The window is the last quarter of the longest allowed split. The cut is made there, before the line
with the least hash. A small edit shifts the window a little, so the same line nearly always wins.
After a large edit, old and new cuts differ until two windows share a winner, and then agree again.
"""

from collections.abc import Mapping

from xxhash import xxh3_64_intdigest

# The hash of a window, and the offset in it of the cut. A later run need not search it again.
Anchor = tuple[int, int]
_WINDOWS_IN_A_SPLIT = 4  # A wider window keeps more cuts in place, but makes splits less even.


def anchored(data: bytes, size: int, known: Mapping[int, int]) -> tuple[int, Anchor]:
    """The least length of the next split, at most `size`. `known` has earlier anchors."""
    start = size - 1 - size // _WINDOWS_IN_A_SPLIT
    code = xxh3_64_intdigest(memoryview(data)[start:size])
    place = known[code] if code in known else _chosen(data[start:size])
    return start + place + 1, (code, place)


def _chosen(window: bytes) -> int:
    """Where the line end lies that comes before the winning line."""
    # JSON objects may stand back to back, with no line ends at all.
    mark = next((end for end in (b"\n", b"\r", b"}{") if end in window), None)
    if mark is None:
        return len(window) - 1
    # If the winning line occurs several times, hash the text between its copies to pick one.
    while pieces := window.split(mark)[1:-1]:
        least = min(pieces, key=xxh3_64_intdigest)
        mark = mark + least + mark
        if pieces.count(least) in (1, len(pieces)):
            break
    return window.find(mark)
