"""JSON files, and what JSON Lines shares with them."""

import re
from typing import TYPE_CHECKING, Any

from msgspec import MsgspecError
from msgspec.json import Decoder

from mr_cli.formats.model import BadFileError, Columns, RefusedError
from mr_cli.formats.some_fields import SomeFields
from mr_cli.formats.text import with_lf

if TYPE_CHECKING:
    from mr_cli.formats.fields import Fields

FAILURES = (MsgspecError, ValueError, RecursionError, BadFileError)
_space = re.compile(r"[ \t\r\n]*").match
_SHOWN = 24  # How many characters an error quotes on each side of the fault.


def fields_of(columns: Columns | None, lines: bool) -> "Fields | None":
    if not columns:
        return None
    from mr_cli.formats.fields import Fields

    return Fields(columns, lines)


class Documents:
    """Reads files that are one JSON value each."""

    def __init__(self, columns: Columns | None, names: frozenset[str] | None = None) -> None:
        self._some = None if names is None else SomeFields(names)
        self._fields = fields = fields_of(columns, lines=False)
        # msgspec, because orjson turns long integers into floats.
        self._decode = fields.rows if fields else Decoder().decode

    def value(self, text: str) -> object:
        """With COLUMNS, an object gives a row, and an array of objects gives a list of rows."""
        if self._some and (record := self._some.document(text)) is not None:
            return record
        fields = self._fields
        try:
            return self._decode(text)
        except FAILURES:
            text = with_lf(text)
        if not text.strip():
            raise BadFileError("invalid JSON: the file is empty.")
        start = after_space(text, 0)
        value, end = parsed(text, start)
        if (end := after_space(text, end)) < len(text):
            if _starts_value(text, end):
                # A value on each line shows a wrong FORMAT. Anything else may be one damaged file.
                failure = RefusedError if _is_one_line(text[start:end]) else BadFileError
                raise failure('this file holds several JSON values. Set FORMAT = "jsonl".')
            raise invalid(text, end, "Extra data", 0)
        if not fields:
            return value
        exact = parsed(text, start, exact=True)[0] if fields.exact else value
        if type(value) is list:
            return list(map(fields.row, value, exact))
        return fields.row(value, exact)


def parsed(text: str, start: int, line: int = 0, exact: bool = False) -> tuple[Any, int]:
    """The value at `start`, and its end. In JSON Lines, `line` is the number of its first line.

    This uses Python's parser, which says where a fault is, and reads the NaN that Python writes.
    With `exact`, a float stays the text that it was written as.
    """
    import json

    try:
        return json.JSONDecoder(parse_float=str if exact else None).raw_decode(text, start)
    except json.JSONDecodeError as error:
        raise invalid(text, error.pos, error.msg.removesuffix(" at"), line, start) from None
    except ValueError:
        raise RefusedError("an integer is too long for Python. Put it in quotes.", line) from None
    except RecursionError:
        reason = 'the JSON is nested too deep. Flatten it, or parse it yourself from "text".'
        raise RefusedError(reason, line) from None


def invalid(text: str, at: int, problem: str, line: int, start: int = 0) -> BadFileError:
    """The error for a fault at `at`, in the value at `start`. `line` is 0 for a whole JSON file.

    For JSON Lines the message holds no line number, since it is stored, and its split may move.
    """
    if at == len(text):
        at, problem = len(text.rstrip()), "the value is cut short"
    begin = text.rfind("\n", 0, at) + 1
    where, below = f"column {at - begin + 1}", text.count("\n", start if line else 0, at)
    if not line:
        where = f"line {below + 1}, {where}"
    elif below:
        where = f"{where}, {below} line{'s' * (below > 1)} further on"
    if line and below and text.startswith("\n{", end := text.index("\n", start)):
        # The parser has run on into the next record, so the fault is where the first line ends.
        own = text[text.rfind("\n", 0, start) + 1 : end]
        return invalid(own, len(own), problem, line)
    shown = text[max(begin, at - _SHOWN) : at] + text[at : at + _SHOWN].partition("\n")[0]
    return BadFileError(f"invalid JSON at {where}: {problem}, in {shown.strip()!r}.")


def after_space(text: str, start: int) -> int:
    found = _space(text, start)
    return found.end() if found else start


def _is_one_line(text: str) -> bool:
    return "\n" in text and "\n" not in text.rstrip()


def _starts_value(text: str, start: int) -> bool:
    if text[start] not in "{[" and not text[:start].rstrip(" \t").endswith("\n"):
        return False
    try:
        parsed(text, start)
    except BadFileError:
        return False
    return True
