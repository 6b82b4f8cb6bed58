"""JSON and JSON Lines."""

import re
from collections.abc import Iterable, Iterator
from io import BytesIO

from msgspec import MsgspecError
from msgspec.json import Decoder

from mr_cli.formats.cutting import take
from mr_cli.formats.model import Bad, BadFileError, Cursor, Peek, RefusedError
from mr_cli.formats.text import batches, from_utf8, split_lines, with_lf

# msgspec, because orjson turns long integers into floats.
_decode = Decoder().decode
_FAILURES = (MsgspecError, ValueError, RecursionError)
_HEAD = 1 << 12
_SPREAD = re.compile(rb"\s*+(?:(?:\[ *\{?|\{)|\[ *\{[^\r\n]*,)[ \t]*[\r\n]").match
_OBJECTS = re.compile(rb"(\s*)\[\s*\{").match


def document(text: str) -> object:
    try:
        return _decode(text)
    except _FAILURES:
        pass
    try:
        return _second_opinion(with_lf(text), None)
    except BadFileError:
        lines = [line for line in split_lines(text[: _HEAD << 8]) if line.strip()][:2]
        if len(lines) == 2 and all(map(_is_json, lines)):
            reason = 'this file holds a JSON value on each line. Set FORMAT = "jsonl".'
            raise RefusedError(reason) from None
        raise


def refuse_document(peek: Peek, start: int) -> None:
    """Stop if what should be JSON Lines is one indented value, or one array of objects."""
    head = peek(start, _HEAD)
    whole = bool(_SPREAD(head))
    if not whole and (found := _OBJECTS(head)):
        end = take(peek, start, 1, found.end(1) + 1, None)[1]
        whole = not peek(start + end, _HEAD).strip()
    if whole:
        reason = 'this file is one JSON array or object, not a value a line. Set FORMAT = "json".'
        raise RefusedError(reason, 1)


def values(data: bytes, line: int, cursor: Cursor, bad: Bad) -> Iterator[Iterable[object]]:
    failed: list[bool] = []
    for batch in batches(data):
        lines = batch.splitlines() if b"\r" in batch else BytesIO(batch).readlines()
        rest = cursor.follow(lines, range(line, line + len(lines)))
        yield _until_failure(rest, failed)
        while failed:
            failed.clear()
            number = cursor.line() or line
            found = _rejected(from_utf8(lines[number - line], number), number, bad)
            cursor.count -= not found
            yield found
            yield _until_failure(rest, failed)
        line += len(lines)


def _rejected(text: str, line: int, bad: Bad) -> list[object]:
    """The value, if there is one after all, of a line that msgspec would not read."""
    try:
        return [_second_opinion(text.rstrip("\n"), line)] if text.strip() else []
    except RefusedError:
        raise
    except BadFileError as error:
        reason = error.reason
    bad(line, reason)
    return []


def _until_failure(lines: Iterator[bytes], failed: list[bool]) -> Iterator[object]:
    try:
        yield from map(_decode, lines)
    except _FAILURES:
        failed.append(True)


def _second_opinion(text: str, line: int | None) -> object:
    """Python's parser says where a fault is, and reads the NaN that Python itself writes."""
    import json

    try:
        return json.loads(text)
    except json.JSONDecodeError as error:
        if not text.strip():
            raise BadFileError("invalid JSON: the file is empty.") from None
        where = f"column {error.colno}" if line else f"line {error.lineno}, column {error.colno}"
        raise BadFileError(f"invalid JSON at {where}: {error.msg.removesuffix(' at')}.") from None
    except ValueError:
        raise RefusedError("an integer is too long for Python. Put it in quotes.", line) from None
    except RecursionError:
        reason = 'the JSON is nested too deep. Flatten it, or parse it yourself from "text".'
        raise RefusedError(reason, line) from None


def _is_json(text: str) -> bool:
    try:
        _second_opinion(text, None)
    except BadFileError:
        return False
    return True
