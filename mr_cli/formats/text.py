"""Bytes to text, and text to lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from functools import cache
from io import IncrementalNewlineDecoder
from typing import Any

import webencodings

from mr_cli.formats.model import THIS_INPUT, BadFileError, Reading, Starts

# The size of a chunk of records that is parsed in one go. As objects they take ten times as much,
# and must still leave room in a core's own cache for the keys that they are grouped by.
PARSE_CHUNK = 1 << 14
_LONE_CR = re.compile(rb"\r(?!\n)")
# In transcoded text, this stands for a bad byte: its value and its encoding, between surrogates.
_BAD_BYTE_MARKER = re.compile(rb"\xed\xb3\xbf([0-9A-F]{2})([\w-]+)\xed\xb3\xbf").match
# `webencodings` removes a byte-order mark itself, so use codecs that do not look for one.
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le"}
# Lines are long if the first _SAMPLE bytes hold fewer than _FEW_LINES: see `count_lines`.
_SAMPLE, _FEW_LINES = 4096, 64
# Matches text that opens with four Latin letters in UTF-16, or whose first LF is half of a UTF-16
# line end. It does not match the runs of NULs that a crash leaves in a log.
_UTF16 = re.compile(
    rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}|(?:(?!\0\0)[^\n]{2})*+(?:\n\0(?!\0\0)|(?<=\0\r)\0\n)"
).match


class Decoder:
    """Decodes by the byte-order mark, or else by ENCODING."""

    HEAD = 1 << 12  # How many of a file's first bytes are searched for signs of UTF-16.

    def __init__(self, reading: Reading, encoding: str) -> None:
        # The CSV reader has a surer test for UTF-16 without a mark: NULs in the header.
        self._is_csv = reading.format == "csv"
        # Python's names, not the web's: those lack "latin-1" and take "ascii" for Windows-1252.
        name = codecs.lookup(encoding).name
        name = _UNMARKED.get(name, name)
        self._encoding = webencodings.Encoding(name, codecs.lookup(name))
        self._errors = errors = reading.encoding_errors
        # The readers of lines and JSON apply ENCODING_ERRORS to UTF-8 themselves.
        self._repairs = self._is_csv and errors != "strict"

    def text(self, data: bytes) -> str:
        self._check_head(data)
        try:
            text: str = webencodings.decode(data, self._encoding, errors=self._errors)[0]
        except UnicodeDecodeError as error:
            raise _undecodable(error, self._encoding_for(data), 1) from None
        return text

    def utf8(self, data: bytes) -> bytes:
        """The same text in UTF-8. Data that is UTF-8 already is not checked for bad bytes."""
        start = self.utf8_start(data)
        return b"".join(self.transcode([data])) if start is None else data[start:]

    def utf8_start(self, data: bytes) -> int | None:
        """Where the text starts, after any byte-order mark. None if it must be transcoded."""
        self._check_head(data)
        if self._repairs or self._encoding_for(data) != "utf-8":
            return None
        return len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0

    def transcode(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The same text in UTF-8, where no line-end byte lies inside a character.

        A bad byte becomes a marker that is not valid UTF-8 either, so only its record is bad.
        """
        errors = _marking(self._encoding.name) if self._errors == "strict" else self._errors
        decoder = webencodings.IncrementalDecoder(self._encoding, errors=errors)
        surrogates = errors if errors == "surrogateescape" else "surrogatepass"
        try:
            for chunk in chunks:
                yield decoder.decode(chunk).encode(errors=surrogates)
            yield decoder.decode(b"", final=True).encode(errors=surrogates)
        except UnicodeDecodeError as error:  # Not every handler can mend every fault.
            raise BadFileError(_reason(error.object[error.start], error.encoding)) from None

    def _check_head(self, data: bytes) -> None:
        """UTF-16 without a mark, and UTF-32, can decode without an error into text full of NULs."""
        if data.find(0, 0, self.HEAD) < 0:
            return
        if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            raise BadFileError("this is UTF-32, which is not supported. Save it as UTF-8.", 1)
        if self._is_csv or self._encoding_for(data).startswith("utf-16"):
            return
        if found := _UTF16(data, 0, self.HEAD):
            order = "le" if found[0].endswith(b"\0") else "be"
            raise BadFileError(
                "this looks like UTF-16 without a byte-order mark. If it is, set "
                f'ENCODING = {{{THIS_INPUT}: "utf-16-{order}"}}, or ENCODING = "utf-16-{order}" '
                'if every input is. If not, set FORMAT = "bytes".',
                1,
            )

    def _encoding_for(self, data: bytes) -> str:
        name: str = webencodings.decode(data[:3], self._encoding)[1].name
        return name


@cache
def _marking(encoding: str) -> str:
    """The name of an error handler that writes what `_BAD_BYTE_MARKER` matches."""

    def mark(error: Any) -> tuple[str, int]:
        name = encoding if error.encoding == "charmap" else error.encoding
        return f"\udcff{error.object[error.start]:02X}{name}\udcff", error.end

    codecs.register_error(f"mrun.{encoding}", mark)
    return f"mrun.{encoding}"


def from_utf8(data: bytes, first_line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError:
        offset, reason = bad_byte(data)
        raise BadFileError(reason, first_line + offset) from None


def bad_byte(data: bytes) -> tuple[int, str]:
    """How many lines lie before the first byte that is not UTF-8, and what to say about it."""
    at = len(data)
    try:
        data.decode()
    except UnicodeDecodeError as error:
        at = error.start
    found = _BAD_BYTE_MARKER(data, at)
    reason = _reason(int(found[1], 16), found[2].decode()) if found else _reason(data[at], "utf-8")
    return count_lines(data, at), reason


def _undecodable(error: UnicodeDecodeError, encoding: str, first_line: int) -> BadFileError:
    before = error.object[: error.start].decode(encoding, "ignore")
    reason = _reason(error.object[error.start], encoding)
    return BadFileError(reason, first_line + count_lines(before.encode()))


def _reason(byte: int, encoding: str) -> str:
    # An encoding for all inputs would garble those that are UTF-8, without any error.
    example = "latin-1" if encoding == "cp1252" else "cp1252"
    return (
        f"byte 0x{byte:02X} is not valid {encoding}. Set ENCODING = {{{THIS_INPUT}: "
        f'"{example}"}}, with the encoding that this file was saved in, or for stray bytes set '
        'ENCODING_ERRORS = "replace".'
    )


def count_lines(data: bytes, end: int | None = None) -> int:
    """The number of line ends before `end`."""
    end = len(data) if end is None else end
    if end > PARSE_CHUNK and data.count(b"\n", 0, _SAMPLE) < _FEW_LINES:
        # `replace` searches with memchr, so on a log it takes a fifth of the work of `count`.
        count = len(data) - len(data.replace(b"\n", b"")) - data.count(b"\n", end)
    else:
        count = data.count(b"\n", 0, end)
    return count + len(_LONE_CR.findall(data, 0, end)) if b"\r" in data else count


def line_end(data: bytes, start: int) -> int:
    """Where the line that holds `start` ends."""
    end = data.find(b"\n", start) + 1 or len(data)
    cr = data.find(b"\r", start, end)
    return end if cr < 0 or data.startswith(b"\r\n", cr) else cr + 1


def line_start(data: bytes, least: int) -> int:
    """Where the first line starts that is `least` bytes or more into the data."""
    return line_end(data, least - 1)


def chunks(data: bytes, starts: Starts, size: int = PARSE_CHUNK) -> Iterator[bytes]:
    """The data in chunks of whole records."""
    start = 0
    while start < len(data):
        end = starts(data, start + size) if len(data) - start > size else len(data)
        yield data[start:end]
        start = end


def with_lf(text: str) -> str:
    return IncrementalNewlineDecoder(None, True).decode(text, True) if "\r" in text else text


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this does not split at U+2028 or a form feed."""
    found = with_lf(text).split("\n")
    if not found[-1]:
        found.pop()
    return found
