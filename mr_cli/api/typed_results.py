"""Results in a user's own process, where the classes of their job are not yet importable."""

import os
import sys
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager, suppress
from functools import cache
from pathlib import Path
from types import ModuleType
from typing import Any

from mr_cli.base.errors import DamagedError, MrunError
from mr_cli.dependencies.sources import Sources
from mr_cli.engine.inspector import Inspector, locate
from mr_cli.engine.report import Listener
from mr_cli.engine.stage import Setup
from mr_cli.job.importer import Importer
from mr_cli.outputs.results import TableResults
from mr_cli.store.records import Page
from mr_cli.store.results import Snapshot

# Kept between calls, since two loads of a dataclass give values that are never equal.
_importers: dict[object, Importer] = {}


class TypedResults(TableResults):
    """Results whose values have the caller's own classes, if it has imported their files."""

    def __init__(self, snapshot: Snapshot) -> None:
        super().__init__(snapshot)
        self._imported = _imported(snapshot.modules)
        identity = (*snapshot.modules.items(), *self._imported.items())
        if identity not in _importers or _edited(_importers[identity]):
            _importers[identity] = Importer(Sources({}))
            _importers[identity].sources.add_jobs(snapshot.modules)
        self._importer = _importers[identity]

    def _page(self, page: Page) -> list[Any]:
        with self._importable():
            return super()._page(page)

    def _thaw(self, value: bytes) -> Any:
        with self._importable():
            return super()._thaw(value)

    @contextmanager
    def _importable(self) -> Iterator[None]:
        """Give the job's modules the names that they had in a worker, which pickles refer to."""
        names = {*self.snapshot.modules, *self._imported, *self._importer.sources.loaded}
        outer = {name: sys.modules.pop(name) for name in names if name in sys.modules}
        sys.modules.update(self._imported)
        try:
            with self._importer.active():
                yield
        finally:
            for name in self._imported:
                del sys.modules[name]
            sys.modules.update(outer)


class LatestResults(TypedResults):
    """The last run's results. No lock is held, so an open notebook does not block compaction."""

    def __init__(self, job: str, options: Mapping[str, Any]) -> None:
        self._path, self._options = locate(job, options)
        super().__init__(self._latest())

    def _latest(self) -> Snapshot:
        with closing(Inspector(self._options, Setup(Listener()))) as inspector:
            return inspector.results(inspector.target(self._path))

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


def _imported(jobs: Mapping[str, str]) -> dict[str, ModuleType]:
    """This process's modules that are the jobs or lie beside them, by their names in a worker."""
    names = {path: name for name, path in jobs.items()}
    folders = {os.path.dirname(path) for path in names}
    real = cache(os.path.realpath)
    found = {}
    for module in list(sys.modules.values()):
        # A subclass of the module type may be lazy, and asking for its file would import it.
        file = vars(module).get("__file__") if type(module) is ModuleType else None
        folder, name = os.path.split(file or "")
        if name.endswith(".py") and real(folder) in folders:
            found[names.get(f"{real(folder)}/{name}", name.removesuffix(".py"))] = module
    return {name: module for name, module in found.items() if name not in sys.stdlib_module_names}


def _edited(importer: Importer) -> bool:
    with suppress(OSError):
        return any(
            Path(path).read_bytes() != source for path, source in importer.sources.texts.items()
        )
    return True
