"""Tells a row of values from a row of column names."""

import re
from collections.abc import Sequence
from itertools import pairwise

from mr_cli.formats.csv import spellings
from mr_cli.formats.optional import is_missing

_LONGEST_VALUE = 60  # No date or amount is longer, and the patterns would be slow on prose.
_NUMBERS = frozenset({"amount", "year", "whole"})
_starts_as_date = re.compile(r"\d{1,4}([-/.])(?:\d\d?|[^\W\d]{3,})\1\d{2,4}(?![\d.,])").match
_CODE = re.compile(r"^[A-Z]{3} | ?(?:CR|DR|Cr|Dr|[A-Z]{3})$")
_has_figures = re.compile(r"\d\D+\d").search
# Cents, a time of day, three numbers, or a day and a year.
_is_surely_a_value = re.compile(r"\d[.,]\d\d(?!\d)|\d:\d\d|\d\D+\d+\D+\d|^\d\d?\D+\d{4}").search


def are_values(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether `first` is data: it has a date or number above others of that kind, or above none.

    Dates and years above counts are names, as in a table with a column for each day.
    """
    kinds = [_kind(cell) for cell in first]
    for at, cell in enumerate(first):
        if kinds[at] is None and _is_other_value(cell, [row[at] for row in below if row[at:]]):
            return True
    under = [
        {_kind(row[at]) for row in below if at < len(row) and row[at]} if kind else set()
        for at, kind in enumerate(kinds)
    ]
    # In a table with a column for each day, some of those columns may still be empty.
    filled = any(found for kind, found in zip(kinds, under) if kind in ("date", "time"))
    numbered = _are_numbered(first, kinds)
    for at, (kind, found) in enumerate(zip(kinds, under)):
        if kind in ("date", "time"):
            if kind in found or not filled:
                return True
        elif kind == "year":
            if found == {"year"} or (not below and kinds.count(kind) == 1):
                return True
        elif kind == "share":
            if kind in found or not below:
                return True
        elif kind == "amount" or (kind == "whole" and not numbered):
            if found & _NUMBERS or all(is_missing(row[at]) for row in below if row[at:]):
                return True
    return False


def _is_other_value(cell: str, below: Sequence[str]) -> bool:
    """Judge a spelling that COLUMNS cannot read, such as `35,50 kr` or `5. März 2026`.

    It is a value if a cell below it has the same form, which tells it from a name like `PM2.5`.
    """
    if len(cell) > _LONGEST_VALUE or not _has_figures(cell):
        return False
    if not below:
        return bool(_is_surely_a_value(cell))
    return _form(cell) in map(_form, filter(_has_figures, below))


def _form(cell: str) -> str:
    """The cell with `0` for each number, and `a` for each word."""
    return re.sub(r"[^\W\d]+", "a", re.sub(r"[-+]?\d+(?:[.,' \xa0]\d+)*", "0", cell))


def _kind(cell: str) -> str | None:
    if len(cell) > _LONGEST_VALUE or not any(map(str.isdecimal, cell)):
        return None
    if _starts_as_date(cell) or any(spellings.datetimes(cell)):
        return "date"
    if cell.isdecimal():
        return "year" if len(cell) == 4 and "1700" <= cell < "2200" else "whole"
    if cell.endswith("%") and cell[:-1].isdecimal():
        return "share"
    if ":" in cell and spellings.time_of_day(cell) is not None:
        return "time"
    bare = _CODE.sub("", cell)
    return "amount" if not bare.isdecimal() and any(spellings.numbers(bare)) else None


def _are_numbered(cells: Sequence[str], kinds: Sequence[str | None]) -> bool:
    """Whether columns are named as in `0,1,2`, or in even steps after a word: `shop,10,20,30`."""
    numbers = [int(cell) for cell, kind in zip(cells, kinds) if kind == "whole"]
    if len(numbers) > 1 and numbers == list(range(len(numbers))):
        return True
    steps = {after - before for before, after in pairwise(numbers)}
    return kinds[0] is None and len(numbers) > 2 and len(steps) == 1 and min(steps) > 0
