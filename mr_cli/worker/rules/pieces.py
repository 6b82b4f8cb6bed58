"""The rule of `map_table`: it must not matter how an input is cut into pieces."""

from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.keys import Key, label, token
from mr_cli.store.parts import ONLY_TABLE
from mr_cli.worker.map.readers import SplitReader
from mr_cli.worker.map.table_mapper import SplitRows, pairs_of
from mr_cli.worker.reduce.part_reducer import tables_of
from mr_cli.worker.rules.expressions import TableCombining
from mr_cli.worker.rules.likeness import alike, largest_fraction
from mr_cli.worker.rules.trying import NoAnswerError, refusal, renamed, text_of, tried
from mr_cli.worker.tables.frames import Frame, joined

_ROWS = 32
# The sample is repeated to make a frame of so many rows. Repeats show `unique`, and the length
# shows a `head` of up to 100 rows.
_WHOLE_ROWS = 128
_GROWTH = 16  # Of the sample, while `map_table` gives nothing for it.
_KEYS = 4  # For which answers are compared, of those whose rows differ.

_BY_KEY = (
    "A large input comes in pieces, so map_table must treat each row on its own. Move a step such"
    " as unique, rank, head or group_by to reduce_table, which gets all of a key's rows, and stands"
    " in place of combine and reduce:",
    "def reduce_table(key, rows):\n    return rows.unique(maintain_order=True)  # Your step.",
)
_BY_INPUT = """\
import polars as pl

KEY_COLUMNS = ["input"]

{}

def map_table(name, rows):
    return rows.with_columns(input=pl.lit(name))

def reduce_table(name, rows):
    return whole_input(name, rows.drop("input"))"""


def check_pieces(job: Job, reader: SplitReader, at: int) -> bool:
    """Raise if pieces of this split change an answer. Tell whether it could have shown that."""
    try:
        reader.load(at)
        split = tried(job, SplitRows, job, reader, lambda line, reason: None)
    except (MrunError, OSError, NoAnswerError):  # The input has changed since it was mapped.
        return False
    finally:
        reader.unload()
    for rows in _samples(split.table):
        try:
            if _Pieces(job, split.name, rows).check():
                return True
        except NoAnswerError as error:
            if not error.is_free:
                return True
    return False


def _advice(job: Job) -> tuple[str, ...]:
    if not (own := renamed(job, "map_table", "whole_input")):
        return _BY_KEY
    whole = "Or give your function each input whole, and leave any totals to a later job:"
    return (*_BY_KEY, whole, _BY_INPUT.format(own))


def _samples(table: pl.DataFrame) -> Iterator[pl.DataFrame]:
    """The later ones are for when the first rows are filtered out, or have a bad record."""
    yield table.head(_ROWS)
    if len(table) > _ROWS:
        yield table.tail(_ROWS)
    yield table.head(1)
    yield table.tail(1)
    size = _ROWS
    while size < len(table):
        yield table.head(size := size * _GROWTH)


class _Pieces:
    def __init__(self, job: Job, name: str, rows: pl.DataFrame) -> None:
        self._job, self._name, self._rows = job, name, rows

    def check(self) -> bool:
        rows = self._rows
        if not (once := self._mapped(rows)):
            return False
        ends = (rows[:1], rows[1:-1], rows[1:].tail(1))
        parts = [self._mapped(part) for part in ends if len(part)]
        copies = max(_WHOLE_ROWS // len(rows), 2)
        try:
            whole = self._mapped(repeated := pl.concat([rows] * copies))
        except NoAnswerError:  # The job may insist that no row comes twice.
            whole, repeated, copies = once, rows, 1
        pieces = [*parts, *[once] * (copies - 2), *parts] if copies > 1 else parts
        cut = tried(self._job, joined, pieces)
        # If the same rows give other answers a second time, chance or the clock is the cause.
        if (found := self._difference(whole, cut)) and not self._difference(
            whole, self._mapped(repeated)
        ):
            key, *answers = found
            sample = f"{len(rows):,} of the rows of {self._name}"
            raise refusal(
                self._job,
                f"map_table changes the answer for the key {label(key)}, with {sample}"
                + f" taken {copies} times" * (copies > 1),
                dict(zip(("in one piece", "in several"), map(text_of, answers))),
                *_advice(self._job),
            )
        return True

    def _mapped(self, rows: pl.DataFrame) -> Block:
        job, name = self._job, self._name
        return tried(job, lambda: pairs_of(job, name, job.map(name, rows.clone())))

    def _difference(self, one: Block, other: Block) -> tuple[Key, Any, Any] | None:
        """A key for which the job would publish different results, with those."""
        sides = [
            side.as_lists().as_dict() if isinstance(side, Frame) else {} for side in (one, other)
        ]
        keys = [key for key in sides[0] | sides[1] if sides[0].get(key) != sides[1].get(key)]
        keys.sort(key=lambda key: (key in sides[0] and key in sides[1], token(key)))
        for key in keys[:_KEYS]:
            largest = largest_fraction([side.get(key) for side in sides])
            with suppress(NoAnswerError):
                answers = [self._answer(pairs.select({key}), key) for pairs in (one, other)]
                if not alike(answers[0], answers[1], largest):
                    return key, answers[0], answers[1]
        return None

    def _answer(self, pairs: Block, key: Key) -> Any:
        if not (isinstance(pairs, Frame) and pairs):
            return None
        if self._job.settings.parts:
            tables = tried(self._job, tables_of, self._job, key, pairs.table, {})
            # The order of a part's rows may be left to chance, which is no fault of `map_table`.
            found = {name: sorted(table.to_dicts(), key=repr) for name, table in tables.items()}
            return found.get(ONLY_TABLE, found)
        job, steps = self._job, TableCombining(self._job, key)
        if job.settings.combines:
            return steps.reduced(
                [steps.combined([pairs] if "combine" in job.expressions else pairs.entries)]
            )
        if job.reduce or job.expressions:
            return steps.reduced(pairs.entries if job.reduce else [pairs])
        # A run refuses a key's second value, so here it is no fault that the sample repeats.
        distinct = list({repr(value): value for value in pairs.entries}.values())
        return distinct[0] if len(distinct) == 1 else distinct
