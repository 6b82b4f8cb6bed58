"""Importing a job and the modules beside it, from the very bytes that are fingerprinted.

Python's own loader trusts a `.pyc` that an edit within the same second leaves looking current.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, nullcontext
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType
from typing import TYPE_CHECKING

from mr_cli.base.config import job_stem
from mr_cli.dependencies.places import installed
from mr_cli.dependencies.sources import Sources
from mr_cli.job import context

if TYPE_CHECKING:
    from mr_cli.dependencies.compiling import Compiler


def module_name(path: str) -> str:
    """The file's stem, so that a later job can import its classes, unless that name is taken."""
    stem = job_stem(path)
    holder = getattr(sys.modules.get(stem), "__file__", None if stem in sys.modules else path)
    if stem.isidentifier() and stem not in sys.stdlib_module_names and holder == path:
        return stem
    return "mrun_job_" + "".join(letter if letter.isalnum() else "_" for letter in stem)


class Importer:
    """A finder for all source files that are not part of the Python installation."""

    def __init__(self, sources: Sources, compiler: Compiler | None = None) -> None:
        """Without a `compiler`, nothing observes what the modules do."""
        self.sources, self.compiler = sources, compiler
        self._modules: dict[str, ModuleType] = {}

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        standard = name.partition(".")[0] in sys.stdlib_module_names
        observer = self.compiler.observer if self.compiler else None
        with observer.muted() if observer else nullcontext():
            spec = None if standard else self._find(name, path)
            if observer:
                observer.on_import(name, spec, () if standard else path or self.sources.folders)
        if spec and spec.origin is None:
            # Python finds every part of an installed namespace package by itself.
            return None if any(map(installed, spec.submodule_search_locations or ())) else spec
        return spec

    def _find(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        if name in self.sources.jobs:
            spec = ModuleSpec(name, None, origin=self.sources.jobs[name])
            spec.has_location = True
        elif found := PathFinder.find_spec(name, path or [*self.sources.folders, *sys.path]):
            spec = found
            if spec.origin is None:  # A plain folder. Python would look for it on sys.path again.
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
                return spec
            if not isinstance(spec.loader, SourceFileLoader) or installed(spec.origin):
                return spec
        else:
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
            self._modules = {n: sys.modules.pop(n) for n in self.sources.loaded if n in sys.modules}


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        sources, compiler = self._importer.sources, self._importer.compiler
        if self.path not in sources.texts:
            with compiler.observer.muted() if compiler else nullcontext():  # It counts by its code.
                sources.texts[self.path] = self.get_data(self.path)
        sources.loaded[self.name] = self.path
        if compiler:
            code = compiler.compile(self.path, vars(module))
        else:
            code = compile(sources.texts[self.path], self.path, "exec", dont_inherit=True)
        with context.importing(self.name):
            exec(code, vars(module))
