"""Tells a row of values from a row of column names."""

import re
from collections.abc import Sequence
from itertools import pairwise

from mr_cli.formats.csv import spellings

_NUMBERS = frozenset({"amount", "year", "whole"})
_starts_as_date = re.compile(r"\d{1,4}([-/.])(?:\d\d?|[^\W\d]{3,})\1\d{2,4}(?![\d.,])").match
_CODE = re.compile(r"^[A-Z]{3} | ?(?:CR|DR|Cr|Dr|[A-Z]{3})$")


def are_values(first: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether a row has a date or number with its like below it, or with nothing below it.

    Dates and years above counts are names, as in a table with a column for each day.
    """
    kinds = [_kind(cell) for cell in first]
    under = [
        {_kind(row[at]) for row in below if at < len(row) and row[at]} if kind else set()
        for at, kind in enumerate(kinds)
    ]
    # Such a table may have days that are still to be filled in.
    filled = any(found for kind, found in zip(kinds, under) if kind in ("date", "time"))
    numbered = _are_numbered(first, kinds)
    for kind, found in zip(kinds, under):
        if kind in ("date", "time"):
            if kind in found or not filled:
                return True
        elif kind == "year":
            if found == {"year"}:
                return True
        elif kind == "amount" or (kind == "whole" and not numbered):
            if found & _NUMBERS or not found:
                return True
    return False


def _kind(cell: str) -> str | None:
    if len(cell) > 60 or not any(map(str.isdecimal, cell)):
        return None
    if _starts_as_date(cell) or any(spellings.moments(cell)):
        return "date"
    if cell.isdecimal():
        return "year" if len(cell) == 4 and "1700" <= cell < "2200" else "whole"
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
