"""Lines, and with RECORD_START records of several lines."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import compress, count, pairwise

from mr_cli.formats.model import Bad, Cursor, Reading, RefusedError, quoted
from mr_cli.formats.text import bad_byte, chunks, line_end, line_start, split_lines

_UNDECODED = re.compile("[\udc80-\udcff]").search
_MARK = "\ufeff"  # After `cat *.log`, each file's byte-order mark starts a line.


class Lines:
    def __init__(self, reading: Reading) -> None:
        self._errors = reading.encoding_errors
        # A line with a bad byte must still be matched, to find the record that it spoils.
        self._lenient = "surrogateescape" if self._errors == "strict" else self._errors
        pattern = reading.record_start
        self._starts = None if pattern is None else re.compile(pattern).match

    def record_start(self, data: bytes, least: int) -> int:
        """Where the first record starts that is `least` bytes or more into the data."""
        start = line_start(data, least)
        while self._starts and start < len(data):
            end = line_end(data, start)
            line = data[start:end].rstrip(b"\r\n").decode(errors=self._lenient)
            # A line that has no end may be only a part of one.
            if data[end - 1] in b"\r\n" and self._starts(line.removeprefix(_MARK)):
                break
            start = end
        return start

    def refuse_unmatched(self, data: bytes) -> None:
        """Refuse a whole file of several lines, of which RECORD_START matches none."""
        if not self._starts or self.record_start(data, 1) < len(data):
            return
        lines = self._lines(data.decode(errors=self._lenient))
        filled = list(filter(str.strip, lines))
        if len(filled) > 1 and not any(map(self._starts, lines)):
            raise RefusedError(
                "RECORD_START matches the start of no line, so this whole file would be one "
                f"record. Make it match a line such as {quoted(filled[0])}, or leave the file out "
                'of INPUT with a "!" pattern.'
            )

    def records(self, data: bytes, line: int, cursor: Cursor, bad: Bad) -> Iterator[Iterable[str]]:
        for chunk in chunks(data, self.record_start):
            try:
                text, valid = chunk.decode(errors=self._errors), True
            except UnicodeDecodeError:
                text, valid = chunk.decode(errors=self._lenient), False
            lines = self._lines(text)
            records, numbers = self._grouped(lines, line)
            line += len(lines)
            if valid:
                yield cursor.follow(records, numbers)
                continue
            start = 0
            for at in compress(count(), map(_UNDECODED, records)):
                yield cursor.follow(records[start:at], numbers[start:at])
                offset, reason = bad_byte(records[at].encode(errors=self._lenient))
                bad(numbers[at] + offset, reason)
                start = at + 1
            yield cursor.follow(records[start:], numbers[start:])

    def _lines(self, text: str) -> list[str]:
        lines = split_lines(text)
        if self._starts and _MARK in text:
            return [line.removeprefix(_MARK) for line in lines]
        return lines

    def _grouped(self, lines: list[str], first: int) -> tuple[list[str], Sequence[int]]:
        """The records, and the line on which each starts. The first line always starts one."""
        if self._starts and lines:
            starts = [0, *compress(count(1), map(self._starts, lines[1:]))]
            if len(starts) < len(lines):
                records = ["\n".join(lines[a:b]) for a, b in pairwise([*starts, len(lines)])]
                return records, [first + start for start in starts]
        return lines, range(first, first + len(lines))
