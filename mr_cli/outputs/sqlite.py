"""`OUTPUT = "sqlite"`. Workers turn values into SQLite's own, and `database` writes them."""

from collections.abc import Mapping
from typing import Any

from mr_cli.outputs.base import CommittedResults, FileSet, SharedFile
from mr_cli.outputs.kinds import Kind, kinds_in
from mr_cli.outputs.tabular import Column, TabularOutput
from mr_cli.store.results import Snapshot


class SqliteOutput(TabularOutput):
    ending = ".sqlite"

    def encode_columns(
        self, names: list[str], cells: list[Column], lines: list[bytes]
    ) -> tuple[tuple[Any, ...], list[Column]]:
        """A column may mix types, so it has a tuple of kinds."""
        from mr_cli.outputs.sqlite_cells import stored_column

        cells = [stored_column(name, column, lines) for name, column in zip(names, cells)]
        # Without their bounds, the kinds of most pages are equal, and are compared only once.
        return tuple(tuple(Kind(kind.name) for kind in kinds_in(c)) for c in cells), cells

    def files(self, source: CommittedResults) -> FileSet:
        return FileSet({}, shared=self._database(source.results, source))

    def leftovers(self, results: Snapshot) -> Mapping[str, SharedFile]:
        return self._database(results, None)

    def ending_for(self, results: Snapshot) -> str | None:
        return self.ending

    def _database(
        self, results: Snapshot, source: CommittedResults | None
    ) -> dict[str, SharedFile]:
        from mr_cli.outputs.database import ResultDatabase

        path = f"{results.job}{self.ending}"
        return {path: ResultDatabase(path, source)}
