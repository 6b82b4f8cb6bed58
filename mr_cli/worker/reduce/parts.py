"""Bringing one partition of a job with `reduce_table` up to date, a few keys at a time."""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from heapq import nlargest

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.base.text import size_text
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Reduced, ReduceStep
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.columns import conformed
from mr_cli.store.keys import Key, label
from mr_cli.store.records import Node, Partition
from mr_cli.store.segments import SegmentWriter
from mr_cli.worker.block_ops import block_ops, common_schema
from mr_cli.worker.reduce.part_reducer import PartReducer, columns_without_rows
from mr_cli.worker.reduce.state import PartitionState
from mr_cli.worker.tables import cells
from mr_cli.worker.tables.frames import Frame, check_keys_stay_apart
from mr_cli.worker.tables.rows import Group, RowReader

_READ_AT_ONCE = 16 << 20  # The weight of the keys whose rows are read together.
_DEEPEST = 20  # Halving stops here, in case many keys share a hash.

_Located = dict[Key, list[tuple[Node, Group]]]  # Where each key's rows are, in input order.


def reduce_parts(
    step: ReduceStep, job: Job, writer: SegmentWriter, unit: Partition
) -> Reduced | list[Partition]:
    state, rows = PartitionState(writer, unit), _Rows(step, job, writer, unit)
    dirty: Keys = None if step.everything or step.tree.fresh else rows.dirty()
    located = rows.located(step.tree.nodes.values() if dirty != set() else (), dirty)
    weights = {key: sum(group.weight for _, group in found) for key, found in located.items()}
    for key in nlargest(1, weights, key=weights.__getitem__):
        if weights[key] > step.key_weight:
            raise MrunError(
                f"the rows of the key {label(key)} need more than {size_text(step.key_weight)} of"
                " memory. Choose a finer key, by adding a column to KEY_COLUMNS, or raise --memory."
            )
    # A task holds all the parts of its partition until it has spilled them.
    if sum(weights.values()) > step.partition_weight and len(located) > 1 and unit.depth < _DEEPEST:
        return state.halves(block_ops(job).hashing)
    sizes = {key: sum(group.rows for _, group in found) for key, found in located.items()}
    state.note_largest(sizes, dirty)
    reducer = PartReducer(job, writer, state, step.page_rows, rows.frames(located, weights))
    outcome = reducer.run(Block(list(located), []), dirty)
    columns = None
    if not unit.prefix and not any(node.keys for node in step.tree.nodes.values()):
        columns = columns_without_rows(job, rows.schema)
    return Reduced(state.partition(None), *outcome, columns)


class _Rows:
    """Those of one partition."""

    def __init__(self, step: ReduceStep, job: Job, writer: SegmentWriter, unit: Partition) -> None:
        self.schema = common_schema(step.tree.schemas)
        self._tree, self._range = step.tree, (unit.depth, unit.prefix)
        self._reader, self._width = _row_reader(writer), len(job.settings.key_columns or ()) or 1

    def located(self, nodes: Iterable[Node], only: Keys = None) -> _Located:
        found: _Located = {}
        for node in nodes:
            for group in self._reader.groups(node, *self._range):
                if only is None or group.key in only:
                    found.setdefault(group.key, []).append((node, group))
        return found

    def dirty(self) -> frozenset[Key]:
        dirty: set[Key] = set()
        for hunk in self._tree.node_hunks:
            old, new = map(self.located, hunk)
            doubtful = []
            for key in (old.keys() | new.keys()) - dirty:
                sides = old.get(key, []), new.get(key, [])
                if len({sum(group.rows for _, group in side) for side in sides}) > 1:
                    dirty.add(key)
                elif len({tuple(self._reader.signature(*one) for one in s) for s in sides}) > 1:
                    doubtful.append(key)
            if doubtful:
                was, now = (
                    Frame(self._joined(self._tables(side, doubtful)), self._width)
                    for side in (old, new)
                )
                dirty |= was.differing(now)
        return frozenset(dirty)

    def frames(
        self, located: _Located, weights: dict[Key, int]
    ) -> Iterator[tuple[Key, pl.DataFrame]]:
        """Each key with all its rows. Keys that share chunks are neighbours by their hashes."""
        keys, weight = [], 0
        for key in sorted(located, key=lambda key: located[key][0][1].code):
            keys.append(key)
            if (weight := weight + weights[key]) > _READ_AT_ONCE:
                yield from self._frames_of(located, keys)
                keys, weight = [], 0
        yield from self._frames_of(located, keys)

    def _frames_of(self, located: _Located, keys: list[Key]) -> Iterator[tuple[Key, pl.DataFrame]]:
        tables = self._tables(located, keys)[::-1]
        for key in keys:
            table = self._joined([tables.pop() for _ in located[key]])
            # The key is spelt as its column's type has it, which may be 1.0 for 1.
            yield cells.keys_of(table.head(1), self._width)[0], table

    def _tables(self, located: _Located, keys: list[Key]) -> list[pl.DataFrame]:
        return self._reader.tables(one for key in keys for one in located[key])

    def _joined(self, tables: list[pl.DataFrame]) -> pl.DataFrame:
        if len(self._tree.schemas) > 1 or any(t.dtypes != tables[0].dtypes for t in tables):
            for table in tables:
                check_keys_stay_apart(Frame(table, self._width), dict(self.schema))
        return pl.concat([conformed(table, self.schema) for table in tables], rechunk=True)


@lru_cache(1)
def _row_reader(writer: SegmentWriter) -> RowReader:
    """A reader for each task, so that its partitions share the nodes' indexes."""
    return RowReader(writer.segments)
