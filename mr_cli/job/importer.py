"""Importing a job and the modules beside it, from the very bytes that are fingerprinted.

Python's own loader trusts a `.pyc` that an edit within the same second leaves looking current.
"""

from __future__ import annotations

import ast
import os
import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import CodeType, ModuleType
from typing import TYPE_CHECKING, Any

from mr_cli.config import job_stem
from mr_cli.dependencies import syntax
from mr_cli.dependencies.packages import build, installed
from mr_cli.job import context

if TYPE_CHECKING:
    from mr_cli.job.clock import Site

_MAY_READ_CLOCK = re.compile(
    rb"(?i)now|today|\btime\b|current_|localtime|_timestamp|julianday|unixepoch|date(time)?\(\s*\)"
).search
_MAY_HAVE_SECRETS = re.compile(rb"mr_cli(?s:.*)\bsecret\(").search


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
        self.missed: set[str] = set()  # Where modules that the job did not find could yet appear.
        self.clocks: dict[str, list[Site]] = {}  # By path.
        self.logged_times: set[str] = set()  # The job's names that hold a time only for logging.
        # The observer replaces these, to hear of each import, read of the clock and secret.
        self.found: Callable[[str, ModuleSpec | None], None] = lambda name, spec: None
        self.clock_read: Callable[[str, Site, Any], None] = lambda path, site, value: None
        self.jobs: dict[str, str] = {}
        self.secret_named: Callable[[str], None] = lambda name: None
        self._folders: list[str] = []
        self._modules: dict[str, ModuleType] = {}

    def add_jobs(self, modules: Mapping[str, str]) -> None:
        for name, path in modules.items():
            self.jobs.setdefault(name, path)
            for folder in map(os.path.dirname, (path, os.path.realpath(path))):
                if folder not in self._folders:
                    self._folders.append(folder)

    def spells(self, word: bytes) -> bool:
        return any(word in source for source in list(self.sources.values()))

    def reads_docstrings(self) -> bool:
        return self.spells(b"__doc__") or self.spells(b"getdoc")

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name.partition(".")[0] in sys.stdlib_module_names:
            if path is None:
                self.found(name, None)
            return None
        spec = self._find(name, path)
        self.found(name, spec)
        if spec and spec.origin is None:
            # Python finds every part of an installed namespace package by itself.
            return None if any(map(installed, spec.submodule_search_locations or ())) else spec
        return spec

    def source_of(self, name: str) -> tuple[str, bytes] | None:
        """The file and the text of one of the job's modules, without importing it."""
        path = self.loaded.get(name) or self.jobs.get(name)
        if not path and name.partition(".")[0] not in sys.stdlib_module_names:
            stems = (f"{top}/{name.replace('.', '/')}" for top in (*self._folders, *sys.path))
            places = [stem for stem in stems if not installed(stem)]
            files = (place + end for place in places for end in ("/__init__.py", ".py"))
            if not (path := next(filter(os.path.isfile, files), None)):
                # A plain folder is a package too, unless an installed one has its name.
                folder = next(filter(os.path.isdir, places), None)
                plain = folder and not build(name.partition(".")[0])
                return (f"{folder}/__init__.py", b"") if plain else None
        if path and path not in self.sources:
            with open(path, "rb") as file:
                return path, file.read()
        return (path, self.sources[path]) if path else None

    def compile(self, module: ModuleType, path: str) -> CodeType:
        """The code of one of the job's modules, made to tell when it reads the clock."""
        source = self.sources[path]
        for name in sorted(syntax.secrets(source)) if _MAY_HAVE_SECRETS(source) else ():
            self.secret_named(name)  # Before a library or a `print` can come by it another way.
        if not _MAY_READ_CLOCK(source):
            return compile(source, path, "exec", dont_inherit=True)
        from mr_cli.job import clock

        tree = ast.parse(source, path)
        reads = clock.instrument(tree, is_job=path == next(iter(self.jobs.values())))
        self.clocks[path] = reads.sites
        self.logged_times |= reads.logged
        setattr(module, clock.PROBE, partial(self._probe, path))
        return compile(tree, path, "exec", dont_inherit=True)

    def _probe(self, path: str, number: int, value: Any) -> Any:
        site = self.clocks[path][number]
        if site.reference:
            return partial(self._call_clock, path, site, value)
        self.clock_read(path, site, value)
        return value

    def _call_clock(self, path: str, site: Site, function: Any, /, *rest: Any, **named: Any) -> Any:
        self.clock_read(path, site, value := function(*rest, **named))
        return value

    def _find(self, name: str, path: Sequence[str] | None) -> ModuleSpec | None:
        if name in self.jobs:
            spec = ModuleSpec(name, None, origin=self.jobs[name])
            spec.has_location = True
        elif found := PathFinder.find_spec(name, path or [*self._folders, *sys.path]):
            spec = found
            if spec.origin is None:  # A plain folder. Python would look for it on sys.path again.
                spec.submodule_search_locations = list(spec.submodule_search_locations or ())
                return spec
            if not isinstance(spec.loader, SourceFileLoader) or installed(spec.origin):
                return spec
        else:
            by_job = _importing_file() in self.sources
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
    frame = sys._getframe(3)
    while frame.f_back and "importlib" in frame.f_code.co_filename:
        frame = frame.f_back
    return frame.f_code.co_filename


class _Loader(SourceFileLoader):
    def __init__(self, name: str, path: str, importer: Importer) -> None:
        super().__init__(name, path)
        self._importer = importer

    def exec_module(self, module: ModuleType) -> None:
        importer = self._importer
        if self.path not in importer.sources:
            importer.sources[self.path] = self.get_data(self.path)
        importer.loaded[self.name] = self.path
        with context.importing(self.name):
            exec(importer.compile(module, self.path), vars(module))
