"""The keys that a word on the command line may mean, the likeliest first."""

import ast
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import islice, product
from typing import Any

from mr_cli.keys import Key, token

_MOST = 500
_WORDS = {"null": None, "none": None, "true": True, "false": False}


def candidates(word: str) -> list[Key]:
    keys = _scalars(word)
    parsers: tuple[Callable[[str], Any], ...] = (json.loads, ast.literal_eval)
    for parse in parsers if word.startswith(("[", "(", '"', "'", "b'")) else ():
        with suppress(ValueError, SyntaxError, TypeError):
            keys += _variants(parse(word))
    for separator in (",", "/"):
        parts = [_scalars(part.strip()) for part in word.split(separator)]
        keys += islice(product(*parts), _MOST)
    distinct: dict[str, Key] = {}
    for key in keys:
        with suppress(ValueError):
            distinct.setdefault(token(key), key)
    return list(distinct.values())


def _scalars(word: str) -> list[Key]:
    found = [_WORDS[word.lower()]] if word.lower() in _WORDS else []
    numbers = _parsed(word, Decimal, float)
    # 007 is more likely a name than the number 7.
    exact = bool(numbers) and str(numbers[0]) == word
    return [*numbers * exact, *_variants(word), *found, *numbers]


def _variants(value: Any) -> list[Key]:
    """JSON spells dates and bytes as text, and Decimal as a float."""
    if isinstance(value, list | tuple):
        return list(islice(product(*map(_variants, value)), _MOST))
    if isinstance(value, str):
        return [value, *_parsed(value, date.fromisoformat, datetime.fromisoformat, str.encode)]
    return [value, Decimal(str(value))] if isinstance(value, float) else [value]


def _parsed(word: str, *parsers: Callable[[str], Any]) -> list[Any]:
    found = []
    for parse in parsers:
        with suppress(ValueError, ArithmeticError):
            found.append(parse(word))
    return found
