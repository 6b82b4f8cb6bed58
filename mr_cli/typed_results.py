"""Results in a user's own process, where the classes of their job are not yet importable."""

from collections.abc import Mapping
from contextlib import closing
from typing import Any

from mr_cli.engine.inspector import Inspector, locate
from mr_cli.engine.link import Setup
from mr_cli.errors import DamagedError, MrunError
from mr_cli.job.importer import Importer
from mr_cli.report import Listener
from mr_cli.store.records import Page
from mr_cli.store.results import Results, Table


class TypedResults(Results):
    def __init__(self, table: Table) -> None:
        super().__init__(table)
        self._importer = Importer({})
        self._importer.add_jobs(table.modules)

    def _page(self, page: Page) -> list[Any]:
        with self._importer.active():
            return super()._page(page)

    def _thaw(self, value: bytes) -> Any:
        with self._importer.active():
            return super()._thaw(value)


class LatestResults(TypedResults):
    """It holds no lock, so a notebook left open does not keep a store from being tidied."""

    def __init__(self, job: str, options: Mapping[str, Any]) -> None:
        self._path, self._options = locate(job, options)
        super().__init__(self._latest())

    def _latest(self) -> Table:
        with closing(Inspector(self._options, Setup(Listener()))) as inspector:
            return inspector.table(inspector.target(self._path))

    def _page(self, page: Page) -> list[Any]:
        try:
            return super()._page(page)
        except DamagedError:
            # Compaction may have moved the page. If a run has changed it, its old rows are gone.
            latest = self._latest()
            for moved in latest.pages:
                if moved.typed_digest == page.typed_digest:
                    return super()._page(moved)
            raise MrunError(
                f"a later run has changed the results of {latest.job}. Call results() again."
            ) from None
