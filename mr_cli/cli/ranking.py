"""`mrun show --top`: the results with the largest numbers."""

from collections.abc import Iterator
from decimal import Decimal
from heapq import nlargest
from itertools import chain
from operator import itemgetter
from typing import Any, NamedTuple

from mr_cli.base.errors import UsageError, suggestion
from mr_cli.base.text import listed
from mr_cli.outputs.lines import parse
from mr_cli.outputs.parts import part_tables
from mr_cli.store.results import Snapshot

_NUMBERS = (int, Decimal)


class Ranking(NamedTuple):
    field: str | None  # The field that was compared, if the values are dicts.
    sizes: list[Any]
    lines: list[bytes]


def rank(snapshot: Snapshot, count: int, field: str | None) -> Ranking:
    """The `count` largest results, with ties in key order. It reads one page at a time."""
    fields = _number_fields(snapshot)
    if field is None and len(fields) > 1:
        raise UsageError(f"choose a field with --by: {listed(fields, 10)}")
    if field is None and fields:
        field = fields[0]
    top = nlargest(count, _sized(snapshot, field), key=itemgetter(0))
    if snapshot.rows and not top:
        what = f"in {field}.{suggestion(field, fields)}" if field else "to rank by"
        raise UsageError(f"no result of {snapshot.job} has a number {what}")
    return Ranking(field, [size for size, _ in top], [line for _, line in top])


def _lines(snapshot: Snapshot) -> list[Iterator[list[bytes]]]:
    """Those of the results or, for each table of `reduce_table`, those of its rows."""
    if snapshot.parts:
        return [table.row_lines() for table in part_tables(snapshot).values()]
    return [snapshot.lines()]


def _number_fields(snapshot: Snapshot) -> list[str]:
    """The fields that hold a number in some result of the first page."""
    first = [row for lines in _lines(snapshot) for row in parse(next(lines, []))]
    values = [row["value"] for row in first]
    items = (item for value in values if type(value) is dict for item in value.items())
    return list(dict.fromkeys(field for field, inner in items if type(inner) in _NUMBERS))


def _sized(snapshot: Snapshot, field: str | None) -> Iterator[tuple[Any, bytes]]:
    for lines in chain.from_iterable(_lines(snapshot)):
        for row, line in zip(parse(lines), lines):
            size = row["value"]
            if field is not None:
                size = size.get(field) if type(size) is dict else None
            if type(size) in _NUMBERS:
                yield size, line
