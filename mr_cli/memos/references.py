"""Following each name in a job's statements to the module and the top-level name that it means."""

import ast
import os
from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from mr_cli.dependencies import slices, syntax
from mr_cli.dependencies.sources import Sources, absolute
from mr_cli.dependencies.syntax import Module, Statement

EVERYTHING = "*"  # In place of a name: code may take any name from the module.
ON_IMPORT = "+"  # In place of a name: what importing the module does to others.


class Name(NamedTuple):
    """A top-level name in one of the job's files or, without a file, a library."""

    path: str
    name: str


class References:
    def __init__(self, sources: Sources) -> None:
        self._sources = sources
        self._named = cache(sources.named)
        self._modules: dict[str, tuple[str, Module]] = {}  # With their names, by path.
        self.of = cache(self._of)

    def module(self, path: str) -> Module | None:
        """Even one that the job has not imported, or not yet."""
        if path not in self._modules:
            names = [name for name, file in list(self._sources.loaded.items()) if file == path]
            stem = path.removesuffix(".py").removesuffix("/__init__")
            for folder in () if names else self._sources.search_path():
                if stem.startswith(f"{folder}/"):
                    names.append(os.path.relpath(stem, folder).replace("/", "."))
            for name in names:
                self._find(name)
        return self._modules[path][1] if path in self._modules else None

    def among(self, statement: Statement, wanted: Callable[[ast.AST], bool]) -> set[Name]:
        """What the `wanted` ones of its name nodes stand for."""
        found, module = set[Name](), statement.module
        ignored = {inner for node in statement.ignored for inner in ast.walk(node)}
        read = set(statement.globals)
        for node in statement.nodes:
            if isinstance(node, ast.Name) and node not in ignored and wanted(node):
                attributes = list(_attributes(statement, node))
                if node in read:
                    found.update(self._global(module, node.id, attributes))
                elif origin := statement.home(node).names.get(node.id):
                    found.update(self._imported(module, origin, attributes))
        return found

    def _of(self, statement: Statement) -> set[Name]:
        """All that a statement can reach by name."""
        module, found = statement.module, self.among(statement, lambda node: True)
        found.update(Name(module.path, name) for name in slices.named_in_strings(statement))
        if not isinstance(statement.node, syntax.IMPORTS):
            for origin in statement.imports:
                found.update(self._imported(module, origin, [ON_IMPORT]))
        if slices.reflects(statement):
            found.add(Name(module.path, EVERYTHING))
        return found

    def _global(
        self, module: Module, name: str, attributes: list[str], depth: int = 0
    ) -> Iterator[Name]:
        if name in module.scope.names or name in (EVERYTHING, ON_IMPORT):
            yield Name(module.path, name)
            if (origin := module.scope.names.get(name)) and depth < _DEEPEST_IMPORT:
                yield from self._imported(module, origin, attributes, depth + 1)
            return
        for star in module.stars if depth < _DEEPEST_IMPORT else ():
            yield from self._imported(module, f"{star}.{name}", attributes, depth + 1)

    def _imported(
        self, user: Module, origin: str, attributes: list[str], depth: int = 0
    ) -> Iterator[Name]:
        """Go through the job's packages and modules, up to the name that a dotted one means."""
        self.module(user.path)
        first, *rest = *absolute(origin, self._modules[user.path][0], user).split("."), *attributes
        if not (module := self._find(name := first)):
            yield Name("", first)
            return
        while rest and rest[0].isidentifier() and (inner := self._find(f"{name}.{rest[0]}")):
            yield from self._global(module, rest[0], rest[1:], depth)
            module, name, rest = inner, f"{name}.{rest[0]}", rest[1:]
        yield from self._global(module, rest[0] if rest else EVERYTHING, rest[1:], depth)

    def _find(self, name: str) -> Module | None:
        if module := self._named(name):
            self._modules.setdefault(module.path, (name, module))
        return module


_DEEPEST_IMPORT = 8  # Modules that import a name from each other would be followed for ever.


def _attributes(statement: Statement, node: ast.AST) -> Iterator[str]:
    while isinstance(node := statement.parents[node], ast.Attribute):
        yield node.attr
