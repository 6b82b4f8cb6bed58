"""The sizes that shape the tree of a job's work, and how that tree has changed."""

from typing import NamedTuple

from mr_cli.store.records import Node, SplitName

# Each schema that a table job's nodes have, with the first split of the first such node.
Schemas = tuple[tuple[bytes, SplitName], ...]

_TABLE_SPLITS = 128  # In a batch. An update loads all its leaves, and a frame is slow to load.


class Shape(NamedTuple):
    """Typical sizes. Tests shrink them to get deep trees from little data."""

    split_bytes: int = 2 << 20
    batch_bytes: int = 4 << 20
    batch_splits: int = 512
    node_values: int = 1_000_000
    fan_out: int = 16  # At least 4.
    page_rows: int = 1024
    page_bytes: int = 1 << 20
    # A table job's leaf is dropped if making it took less than so many times as long as storing
    # and loading it would. The ratio is above 1 because most leaves are never needed again.
    cheap_ratio: float = 3

    def for_tables(self) -> "Shape":
        """Native code maps a byte far sooner, and each call of it costs more."""
        return self._replace(
            split_bytes=2 * self.split_bytes,
            batch_splits=min(self.batch_splits, _TABLE_SPLITS),
            batch_bytes=6 * self.batch_bytes,
            node_values=4 * self.node_values,
        )

    def for_parts(self) -> "Shape":
        """A changed batch is stored anew with all its rows, so batches are small.

        A large part ends its page, so that changing it rewrites no other.
        """
        return self._replace(
            batch_bytes=2 * self.split_bytes,
            batch_splits=min(self.batch_splits, _TABLE_SPLITS),
            page_rows=max(self.page_rows // 32, 2),
            page_bytes=self.page_bytes // 8,
        )


class Branch(NamedTuple):
    """A part of the tree above the nodes. Each partition holds its own keys of it."""

    id: bytes
    first: SplitName
    children: list[bytes]


class TreeChange(NamedTuple):
    """The new tree, and where it differs from the last commit's."""

    nodes: dict[bytes, Node]  # In order, by id.
    node_hunks: list[tuple[list[Node], list[Node]]]
    branch_hunks: list[list[tuple[list[Branch], list[Branch]]]]  # For each level, from below.
    top: list[bytes]
    fresh: bool  # There is no old tree, or so little is left of it that it is not worth updating.
    schemas: Schemas
