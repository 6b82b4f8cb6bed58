"""The blocks of a table job."""

import pickle
from collections.abc import Iterable
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.store.blocks import Block, Keys
from mr_cli.store.columns import table_of, with_inner
from mr_cli.store.groups import Groups
from mr_cli.store.keys import Key
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.values import EXACT_FLOAT
from mr_cli.worker.tables import cells, types
from mr_cli.worker.tables.types import Schema

# Names for columns of mrun's own, which no job's column has.
_PART, _SIZE, _KEPT = "\x1fpart", "\x1fsize", "\x1fkept"
_GROUPED_ROWS = 1 << 16  # About as many rows as Polars can group within the processor's cache.


class Frame(Block):
    """A row for each pair, with the key in the first `width` columns.

    A key's rows are in input order but need not be neighbours, so that merging is concatenating.
    `keys` and `entries` give each row as Python's objects, for where a job's function needs them.
    """

    STORED_KEYS = 1 << 17
    frozen = False

    def __init__(self, table: pl.DataFrame, width: int) -> None:
        self.table, self.width = table, width

    @cached_property
    def keys(self) -> list[Key]:  # type: ignore[override]
        return cells.keys_of(self.table, self.width)

    @cached_property
    def entries(self) -> list[Any]:  # type: ignore[override]
        return cells.values_of(self.table, self.width)

    @property
    def key_names(self) -> list[str]:
        return self.table.columns[: self.width]

    def __reduce__(self) -> tuple[Any, ...]:
        table = self.table
        if pl.Int128 in table.dtypes[self.width :]:
            columns = table.get_columns()
            table = table_of([*columns[: self.width], *map(types.narrowed, columns[self.width :])])
        return _decoded, (table.write_ipc_stream(None).getvalue(), self.width)

    def packed(self) -> object:
        return self

    def encode(self) -> bytes:
        return pickle.dumps(self, 5) if self else b""

    def schema(self) -> bytes:
        return stable_pickle(self.wide_schema)

    @cached_property
    def wide_schema(self) -> Schema:
        return types.widened(types.schema_of(self.table), self.width)

    def weight(self, size: int) -> int:
        return 2 * size

    def any_frozen(self) -> bool:
        return False

    def as_groups(self) -> Block:
        return self

    def as_lists(self) -> Block:
        """The block of groups that an ordinary job would have."""
        groups = self.table.select(self.key_names).with_row_index(_PART)
        groups = groups.group_by(self.key_names, maintain_order=True).agg(_PART)
        places = groups[_PART]
        entries = cells.values_of(self.table[places.explode()], self.width)
        spans = pairwise(accumulate(places.list.len().to_list(), initial=0))
        keys = cells.keys_of(groups, self.width)
        return Block(keys, [entries[start:stop] for start, stop in spans], False)

    def largest(self, count: int) -> dict[Key, int]:
        sizes = self.table.lazy().group_by(self.key_names).len(_SIZE).collect(engine="streaming")
        top = sizes.top_k(count, by=[_SIZE, *self.key_names])
        return dict(zip(cells.keys_of(top, self.width), top[_SIZE].to_list()))

    def __len__(self) -> int:
        return self.table.height

    def __add__(self, other: Block) -> Block:
        return joined([self, other])

    def __radd__(self, other: Block) -> Block:
        return joined([other, self])

    def head(self, count: int) -> Block:
        return self.holding(self.table.head(count))

    def select(self, keys: Keys) -> Block:
        return self if keys is None else self._matching(keys, "semi")

    def without(self, keys: Keys) -> Block:
        return self.holding(self.table.clear()) if keys is None else self._matching(keys, "anti")

    def within(self, depth: int, prefix: int) -> Block:
        return self.holding(self.table.filter(self._bits(0, depth) == prefix))

    def scatter(self, skip: int, depth: int, hashing: object = None) -> list[Block]:
        marked = self.table.with_columns(self._bits(skip, depth).cast(pl.UInt16).alias(_PART))
        parts = marked.partition_by(_PART, include_key=False, as_dict=True)
        empty = self.table.clear()
        return [self.holding(parts.get((part,), empty)) for part in range(1 << depth)]

    def for_grouping(self) -> list["Frame"]:
        """Its rows in parts that share no key. Many keys at once would not fit the cache."""
        parts = len(self) // _GROUPED_ROWS
        if parts < 2:
            return [self]
        marked = self.table.with_columns((self._codes() % parts).cast(pl.UInt32).alias(_PART))
        return list(map(self.holding, marked.partition_by(_PART, include_key=False)))

    def differing(self, other: Block) -> set[Key]:
        if not isinstance(other, Frame):  # Then it is empty.
            return set(self.holding(self.table.unique(self.key_names)).keys)
        both = types.joined([self.table, other.table])
        old, new = _without_common_ends(_comparable(both), len(self))
        if self.holding(old).is_distinct() and self.holding(new).is_distinct():
            # No key comes twice on one side, as among totals, so equal rows cancel out.
            return set(cells.keys_of(pl.concat([old, new]).unique(keep="none"), self.width))
        names, rest = self.key_names, old.columns[self.width :]
        old, new = (
            side.group_by(names).agg(pl.struct(pl.nth(range(self.width, side.width))).alias(_KEPT))
            if rest
            else side.group_by(names).len(_KEPT)
            for side in (old, new)
        )
        pairs = old.join(new, names, "full", nulls_equal=True, coalesce=True)
        changed = pairs.filter(pl.nth(-2).ne_missing(pl.nth(-1)))
        return set(cells.keys_of(changed, self.width))

    def is_distinct(self) -> bool:
        """True only if no key comes twice."""
        return self._codes().n_unique() == len(self)

    def holding(self, table: pl.DataFrame) -> "Frame":
        return Frame(table, self.width)

    def _codes(self) -> pl.Series:
        return cells.codes(self.table.get_columns()[: self.width])

    def _bits(self, skip: int, depth: int) -> pl.Series:
        if not depth:
            return pl.zeros(len(self), pl.UInt64, eager=True)
        bits = self._codes() // pl.Series([1 << cells.CODE_BITS - skip - depth], dtype=pl.UInt64)
        return bits % (1 << depth) if skip else bits

    def _matching(self, keys: Any, how: Any) -> Block:
        wanted = cells.key_table(keys, self.table, self.width)
        found = self.table.lazy().join(
            wanted.lazy(), self.key_names, how, nulls_equal=True, maintain_order="left"
        )
        return self.holding(found.collect(engine="in-memory"))


class FrameGroups(Groups):
    """Merges frames. Given the job's `schema`, the merged frame has just those types."""

    def __init__(self, only: Keys = None, schema: Schema = ()) -> None:
        self._frames: list[Frame] = []
        self._only, self._schema = only, schema

    def add(self, block: Block) -> None:
        if isinstance(block, Frame) and block:
            self._schema = types.common(self._schema, block.wide_schema)
            self._frames.append(block)

    def block(self) -> Block:
        for frame in self._frames:
            if frame.wide_schema != self._schema:
                check_keys_stay_apart(frame, dict(self._schema))
        whole = joined(self._frames)
        if not isinstance(whole, Frame):
            return whole
        if whole.wide_schema != self._schema:
            whole = whole.holding(types.joined([pl.DataFrame(schema=self._schema), whole.table]))
        return whole.select(self._only)

    def weights(self) -> Iterable[tuple[Key, int]]:
        whole = self.block()
        self._frames = [whole] if isinstance(whole, Frame) and whole else []
        for frame in self._frames:
            each = 2 * frame.table.estimated_size() / len(frame)
            yield from ((key, int(size * each)) for key, size in frame.largest(1).items())


def joined(blocks: Iterable[Block]) -> Block:
    """The frames' rows, one frame after another. With no rows, an ordinary empty block."""
    frames = [block for block in blocks if isinstance(block, Frame) and block]
    if not frames:
        return Block([], [])
    return frames[0].holding(types.joined(frame.table for frame in frames))


def check_keys_stay_apart(frame: Frame, dtypes: dict[str, Any]) -> None:
    for column in frame.table.get_columns()[: frame.width]:
        if column.dtype.is_integer() and dtypes[column.name].is_float():
            if len(long := column.filter(column.abs() > EXACT_FLOAT)):
                raise MrunError(
                    f"the key {long[0]} would be rounded, since other inputs have floats in"
                    f" {column.name!r}. State its type in COLUMNS, or cast it in map_table."
                )


def _decoded(data: bytes, width: int) -> Frame:
    return Frame(pl.read_ipc_stream(data), width)


def _comparable(table: pl.DataFrame) -> pl.DataFrame:
    """The table with a column for the sign of each float, since Polars takes -0.0 for 0.0."""
    table = types.cast(table, tuple((c.name, _as_lists(c.dtype)) for c in table))
    signs = (_signs(pl.nth(at), dtype) for at, dtype in enumerate(table.dtypes))
    return table.with_columns(
        sign.alias(f"\x1f{at}") for at, sign in enumerate(signs) if sign is not None
    )


def _as_lists(dtype: Any) -> Any:
    """Polars can compare and group lists at any depth, but not arrays or maps."""
    if isinstance(dtype, pl.Map):
        dtype = pl.List(pl.Struct({"key": dtype.key, "value": dtype.value}))
    elif isinstance(dtype, pl.Array):
        dtype = pl.List(dtype.inner)
    return with_inner(dtype, _as_lists)


def _signs(cells: pl.Expr, dtype: Any) -> pl.Expr | None:
    """None if the type holds no float."""
    if isinstance(dtype, pl.List):
        inner = _signs(pl.element(), dtype.inner)
        return None if inner is None else cells.list.eval(inner)
    if isinstance(dtype, pl.Struct):
        fields = (_signs(cells.struct[at], f.dtype) for at, f in enumerate(dtype.fields))
        found = [sign.alias(str(at)) for at, sign in enumerate(fields) if sign is not None]
        return pl.struct(found) if found else None
    return 1 / cells < 0 if dtype.is_float() else None


def _without_common_ends(both: pl.DataFrame, at: int) -> tuple[pl.DataFrame, pl.DataFrame]:
    """The rows before `at` and those after, without the rows that both begin or end with."""
    old, new = both.head(at), both.slice(at)
    start = _common_start(old, new)
    old, new = old.slice(start), new.slice(start)
    end = _common_start(old.reverse(), new.reverse())
    return old.head(len(old) - end), new.head(len(new) - end)


def _common_start(old: pl.DataFrame, new: pl.DataFrame) -> int:
    length = min(len(old), len(new))
    for one, other in zip(old, new):
        unequal = one.head(length).ne_missing(other.head(length))
        length = unequal.arg_max() or 0 if unequal.any() else length
    return length
