"""JSON Lines, and more widely any stream of JSON values: back to back, or spread over lines."""

import re
from codecs import BOM_UTF8
from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any

from msgspec import MsgspecError, Raw, ValidationError
from msgspec.json import Decoder

from mr_cli.formats.cutting import MAX_ROW, in_memory, take
from mr_cli.formats.documents import FAILURES, after_space, fields_of, invalid, parsed
from mr_cli.formats.model import (
    Bad,
    BadFileError,
    Cursor,
    Peek,
    Reading,
    RecordChunks,
    RefusedError,
)
from mr_cli.formats.some_fields import SomeFields
from mr_cli.formats.text import PARSE_CHUNK, bad_byte, count_lines, with_lf

_SAMPLE = 1 << 12  # The bytes read to judge a file's start, or at first to find its last value.
_ARRAY = re.compile(rb"\s*+\[\s*?[{\r\n]").match
# Finds what may be a gap between two values: a line end that is not followed by one of ]},: or the
# middle of }{" where the quote opens a key. `value_start` rules out line ends after one of [{,:
_gaps = re.compile(
    rb'[\r\n](?:[ \t]*+[\r\n])*+(?=[ \t]*+[^\]},:\s])|\}(?= ?\{"[^\]},:\s])'
).finditer
_NEXT_LINE = re.compile(r"\n([ \t]*+)[^\]}\s]")
_UNDECODED = re.compile("[\udc80-\udcff]").search
_decode = Decoder().decode
_decode_raw = Decoder(Raw).decode_lines
# A chunk with a fault is decoded again in smaller ones, and at last value by value. Without the
# middle size, a file with one bad line in a thousand takes three times as long to read.
_SIZES = (PARSE_CHUNK, 2048, 1)


def value_start(data: bytes, least: int) -> int:
    """The first place from `least` on where a value surely starts, or else the data's end."""
    for gap in _gaps(data, least - 1):
        before = gap.start()
        while before and data[before] in b" \t\r\n":
            before -= 1
        if data[before] not in b"[{,:":
            return gap.end()
    return len(data)


def refuse_array(peek: Peek, start: int) -> None:
    """Stop if the whole file is one array of records, which would pass for a single record."""
    if found := _ARRAY(peek(start, _SAMPLE)):
        data, end = take(peek, start, 1, found.end(), None, value_start)
        if not data[end:].strip() and not _are_several(data):
            reason = 'this file is one JSON array, not a value a line. Set FORMAT = "json".'
            raise RefusedError(reason, 1)


def _raw_values(data: bytes) -> list[Raw]:
    """The text of each value. What only Python's parser reads is replaced by as many bytes."""
    data = data.replace(b"NaN", b"111").replace(b"Infinity", b"11111111")
    return _decode_raw(data.replace(b"\\ud", b"\\u0").replace(b"\\uD", b"\\u0"))


def _decode_with_nan(line: bytes) -> object:
    import json

    return json.loads(line.decode())


def _are_several(data: bytes) -> bool:
    try:
        return len(_raw_values(data)) > 1
    except FAILURES:
        return False


def without_unfinished(peek: Peek, size: int) -> int:
    """Where the last value starts, if it is valid as far as it goes but unfinished. Else `size`."""
    length = _SAMPLE
    while True:
        offset = max(0, size - length)
        tail, start = peek(offset, length), 0
        while (following := value_start(tail, start + 1)) < len(tail):
            start = following
        if start or not offset or length >= MAX_ROW:
            break
        length *= 2
    try:
        _raw_values(tail[start:].removeprefix(BOM_UTF8))
    except FAILURES as error:
        if isinstance(error, MsgspecError) and "truncated" in str(error):
            return offset + start
    return size


class JsonLines:
    def __init__(self, reading: Reading) -> None:
        self._errors = reading.encoding_errors
        self._some = None if reading.fields is None else SomeFields(reading.fields)
        self._fields = fields = fields_of(reading.columns, lines=True)
        self._decode_lines = fields.rows if fields else Decoder(dict | list).decode_lines

    def whole(self, data: bytes, cursor: Cursor, bad: Bad) -> RecordChunks:
        refuse_array(in_memory(data), 0)
        return self.records(data, 1, cursor, bad)

    def records(self, data: bytes, line: int, cursor: Cursor, bad: Bad) -> RecordChunks:
        return self._chunks(data, _LineCounter(data, line).line_at, cursor, bad, _SIZES)

    def _chunks(
        self,
        data: bytes,
        line_at: Callable[[int], int],
        cursor: Cursor,
        bad: Bad,
        sizes: Sequence[int],
        offset: int = 0,
    ) -> RecordChunks:
        """`data` starts at `offset` in its split. `line_at` gives the line of such an offset."""
        start = 0
        while start < len(data):
            end = value_start(data, start + sizes[0])
            chunk, first = data[start:end], partial(line_at, offset + start)
            if (values := self._decoded(chunk)) is not None:
                lines: Any = _ValueLines(chunk, first, len(values))
                yield cursor.follow(values, lines)
            elif sizes[1:]:
                yield from self._chunks(chunk, line_at, cursor, bad, sizes[1:], offset + start)
            else:
                yield from self._slowly(chunk, first(), cursor, bad)
            start = end

    def _decoded(self, data: bytes) -> list[Any] | None:
        """The values, or None unless a quick decoder reads them all."""
        if self._some and (records := self._some.lines(data)) is not None:
            return records
        try:
            values: list[Any] = self._decode_lines(data)
            return values
        except FAILURES as error:
            bare = isinstance(error, ValidationError)
        if self._fields or not (bare or b"NaN" in data):
            return None
        # Values without brackets are decoded by the line, or else 555-1234 would be two numbers.
        try:
            return list(map(_decode if bare else _decode_with_nan, data.splitlines()))
        except FAILURES:
            return None

    def _slowly(self, data: bytes, line: int, cursor: Cursor, bad: Bad) -> RecordChunks:
        """Read what msgspec would not. After a fault, go on where the next value seems to start."""
        strict = self._errors == "strict"
        text = with_lf(data.decode(errors="surrogateescape" if strict else self._errors))
        start = counted = 0
        if text.isspace():
            return
        while (start := after_space(text, start)) < len(text):
            line, counted = line + text.count("\n", counted, start), start
            reason = None
            try:
                found, end = self._line(text, start, line)
            except RefusedError:
                raise
            except BadFileError as error:
                reason, end = error.reason, _resumption(text, start)
            if strict and _UNDECODED(text, start, end) and (reason or self._reads_bad_byte(found)):
                reason = bad_byte(text[start:end].encode(errors="surrogateescape"))[1]
            if reason:
                bad(line, reason)
            else:
                yield from self._rows(text, found, line, cursor, bad)
            start = end

    def _reads_bad_byte(self, found: list[tuple[int, Any]]) -> bool:
        """Whether a bad byte matters. msgspec does not look at fields outside COLUMNS either."""
        import json

        if not self._fields:
            return True
        read = [self._fields.picked(value) for _, value in found]
        return bool(_UNDECODED(json.dumps(read, ensure_ascii=False)))

    def _line(self, text: str, start: int, line: int) -> tuple[list[tuple[int, Any]], int]:
        """The values from `start` to the end of a line, each with its offset, and that end."""
        found, at = [], start
        while True:
            value, end = parsed(text, at, line)
            found.append((at, value))
            at = after_space(text, end)
            if at == len(text):
                return found, at
            if "\n" in text[end:at]:
                # An indented value before a closing bracket is a fragment of a faulty one.
                if text[at] in "]}," and text[start - 1 : start] in (" ", "\t"):
                    raise invalid(text, at, "Extra data", line, start)
                return found, end
            if text[at] in ",:]}" or (at == end and text[end - 1] not in "]}"):
                raise invalid(text, at, "Extra data", line, start)

    def _rows(
        self, text: str, found: list[tuple[int, Any]], line: int, cursor: Cursor, bad: Bad
    ) -> RecordChunks:
        fields, counted = self._fields, found[0][0]
        for start, value in found:
            line, counted = line + text.count("\n", counted, start), start
            try:
                if fields:
                    exact = parsed(text, start, exact=True)[0] if fields.exact else value
                    value = fields.row(value, exact)
            except BadFileError as error:
                bad(line, error.reason)
            else:
                yield cursor.follow([value], [line])


def _resumption(text: str, start: int) -> int:
    """The end of the faulty value at `start`: the next line that is not indented under it."""
    indent = start - text.rfind("\n", 0, start) - 1
    later = (found for found in _NEXT_LINE.finditer(text, start) if len(found[1]) <= indent)
    return next((found.start() for found in later), len(text))


class _LineCounter:
    """Counts lines only when one is asked for, which is mostly for an error."""

    def __init__(self, data: bytes, first: int) -> None:
        self._data, self._first = data, first
        self._offset, self._line = 0, first

    def line_at(self, offset: int) -> int:
        if offset < self._offset:
            self._offset, self._line = 0, self._first
        self._line += count_lines(self._data[self._offset : offset])
        self._offset = offset
        return self._line


class _ValueLines:
    """The line on which each value of some valid JSON starts, found on first use."""

    def __init__(self, data: bytes, first: Callable[[], int], count: int) -> None:
        self._data, self._first, self._count = data, first, count

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, at: int) -> int:
        return self._lines[at]

    @cached_property
    def _lines(self) -> list[int]:
        counter, lines, end = _LineCounter(self._data, self._first()), [], 0
        for value in _raw_values(self._data):
            start = end
            while self._data[start] in b" \t\r\n":
                start += 1
            lines.append(counter.line_at(start))
            end = start + len(value)
        return lines
