"""*Parts*: what `reduce_table` gave for one key, as a page keeps it.

A part is stored as the Parquet file that it is published as, so it is encoded only once. This
module loads Polars only when rows are asked for, and the coordinator seldom asks.
"""

import pickle
from collections.abc import Iterable
from functools import lru_cache
from io import BytesIO
from typing import TYPE_CHECKING, Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.base.errors import MrunError
from mr_cli.store.keys import label
from mr_cli.store.pages import RAW
from mr_cli.store.pickles import stable_pickle

if TYPE_CHECKING:
    import polars as pl

    from mr_cli.store.columns import Schema

ONLY_TABLE = ""  # The name of a job's table, if it has just one.


class Part(NamedTuple):
    """One key's rows of one table."""

    key: dict[str, Any]  # The cell of each key column.
    schema: bytes  # Pickled, with the key columns in their places.
    rows: int
    # Without the key columns, if there are others. pandas refuses a column that is both in a file
    # and in the name of its folder.
    parquet: bytes

    @classmethod
    def of(cls, table: "pl.DataFrame", key: dict[str, Any]) -> "Part":
        """Requires that the table has the key columns."""
        from mr_cli.store.columns import schema_of, table_of

        others = [column for column in table if column.name not in key]
        file = BytesIO()
        # Where Polars ends a row group depends on the chunks that the rows happen to lie in.
        stored = (table_of(others) if others else table).rechunk()
        stored.write_parquet(file, compression="zstd", compression_level=1)
        return cls(key, stable_pickle(schema_of(table)), len(table), file.getvalue())

    def digest(self) -> bytes:
        return xxh3_128_digest(self.schema + xxh3_128_digest(self.parquet))

    def frame(self, schema: bytes = b"") -> "pl.DataFrame":
        """The rows, in the whole table's `schema` if it is given."""
        import polars as pl

        from mr_cli.store.columns import conformed, table_of

        read = pl.read_parquet(self.parquet)
        columns = [
            pl.Series(name, [self.key[name]], dtype).new_from_index(0, self.rows)
            if name in self.key
            else read.get_column(name)
            for name, dtype in decoded(self.schema)
        ]
        return conformed(table_of(columns), decoded(schema or self.schema))


def encode(parts: dict[str, Part]) -> bytes:
    """The stored value of a key that has these parts, by table."""
    return RAW + stable_pickle(parts)


def decode(value: bytes) -> dict[str, Part]:
    parts: dict[str, Part] = pickle.loads(memoryview(value)[len(RAW) :])
    return parts


@lru_cache(64)
def decoded(schema: bytes) -> "Schema":
    found: Schema = pickle.loads(schema)
    return found


def common_schema(owners: Iterable[tuple[bytes, Any]]) -> bytes:
    """The schema that holds the rows of all these schemas, each of which comes with its key."""
    firsts: dict[bytes, Any] = {}
    for schema, key in owners:
        firsts.setdefault(schema, key)
    if len(firsts) == 1:
        return next(iter(firsts))
    import polars as pl

    from mr_cli.store.columns import agree, joined, schema_of

    seen: dict[str, dict[Any, Any]] = {}  # For each column, its types and the first key of each.
    for schema, key in firsts.items():
        for name, dtype in decoded(schema):
            for other, other_key in seen.setdefault(name, {}).items():
                if not agree(other, dtype):
                    raise MrunError(
                        f"reduce_table gave the column {name!r} as {dtype} for the key"
                        f" {label(key)}, but as {other} for the key {label(other_key)}. Cast it."
                    )
            seen[name].setdefault(dtype, key)
    empty = [pl.DataFrame(schema=decoded(schema)) for schema in firsts]
    return stable_pickle(schema_of(joined(empty)))
