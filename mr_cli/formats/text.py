"""Bytes to text, and text to lines."""

import codecs
import re
from collections.abc import Iterable, Iterator
from io import IncrementalNewlineDecoder

import webencodings

from mr_cli.formats.model import BadFileError, Cursor, Reading

# What is parsed at one go: small enough to stay in the processor's cache.
BATCH = 1 << 16
_LONE_CR = re.compile(rb"\r(?!\n)")
# The mark is dealt with before the codec runs, so name codecs that do not look for one.
_UNMARKED = {"utf-8-sig": "utf-8", "utf-16": "utf-16-le"}
HEAD = 1 << 12
# Opens with four Latin letters in UTF-16, or its first LF is half of a UTF-16 line end.
# The runs of NULs that a crash leaves in a log are neither.
_UTF16 = re.compile(
    rb"(?:[^\0]\0){4}|(?:\0[^\0]){4}|(?:(?!\0\0)[^\n]{2})*+(?:\n\0(?!\0\0)|(?<=\0\r)\0\n)"
).match


class Decoder:
    """Decodes strictly, by the byte-order mark or else by ENCODING."""

    def __init__(self, reading: Reading, encoding: str) -> None:
        self._headed = reading.format == "csv"  # NULs in its header are a surer sign of UTF-16.
        # Python's names, not the web's: those lack "latin-1" and take "ascii" for Windows-1252.
        name = codecs.lookup(encoding).name
        name = _UNMARKED.get(name, name)
        self._encoding = webencodings.Encoding(name, codecs.lookup(name))

    def text(self, data: bytes) -> str:
        self._check_head(data)
        try:
            text: str = webencodings.decode(data, self._encoding, errors="strict")[0]
        except UnicodeDecodeError as error:
            raise _undecodable(error, self._applying(data), 1) from None
        return text

    def utf8(self, data: bytes) -> bytes:
        """The same text in UTF-8. If it is that already, it is checked only when it is read."""
        start = self.utf8_start(data)
        return self.text(data).encode() if start is None else data[start:]

    def utf8_start(self, data: bytes) -> int | None:
        """Where the text starts, if data that opens so is UTF-8 and can be used as it is."""
        self._check_head(data)
        if self._applying(data) != "utf-8":
            return None
        return len(codecs.BOM_UTF8) if data.startswith(codecs.BOM_UTF8) else 0

    def transcode(self, chunks: Iterable[bytes]) -> Iterator[bytes]:
        """The same text in UTF-8, where no line-end byte lies inside a character."""
        decoder = webencodings.IncrementalDecoder(self._encoding, errors="strict")
        line, last = 1, b""
        try:
            for chunk in chunks:
                if data := decoder.decode(chunk).encode():
                    line += count_lines(last + data) - count_lines(last)
                    last = data[-1:]
                    yield data
            yield decoder.decode(b"", final=True).encode()
        except UnicodeDecodeError as error:
            raise _undecodable(error, decoder.encoding.name, line) from None

    def _check_head(self, data: bytes) -> None:
        """UTF-16 without a mark, and UTF-32, can decode without an error into text full of NULs."""
        if data.find(0, 0, HEAD) < 0:
            return
        if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
            raise BadFileError("this is UTF-32, which is not supported. Save it as UTF-8.", 1)
        if self._headed or self._applying(data).startswith("utf-16"):
            return
        if found := _UTF16(data, 0, HEAD):
            order = "le" if found[0].endswith(b"\0") else "be"
            raise BadFileError(
                "this looks like UTF-16 without a byte-order mark. "
                f'If it is, set ENCODING = "utf-16-{order}"; if not, set FORMAT = "bytes".',
                1,
            )

    def _applying(self, data: bytes) -> str:
        name: str = webencodings.decode(data[:3], self._encoding)[1].name
        return name


def from_utf8(data: bytes, first_line: int) -> str:
    try:
        return data.decode()
    except UnicodeDecodeError as error:
        raise _undecodable(error, "utf-8", first_line) from None


def _undecodable(error: UnicodeDecodeError, encoding: str, first_line: int) -> BadFileError:
    before = error.object[: error.start].decode(encoding, "ignore")
    return BadFileError(
        f"byte 0x{error.object[error.start]:02X} is not valid {encoding}. "
        'Set ENCODING to the encoding that the file was saved in, such as "cp1252" or "latin-1".',
        first_line + count_lines(before.encode()),
    )


def count_lines(data: bytes, end: int | None = None) -> int:
    """The number of line ends before `end`."""
    end = len(data) if end is None else end
    count = data.count(b"\n", 0, end)
    return count + len(_LONE_CR.findall(data, 0, end)) if b"\r" in data else count


def line_end(data: bytes, start: int) -> int:
    """Where the line that holds `start` ends."""
    end = data.find(b"\n", start) + 1 or len(data)
    cr = data.find(b"\r", start, end)
    return end if cr < 0 or data.startswith(b"\r\n", cr) else cr + 1


def batches(data: bytes) -> Iterator[bytes]:
    """Runs of whole lines."""
    start = 0
    while len(data) - start > BATCH:
        end = line_end(data, start + BATCH)
        yield data[start:end]
        start = end
    yield data[start:]


def with_lf(text: str) -> str:
    return IncrementalNewlineDecoder(None, True).decode(text, True) if "\r" in text else text


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this does not split at U+2028 or a form feed."""
    found = with_lf(text).split("\n")
    if not found[-1]:
        found.pop()
    return found


def lines(data: bytes, line: int, cursor: Cursor) -> Iterator[Iterator[str]]:
    for batch in batches(data):
        found = split_lines(from_utf8(batch, line))
        yield cursor.follow(found, range(line, line + len(found)))
        line += len(found)
