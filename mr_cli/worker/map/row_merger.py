"""Merging the leaves of a job with `reduce_table`, and making rows of what its `map` gave."""

from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.formats.frames.columns import frame_of
from mr_cli.formats.model import BadFileError
from mr_cli.job.loader import Job
from mr_cli.outputs.tabular import with_fields
from mr_cli.store.blocks import Block
from mr_cli.store.columns import Schema, schema_of
from mr_cli.store.keys import label
from mr_cli.store.leaves import Leaf, StoredLeaf
from mr_cli.store.records import Merged, Node
from mr_cli.store.segments import Pack
from mr_cli.store.values import thaw_all
from mr_cli.worker.map.merger import Merger
from mr_cli.worker.map.table_mapper import pairs_of
from mr_cli.worker.tables import types
from mr_cli.worker.tables.expressions import UnfitError
from mr_cli.worker.tables.frames import Frame
from mr_cli.worker.tables.rows import write_rows


class RowMerger(Merger):
    """Makes one node, whose pack holds the leaves too."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._leaves: list[Leaf] = []
        self._schema: Schema = ()

    def leaves(self, merged: Merged, leaves: list[StoredLeaf]) -> Pack:
        return merged.nodes[0].pack

    def _take(self, leaf: Leaf) -> None:
        self._leaves.append(leaf)
        if isinstance(leaf.pairs, Frame) and leaf.pairs:
            self._schema = types.common(self._schema, schema_of(leaf.pairs.table))

    def _is_full(self) -> bool:
        return False

    def _node(self) -> Node:
        assert self._first
        schema = self._schema or (schema_of(self._empty.table) if self._empty is not None else ())
        return write_rows(self._writer, self._first, self._leaves, schema)


def with_rows(job: Job, leaf: Leaf, title: str) -> Leaf:
    """The leaf with a frame in place of the keys and values that `map` gave."""
    pairs = leaf.pairs
    try:
        if pairs and not isinstance(pairs, Frame):
            pairs = pairs_of(job, title, _table(job, pairs))
    except (BadFileError, UnfitError, ValueError) as error:
        raise MrunError(f"map failed on {title}: {getattr(error, 'reason', error)}") from None
    return leaf._replace(pairs=pairs)


def _table(job: Job, pairs: Block) -> pl.DataFrame:
    names, keys = list(job.settings.key_columns or ()), pairs.keys
    values = with_fields(thaw_all(pairs.entries))
    for key, value in zip(keys, values):
        if type(value) is not dict:
            raise UnfitError(f"reduce_table needs a dict or a dataclass, not {label(value)}.")
        if len(names) != 1 and not (isinstance(key, tuple) and len(key) == len(names)):
            raise UnfitError(
                f"the key {label(key)} must be a tuple with an item for each of {names}."
            )
        for name, cell in zip(names, [key] if len(names) == 1 else key):
            if (own := value.setdefault(name, cell)) != cell:
                raise UnfitError(
                    f"the key {label(key)} has a value whose {name!r} is {label(own)}."
                )
    return frame_of(values, None)
