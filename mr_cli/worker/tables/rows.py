"""The nodes of a job with `reduce_table`, which hold its rows by key.

Rows are the bulk of such a job's store, so they are stored once: a batch's node and its leaves are
one pack. It has *chunks* of rows, then an index of the keys, and last the leaves without their
rows. A key with many rows has a chunk to itself, so an update reads only the changed keys' rows.
"""

import pickle
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

import polars as pl

from mr_cli.store.blocks import Block
from mr_cli.store.columns import Schema, schema_of
from mr_cli.store.keys import Key
from mr_cli.store.leaves import Leaf, RowsElsewhere
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import Node, SplitName
from mr_cli.store.segments import Directory, Segments, SegmentWriter, decompressed
from mr_cli.worker.tables import cells
from mr_cli.worker.tables.frames import Frame

_LEAF, _PLACES, _CODE = "\x1fleaf", "\x1fplaces", "\x1fcode"  # Names that no job's column has.
_CHUNK_ROWS = 2048  # Smaller keys share a chunk, since reading one costs as much as these rows do.
_COPIES = 2  # Of a key's rows, while `reduce_table` makes its part of them.


class Group(NamedTuple):
    """One key's rows in a chunk."""

    code: int  # The key's hash.
    key: Key
    chunk: int
    start: int
    rows: int
    weight: int  # About the memory that they take.


class _Leaves(RowsElsewhere):
    def __init__(self, leaves: list[Leaf], width: int) -> None:
        self._leaves, self._width = leaves, width

    def restored(self, blobs: Sequence[bytes]) -> list[Leaf]:
        """A leaf's rows come back by key, and each key's in their order."""
        leaves = list(self._leaves)
        for _, run in groupby(map(_table, map(decompressed, blobs[:-1])), schema_of):
            tables = pl.concat(run).partition_by(_LEAF, include_key=False, as_dict=True)
            for (at,), table in tables.items():
                leaves[at] = leaves[at]._replace(pairs=Frame(table, self._width))
        return leaves


def write_rows(writer: SegmentWriter, first: SplitName, leaves: list[Leaf], schema: Schema) -> Node:
    """`schema` holds the rows of all the leaves. Its chunks keep each leaf's own types."""
    frames = {at: leaf.pairs for at, leaf in enumerate(leaves) if isinstance(leaf.pairs, Frame)}
    frames = {at: frame for at, frame in frames.items() if frame}
    width = next((frame.width for frame in frames.values()), 0)
    index: list[list[Group]] = []  # For each run of leaves with the same types, by hash.

    def blobs() -> Iterator[bytes]:
        count = 0
        for _, run in groupby(frames, lambda at: schema_of(frames[at].table)):
            marked = (frames[at].table.with_columns(_mark(at)) for at in run)
            groups, chunks = _chunked(pl.concat(marked, rechunk=True), width, count)
            index.append(groups)
            count = groups[-1].chunk + 1
            yield from map(_encoded, chunks)
        yield pickle.dumps([list(map(tuple, groups)) for groups in index], 5)
        bare = list(leaves)
        for at in frames:
            bare[at] = bare[at]._replace(pairs=Block([], []))
        yield pickle.dumps(_Leaves(bare, width), 5)

    pack = writer.add(blobs())
    weight = sum(group.weight for groups in index for group in groups)
    pickled = stable_pickle(schema) if schema else b""
    return Node(b"", first, 0, sum(map(len, index)), weight, pack, False, pickled)


class RowReader:
    """Reads nodes, keeping their directories and indexes."""

    def __init__(self, segments: Segments) -> None:
        self._segments = segments
        self._known: dict[bytes, tuple[Directory, list[list[tuple[int, ...]]]]] = {}

    def groups(self, node: Node, depth: int = 0, prefix: int = 0) -> Iterator[Group]:
        """Those in a range of hashes. A key may have several, which are in input order."""
        shift = cells.CODE_BITS - depth
        for run in self._opened(node)[1]:
            start, stop = (bisect_left(run, (bound << shift,)) for bound in (prefix, prefix + 1))
            yield from map(Group._make, run[start:stop])

    def signature(self, node: Node, group: Group) -> tuple[bytes, int, int]:
        """A value that is equal for two groups only if they have the same rows."""
        size = self._segments.digest_size
        digest = self._opened(node)[0].digests[group.chunk * size : (group.chunk + 1) * size]
        return digest, group.start, group.rows

    def tables(self, wanted: Iterable[tuple[Node, Group]]) -> list[pl.DataFrame]:
        """The rows of each group. A chunk that several share is read once."""
        chunks: dict[tuple[bytes, int], pl.DataFrame] = {}
        found = []
        for node, group in wanted:
            if (chunk := chunks.get((node.id, group.chunk))) is None:
                directory = self._opened(node)[0]
                (blob,) = self._segments.read(node.pack, group.chunk, group.chunk + 1, directory)
                chunk = chunks[node.id, group.chunk] = _table(blob)
                chunk.drop_in_place(_LEAF)
            found.append(chunk.slice(group.start, group.rows))
        return found

    def _opened(self, node: Node) -> tuple[Directory, list[list[tuple[int, ...]]]]:
        if node.id not in self._known:
            directory, at = self._segments.directory(node.pack), node.pack.blobs - 2
            (index,) = self._segments.read(node.pack, at, at + 1, directory)
            self._known[node.id] = directory, pickle.loads(index)
        return self._known[node.id]


def _mark(at: int) -> pl.Expr:
    return pl.lit(at, pl.UInt32).alias(_LEAF)


def _chunked(
    table: pl.DataFrame, width: int, first_chunk: int
) -> tuple[list[Group], Iterator[pl.DataFrame]]:
    names = table.columns[:width]
    keys = (
        table[:, :width].with_row_index(_PLACES).group_by(names, maintain_order=True).agg(_PLACES)
    )
    keys = keys.with_columns(cells.codes(keys.get_columns()[:width]).alias(_CODE))
    keys = keys.sort(_CODE, maintain_order=True)
    each = _COPIES * table.estimated_size() / len(table)
    groups, stops, filled = list[Group](), [0], 0
    lengths = keys[_PLACES].list.len().to_list()
    for code, key, rows in zip(keys[_CODE].to_list(), cells.keys_of(keys, width), lengths):
        if filled and filled + rows > _CHUNK_ROWS:
            stops.append(stops[-1] + filled)
            filled = 0
        chunk = first_chunk + len(stops) - 1
        groups.append(Group(code, key, chunk, filled, rows, int(rows * each)))
        filled += rows
    places = keys[_PLACES].explode()
    return groups, (table[places[a:b]] for a, b in zip(stops, [*stops[1:], len(table)]))


def _encoded(chunk: pl.DataFrame) -> bytes:
    """Arrow's older layout of text is smaller than Polars' own, and quicker to write."""
    return chunk.write_ipc_stream(None, compat_level=pl.CompatLevel.oldest()).getvalue()


def _table(blob: bytes) -> pl.DataFrame:
    return pl.read_ipc_stream(blob)
