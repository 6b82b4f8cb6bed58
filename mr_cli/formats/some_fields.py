"""Decoding only some fields of JSON objects, where the rest are known to be of no consequence."""

import sys
from contextlib import suppress
from typing import Any, TypedDict

from msgspec import MsgspecError
from msgspec.json import Decoder, encode


class SomeFields:
    """Each method gives None unless decoding every field would have succeeded too.

    The caller then decodes them all, so each fault is found and worded in one place. msgspec checks
    the syntax of what it skips, but neither its bytes nor the length of its integers.
    """

    def __init__(self, names: frozenset[str]) -> None:
        kinds = {}
        for name in names:
            # msgspec matches keys with the UTF-8 form that a string has cached, and takes a name
            # that has none for "". Encoding it makes that form. A name with a lone surrogate has
            # none, but msgspec refuses all JSON that has such a key.
            with suppress(UnicodeEncodeError):
                encode(name)
                kinds[name] = Any
        record: Any = TypedDict("record", kinds, total=False)  # type: ignore[misc]
        self._decoder = Decoder(record | list)

    def document(self, text: str) -> Any:
        try:
            return None if _may_have_long_integer(text) else self._decoder.decode(text)
        except (MsgspecError, ValueError, RecursionError):
            return None

    def lines(self, data: bytes) -> list[Any] | None:
        try:
            if not data.isascii():
                data.decode()
            return None if _may_have_long_integer(data) else self._decoder.decode_lines(data)
        except (MsgspecError, ValueError, RecursionError):
            return None


def _may_have_long_integer(text: str | bytes) -> bool:
    """One that is too long for Python must fill a whole block of half that length."""
    if block := sys.get_int_max_str_digits() // 2:
        for start in range(0, len(text) - block + 1, block):
            if text[start : start + 1].isdigit() and text[start : start + block].isdigit():
                return True
    return False
