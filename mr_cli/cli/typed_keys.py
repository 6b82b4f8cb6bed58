"""Finding the key that a word on the command line means."""

import ast
import json
from collections.abc import Callable
from contextlib import suppress
from datetime import date, datetime
from decimal import Decimal
from itertools import islice, product
from typing import Any

from mr_cli.base.errors import MrunError, suggestion
from mr_cli.base.text import listed
from mr_cli.outputs import lines
from mr_cli.store.keys import Key, token
from mr_cli.store.results import Snapshot

_MOST = 500  # A word with many commas could mean very many tuples. Only so many are tried.
_NEAR_PAGES = 4  # Searched for similar keys, on each side of where the key would be.
_WORDS = {"null": None, "none": None, "true": True, "false": False}


def result_of(snapshot: Snapshot, word: str) -> tuple[Key, bytes] | None:
    """The likeliest key that has a result, with its line."""
    return next(((k, line) for k in candidates(word) if (line := snapshot.line(token(k)))), None)


def unknown_key(snapshot: Snapshot, word: str) -> MrunError:
    """The error for a missing key. Only nearby pages are searched for a key to suggest."""
    near: set[int] = set()
    for key in candidates(word):
        page = snapshot.page_of(token(key))
        at = snapshot.pages.index(page) if page else len(snapshot.pages)
        near.update(range(at - _NEAR_PAGES, at + _NEAR_PAGES + 1))
    pages = [page for at, page in enumerate(snapshot.pages) if at in near]
    rows = (row for some in snapshot._replace(pages=pages).lines() for row in lines.parse(some))
    words = [_word(row["key"]) for row in rows]
    longer = [other for other in words if word.lower() in other.lower()]
    hint = suggestion(word, words) or suggestion(word, longer, cutoff=0)
    hint = hint or (f" Its keys are like {listed(words[:3])}." if words else "")
    return MrunError(f"{snapshot.job} has no key {word}.{hint}")


def _word(key: Any) -> str:
    """How to type a key that is parsed from JSON."""
    if type(key) is list:
        return ",".join(map(_word, key))
    return "null" if key is None else lines.cell(key)


def candidates(word: str) -> list[Key]:
    """The keys that the word may mean, the likeliest first."""
    keys = _scalars(word)
    parsers: tuple[Callable[[str], Any], ...] = (json.loads, ast.literal_eval)
    for parse in parsers if word.startswith(("[", "(", '"', "'", "b'")) else ():
        with suppress(ValueError, SyntaxError, TypeError, RecursionError):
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
    """The keys that this JSON may stand for, since it has no dates, bytes or decimals."""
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
