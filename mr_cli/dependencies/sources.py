"""The job's own modules: those that it imports from outside Python's installation."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress

from mr_cli.dependencies import syntax
from mr_cli.dependencies.packages import build
from mr_cli.dependencies.places import installed
from mr_cli.dependencies.syntax import Module


class Sources:
    def __init__(self, texts: Mapping[str, bytes]) -> None:
        self.texts = dict(texts)  # By path: the very bytes that are compiled.
        self.loaded: dict[str, str] = {}  # Paths by module name.
        self.jobs: dict[str, str] = {}  # The same for the job, which is first, and earlier jobs.
        self.folders: list[str] = []  # Those that the jobs lie in.

    def add_jobs(self, modules: Mapping[str, str]) -> None:
        for name, path in modules.items():
            self.jobs.setdefault(name, path)
            for folder in map(os.path.dirname, (path, os.path.realpath(path))):
                if folder not in self.folders:
                    self.folders.append(folder)

    def search_path(self) -> list[str]:
        return [*self.folders, *map(os.path.abspath, sys.path)]

    def module(self, path: str) -> Module:
        return syntax.parse(path, self.texts[path])

    def modules(self) -> Iterator[Module]:
        """Those that have been loaded, or are loading."""
        for path in list(self.loaded.values()):
            with suppress(SyntaxError, ValueError):  # The job reports it on importing the module.
                yield self.module(path)

    def source_of(self, name: str) -> tuple[str, bytes] | None:
        """The file and the text of one of the job's modules, without importing it."""
        path = self.loaded.get(name) or self.jobs.get(name)
        if not path and syntax.top_packages([name]):
            stems = (f"{top}/{name.replace('.', '/')}" for top in self.search_path())
            places = [stem for stem in stems if not installed(stem)]
            files = (place + end for place in places for end in ("/__init__.py", ".py"))
            if not (path := next(filter(os.path.isfile, files), None)):
                # A plain folder is a package too, unless an installed one has its name.
                folder = next(filter(os.path.isdir, places), None)
                plain = folder and not build(name.partition(".")[0])
                return (f"{folder}/__init__.py", b"") if plain else None
        if path and path not in self.texts:
            with open(path, "rb") as file:
                return path, file.read()
        return (path, self.texts[path]) if path else None

    def named(self, name: str) -> Module | None:
        found = self.source_of(name)
        with suppress(SyntaxError, ValueError):
            return syntax.parse(*found) if found else None
        return None

    def importable(self, start: Iterable[str] = ()) -> dict[str, Module]:
        """These modules or else the loaded ones, and all that their imports lead to, by name."""
        found: dict[str, Module] = {}
        pending = list(start or self.loaded)
        for name in pending:
            if module := self.named(name):
                found[name] = module
                for origin in sorted(module.imports):
                    parts = absolute(origin, name, module).split(".")
                    names = (".".join(parts[:stop]) for stop in range(1, len(parts) + 1))
                    pending += [n for n in names if syntax.is_package(n) and n not in pending]
        return found


def absolute(origin: str, name: str, module: Module) -> str:
    """What a relative import means in the module of this name."""
    if not (dots := len(origin) - len(origin.lstrip("."))):
        return origin
    parts = name.split(".") + ["__init__"] * module.path.endswith("/__init__.py")
    return ".".join([*parts[:-dots], origin[dots:]])
