"""Finds where records end in UTF-8 bytes, without parsing them."""

import re
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.formats.anchors import anchored
from mr_cli.formats.model import BadFileError, Peek, RefusedError, Split, Starts
from mr_cli.formats.text import count_lines, line_end

MAX_ROW = 256 << 20  # The limit that docs/formats.md states for one record.
_SLACK = 1 << 12  # Bytes read past the wanted size, so that one read mostly finds the record's end.


class Quotes:
    """Tells whether a place in a CSV file lies inside a quoted cell.

    Consider each run of consecutive quotes. One of even length changes nothing. An odd one at the
    start of a cell opens or closes a quoted cell. Any other odd one closes a cell or is plain text
    (`24" monitor`), and either way what follows it is outside quotes. So it is enough to count the
    quotes after the last run of that third kind, which is seldom far back.
    """

    def __init__(self, separator: str, spaced: bool) -> None:
        starts = re.escape(separator) + '\r\n"'
        first = f'(?:[^{starts} ] *+|" ++)"' if spaced else f'"(?<=[^{starts}]")'
        self._last_exit = re.compile(f'(?s).*{first}(?:"")*+(?!")'.encode()).match
        self.rest_of_cell = re.compile(rb'[^"]*+(?:""[^"]*+)*+"').match

    def inside(self, data: bytes, start: int, end: int, was_inside: bool = False) -> bool:
        """Requires `start` and `end` to be the bounds of lines."""
        end = data.rfind(b'"', start, end) + 1
        if found := self._last_exit(data, start, max(start, end)):
            start, was_inside = found.end(), False
        return was_inside != data.count(b'"', start, end) % 2


def unclosed_quote(first: bytes, line: int) -> BadFileError:
    """`first` is the row's first line."""
    advice = 'If quotes are just text in this file, set DIALECT = {"quote": None}.'
    if b'\\"' in first:
        advice = 'If a backslash escapes quotes, set DIALECT = {"escape": "\\\\"}.'
    return BadFileError(
        'a quote in this row is never closed. Close it, and write a quote inside a cell as "". '
        + advice,
        line,
    )


def in_memory(data: bytes) -> Peek:
    return lambda offset, length: data[offset : offset + length]


def take(
    peek: Peek,
    offset: int,
    line: int,
    size: int,
    quotes: Quotes | None,
    starts: Starts | None = None,
) -> tuple[bytes, int]:
    """Bytes from `offset` on, and where in them the first record ends that reaches `size`."""
    wanted = size + _SLACK
    return _filled(peek, offset, line, size, quotes, starts, peek(offset, wanted), wanted)


def _filled(
    peek: Peek,
    offset: int,
    line: int,
    size: int,
    quotes: Quotes | None,
    starts: Starts | None,
    data: bytes,
    wanted: int,
) -> tuple[bytes, int]:
    """Like `take`, where `data` is `peek(offset, wanted)`. It reads more until a record ends."""
    most = max(wanted, size + MAX_ROW + 2)
    while True:
        end, unclosed = (starts(data, size), False) if starts else _record_end(data, size, quotes)
        # An end at the very last byte read is not sure: a CR there may be followed by an LF.
        if end < wanted or wanted == most:
            break
        del data
        wanted = min(wanted * 2, most)
        data = peek(offset, wanted)
    if unclosed or end > MAX_ROW:
        start = _record_start(data, size, quotes)
        line += count_lines(data, start)
        if unclosed and end < wanted:
            raise unclosed_quote(data[start : line_end(data, start)], line)
        if end - start - data.count(b"\n", end - 1, end) > MAX_ROW:
            what = "row" if quotes else "record" if starts else "line"
            raise RefusedError(
                f"this {what} is over the limit of {MAX_ROW >> 20} MiB. "
                + ("Look for a quote that is never closed. " if unclosed else "")
                + 'If the file is one record, set FORMAT to "json", "text" or "path".',
                line,
            )
    return data, end


def _record_end(data: bytes, size: int, quotes: Quotes | None) -> tuple[int, bool]:
    """The first end of a record from `size` on, and whether the data ran out inside a quote."""
    end = line_end(data, size - 1)
    inside = quotes is not None and quotes.inside(data, 0, end)
    while quotes and inside:
        if not (closed := quotes.rest_of_cell(data, end)):
            return len(data), True
        start, end = end, line_end(data, closed.end())
        inside = quotes.inside(data, start, end, True)
    return end, False


def _record_start(data: bytes, size: int, quotes: Quotes | None) -> int:
    """The start of the record that `_record_end` looks at. Slow, so for failures only."""
    start = at = 0
    inside = False
    while (end := line_end(data, at)) < min(size, len(data)):
        inside = quotes is not None and quotes.inside(data, at, end, inside)
        at = end
        start = start if inside else end
    return start


def splits(
    peek: Peek,
    first: Split,
    size: int,
    quotes: Quotes | None,
    starts: Starts | None,
    known: Sequence[Split],
    context_after: Callable[[Split, bytes], tuple[Any, ...]] | None = None,
) -> Iterator[tuple[Split, bytes | None]]:
    """Each split with its bytes, if it is spooled. There is one even if there are no bytes.

    `first` says where to start, and has the fields that all the splits share. `known` are the
    splits of an earlier version of the file, whose anchors and line counts save some searching.
    `context_after` gets a split and bytes that start with it, and gives the next split's context.
    """
    anchors = dict(split.anchor for split in known)
    lines = {
        split.digest: after.first_line - split.first_line
        for split, after in pairwise(known)
        if split.offset + split.length == after.offset
    }
    offset, line = first.offset, first.first_line
    while True:
        data = peek(offset, size + _SLACK)
        least, anchor = anchored(data, size, anchors) if len(data) > size else (size, (0, 0))
        data, end = _filled(peek, offset, line, least, quotes, starts, data, size + _SLACK)
        held = memoryview(data)[:end]
        digest = xxh3_128_digest(held)
        split = first._replace(
            offset=offset, length=end, first_line=line, digest=digest, anchor=anchor
        )
        yield split, bytes(held) if split.spooled else None
        if end == len(data):
            return
        if context_after:
            first = first._replace(context=context_after(split, data))
        offset += end
        line += lines.get(digest) or count_lines(data, end)
