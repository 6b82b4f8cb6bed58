"""The parts of an earlier job's table: as one frame for `map_table`, or row by row for `map`."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

import polars as pl

from mr_cli.formats.model import Bad
from mr_cli.outputs.parts import Entry, PageParts, entries_of
from mr_cli.protocol.steps import PartSplits
from mr_cli.store.keys import label, token
from mr_cli.store.leaves import leaf_key
from mr_cli.worker.map.readers import Loaded, SplitReader
from mr_cli.worker.tables import cells


class _PartsReader(SplitReader):
    def __init__(self, splits: PartSplits) -> None:
        self._splits = splits
        self._placed = [one for one in entries_of(splits.pages)[splits.table] if one[1].rows]
        self._entries = [entry for _, entry in self._placed]
        self._parts = PageParts(splits.segments)

    def known(self, at: int) -> Loaded:
        return self.load(at)

    def key(self, at: int, digest: bytes) -> bytes:
        return digest

    def _stamp(self, entries: Sequence[Entry]) -> bytes:
        splits, digests = self._splits, b"".join(entry.digest for entry in entries)
        keys = [entry.key for entry in entries]
        return leaf_key(digests + splits.schema, splits.name, (keys, splits.named))

    def _frame(self, at: int) -> pl.DataFrame:
        return self._parts.part(*self._placed[at]).frame(self._splits.schema)


class PartReader(_PartsReader):
    """Each part is a split, whose records are its rows."""

    def __init__(self, splits: PartSplits) -> None:
        super().__init__(splits)
        self.names = [(splits.name, token(entry.python_key())) for entry in self._entries]
        self.stamps = [self._stamp([entry]) for entry in self._entries]

    def load(self, at: int, earlier: tuple[int, bytes] | None = None) -> Loaded:
        self._at = at
        return Loaded(self.stamps[at], self.stamps[at], 0)

    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        splits, entry = self._splits, self._entries[self._at]
        key = (splits.table, *entry.key.values()) if splits.table else entry.python_key()
        return (splits.job, key) if splits.named else key, cells.values_of(self._frame(self._at), 0)

    def inputs(self, positions: Collection[int]) -> tuple[list[str], int]:
        return [ascii(self.names[at]) for at in positions], 0

    def title(self, at: int | None = None) -> str:
        entry = self._entries[self._at if at is None else at]
        return f"the part {label(entry.python_key())} of {self._splits.name}"


class PartPageReader(_PartsReader):
    """All the parts are one split."""

    def __init__(self, splits: PartSplits) -> None:
        super().__init__(splits)
        self.names, self.stamps = (
            [(splits.name, splits.pages[0].first)],
            [self._stamp(self._entries)],
        )

    def load(self, at: int, earlier: tuple[int, bytes] | None = None) -> Loaded:
        # A byte of Parquet takes as long to map as several of text.
        return Loaded(
            self.stamps[0], self.stamps[0], 8 * sum(page.size for page in self._splits.pages)
        )

    def inputs(self, positions: Collection[int]) -> tuple[list[str], int]:
        return [], len(positions) * len(self._entries)

    def table(self) -> pl.DataFrame:
        return pl.concat(map(self._frame, range(len(self._entries))))

    def records(self, bad: Bad) -> tuple[str, Iterable[dict[str, Any]]]:
        return self._splits.name, cells.values_of(self.table(), 0)

    def title(self, at: int | None = None) -> str:
        return f"the parts of {self._splits.name} from {label(self._entries[0].python_key())} on"

    def title_of_row(self, at: int) -> str:
        for entry in self._entries:
            if at < entry.rows:
                break
            at -= entry.rows
        return f"row {at + 1} of the part {label(entry.python_key())} of {self._splits.name}"
