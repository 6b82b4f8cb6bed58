"""Importing a job and the modules beside it, from the very bytes that are fingerprinted.

Python's own loader trusts a `.pyc` that an edit within the same second leaves looking current.
"""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType

from mr_cli.config import job_stem
from mr_cli.job import context
from mr_cli.job.dependencies import installed


def module_name(path: str) -> str:
    """The file's stem, so that a later job can import its classes, unless that name is taken."""
    stem = job_stem(path)
    holder = getattr(sys.modules.get(stem), "__file__", None if stem in sys.modules else path)
    if stem.isidentifier() and stem not in sys.stdlib_module_names and holder == path:
        return stem
    return "mrun_job_" + "".join(letter if letter.isalnum() else "_" for letter in stem)


class Importer:
    """A finder for all source files that are not part of the Python installation."""

    def __init__(self, sources: Mapping[str, bytes]) -> None:
        self.sources = dict(sources)
        self.loaded: dict[str, str] = {}  # Paths by module name.
        self.asked: set[str] = set()  # The top-level names that the job's own code imported.
        self.missed: set[str] = set()  # Where those that it did not find could yet appear.
        self._jobs: dict[str, str] = {}
        self._folders: list[str] = []
        self._modules: dict[str, ModuleType] = {}

    def add_jobs(self, modules: Mapping[str, str]) -> None:
        for name, path in modules.items():
            self._jobs.setdefault(name, path)
            for folder in map(os.path.dirname, (path, os.path.realpath(path))):
                if folder not in self._folders:
                    self._folders.append(folder)

    def spells(self, word: bytes) -> bool:
        return any(word in source for source in list(self.sources.values()))

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            return None
        by_job = _importing_file() in self.sources
        if path is None and by_job:
            self.asked.add(name)
        if name in self._jobs:
            spec = ModuleSpec(name, None, origin=self._jobs[name])
            spec.has_location = True
        elif found := PathFinder.find_spec(name, path or [*self._folders, *sys.path]):
            spec = found
            if spec.origin is None:  # A plain folder. Python would look for it on sys.path again.
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
                return spec if not any(map(installed, spec.submodule_search_locations)) else None
            if not isinstance(spec.loader, SourceFileLoader) or installed(spec.origin):
                return spec
        else:
            stems = [f"{folder}/{name.rpartition('.')[2]}" for folder in path or self._folders]
            self.missed.update(stem + end for stem in stems for end in ("", ".py") if by_job)
            return None
        assert spec.origin
        spec.loader = _Loader(name, spec.origin, self)
        return spec

    @contextmanager
    def active(self) -> Iterator[None]:
        """Outside this block the process holds none of the job's modules."""
        sys.meta_path.insert(0, self)
        sys.modules.update(self._modules)
        try:
            yield
        finally:
            sys.meta_path.remove(self)
            self._modules = {n: sys.modules.pop(n) for n in self.loaded if n in sys.modules}


def _importing_file() -> str:
    frame = sys._getframe(2)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_code.co_filename


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        with context.importing(self.name):
            super().exec_module(module)

    def get_code(self, fullname: str) -> CodeType:
        sources = self._importer.sources
        if self.path not in sources:
            sources[self.path] = self.get_data(self.path)
        self._importer.loaded[fullname] = self.path
        return compile(sources[self.path], self.path, "exec", dont_inherit=True)
