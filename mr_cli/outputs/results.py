"""Results as `results()` gives them: a mapping that can also be had as a frame."""

from functools import cached_property
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from mr_cli.base.errors import MrunError, UsageError, suggestion
from mr_cli.base.text import listed
from mr_cli.store.results import Results

if TYPE_CHECKING:
    import polars as pl

    from mr_cli.outputs.parts import PartTable


class TableResults(Results):
    def frame(self, name: str | None = None) -> "pl.DataFrame":
        """All results as a Polars frame. `name` picks one of several tables."""
        if find_spec("polars") is None:
            from mr_cli.base.installing import needs

            raise UsageError(needs("frame()", "polars", "tables"))
        import polars as pl

        if not self.snapshot.parts:
            from mr_cli.outputs.frames import frame_of_results

            columns = self.snapshot.key_columns
            name = self._table_named(name, list(columns) if isinstance(columns, dict) else [""])
            return frame_of_results(self.snapshot, list(self.pairs()), name)
        from mr_cli.store.parts import decode

        table = self._tables[self._table_named(name, list(self._tables))]
        values = (value for page in self.snapshot.pages for value in self._page(page)[1])
        parts = (decode(value).get(table.name) for value in values)
        frames = [part.frame(table.schema) for part in parts if part and part.rows]
        whole: pl.DataFrame = pl.concat(frames) if frames else table.empty()
        return whole

    @cached_property
    def _tables(self) -> dict[str, "PartTable"]:
        from mr_cli.outputs.parts import part_tables

        return part_tables(self.snapshot)

    def _thaw(self, value: bytes) -> Any:
        if not self.snapshot.parts:
            return super()._thaw(value)
        from mr_cli.store.parts import ONLY_TABLE, decode

        frames = {
            name: part.frame(self._tables[name].schema) if part.rows else self._tables[name].empty()
            for name, part in decode(value).items()
        }
        return frames.get(ONLY_TABLE, frames)

    def _table_named(self, name: str | None, names: list[str]) -> str:
        job = self.snapshot.job
        if name is None and len(names) == 1:
            return names[0]
        if name in names:
            return name
        if not any(names):
            raise MrunError(f"{job} has {'just one table' if names else 'no table'}.")
        hint = suggestion(name, names) if name else ""
        raise MrunError(f"name one of the tables of {job}: {listed(names, 10)}.{hint}")
