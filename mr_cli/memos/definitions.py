"""A job's top-level names as memos depend on them: each has a digest, and leads to other names.

A name whose value mrun can look into counts by that value. Any other counts by the statements that
bind it, and by those that may have changed it while the job loaded.
"""

import ast
import os
import sys
from collections.abc import Iterable, Iterator
from functools import cache, cached_property
from types import ModuleType
from typing import Any, NamedTuple

from mr_cli.dependencies import syntax
from mr_cli.dependencies.calls import Line
from mr_cli.dependencies.look import Key, digest
from mr_cli.dependencies.sides import Value, value_of
from mr_cli.dependencies.syntax import DEFINITIONS, FUNCTIONS, Statement
from mr_cli.job.loader import Job
from mr_cli.memos.effects import Effects, is_memo
from mr_cli.memos.references import EVERYTHING, ON_IMPORT, Name, References

KIND = "definition"
_BY_DIGEST = "#"  # Begins the name of a statement that is no definition, but holds code that ran.
_TITLES = {EVERYTHING: "the top level of", ON_IMPORT: "the top level of"}


class Entry(NamedTuple):
    digest: bytes
    leads_to: set[Name]
    statements: list[Statement]  # What these read, the name's value may hold.
    value: Value | None


class Definitions:
    def __init__(self, job: Job) -> None:
        """While the job is still loading, values are taken as they are when first asked for."""
        self._job, self._root, self._sources = job, job.ref.root, job.sources
        self.references = References(job.sources)
        self.entry = cache(self._entry)
        self.remembers = cache(self._remembers)
        # The files whose values are known. Functions may import others later, or never.
        self._valued = set(job.values or (job.sources.texts if job.context.loading else ()))

    def key(self, name: Name) -> Key:
        """Up to its tab, the key's name is what messages show."""
        file = os.path.relpath(name.path, self._root) if name.path else ""
        if not file:
            return KIND, f"the setting up of {name.name}\t\t{name.name}"
        title = "a statement in" if name.name[0] == _BY_DIGEST else _TITLES.get(name.name)
        return KIND, f"{title or name.name + ' in'} {file}\t{file}\t{name.name}"

    def name(self, key: Key) -> Name:
        *_, file, name = key[1].split("\t")
        return Name(file and os.path.normpath(os.path.join(self._root, file)), name)

    def reach(self, roots: Iterable[Name], known: Iterable[Name] = ()) -> set[Name]:
        """All that the roots lead to, without what is `known` and what only that leads to."""
        known = known if isinstance(known, set | dict) else set(known)
        found, pending = set[Name](), list(roots)
        while pending:
            if (name := pending.pop()) not in found and name not in known:
                found.add(name)
                pending += self.entry(name).leads_to
        return found

    def within_reach(self, roots: Iterable[Name]) -> set[Name]:
        """As `reach`, with each function that a computed name could select. For unseen calls."""
        found = self.reach(roots)
        for path in (paths := [path for path, name in found if name == EVERYTHING]):
            module = self.references.module(path)
            bound = (name for one in (module.statements if module else ()) for name in one.binds)
            found |= (new := self.reach((Name(path, name) for name in bound), found))
            paths += [path for path, name in new if name == EVERYTHING]
        return found

    def statements_at(self, line: Line) -> list[Statement]:
        module = self.references.module(line[0])
        return module.at(line[1]) if module else []

    def names_at(self, line: Line) -> set[Name]:
        return set(map(_name_of, self.statements_at(line)))

    def names_of_code(self, met: Iterable[Any]) -> set[Name]:
        """Of functions, classes and modules that were met in a value."""
        found = set()
        for code in met:
            place = getattr(code, "__code__", None)
            if isinstance(code, ModuleType):
                path, top = self._sources.loaded.get(code.__name__), code.__name__.partition(".")[0]
                found.add(Name(path, EVERYTHING) if path else Name("", top))
            elif (
                place := getattr(code, "__code__", None)
            ) and place.co_filename in self._sources.texts:
                found |= self.names_at((place.co_filename, place.co_firstlineno))
            elif path := self._sources.loaded.get(str(code.__module__)):
                found.add(Name(path, code.__qualname__.partition(".")[0]))
            elif syntax.is_package(module := str(code.__module__)):
                found.add(Name("", module.partition(".")[0]))
        return found

    def plugins(self) -> set[Name]:
        """The modules that have been imported by a computed name."""
        job = next(iter(self._sources.jobs))
        named = {module.path for module in self._sources.importable([job]).values()}
        return {
            Name(path, EVERYTHING) for path in self._sources.loaded.values() if path not in named
        }

    def is_late(self, path: str) -> bool:
        return bool(path) and path not in self._valued

    @cached_property
    def _effects(self) -> Effects:
        loaded = [path for path in self._sources.loaded.values() if path in self._valued]
        return Effects(filter(None, map(self.references.module, loaded)), self.references)

    def _effects_in(self, path: str) -> Effects:
        module = self.references.module(path) if self.is_late(path) else None
        return Effects([module], self.references) if module else self._effects

    def _entry(self, name: Name) -> Entry:
        module = self.references.module(name.path) if name.path else None
        statements = module.statements if module else []
        if not name.path:
            return self._made_of(name, self._effects.on_import[name], [], None)
        if name.name[0] == _BY_DIGEST:
            return self._made_of(name, [s for s in statements if _name_of(s) == name], [], None)
        if name.name in _TITLES:
            effects = [one for one in statements if not one.binds]
            return self._made_of(name, effects, [], None, self._offered(name, statements))
        binding = [one for one in statements if name.name in one.binds]
        origin = module.scope.names.get(name.name) if module else None
        # One import statement may bind other names too, which do not count.
        others = [one for one in binding if not isinstance(one.node, syntax.IMPORTS)]
        if origin and not others:
            return Entry(digest(origin), set(), binding, None)
        value, effects_of = self._value(name), self._effects_in(name.path)
        counted = [one for one in others if isinstance(one.node, DEFINITIONS)]
        if not value or value.met.opaque or value.met.caches or self._has_subclasses(name):
            counted = [*others, *effects_of.on_import[name]]
        code = self.names_of_code(value.met.code) if value else set()
        return self._made_of(name, [*counted, *effects_of.writers[name]], binding, value, code)

    def _made_of(
        self,
        name: Name,
        counted: list[Statement],
        more: list[Statement],
        value: Value | None,
        others: Iterable[Name] = (),
    ) -> Entry:
        counted = list(dict.fromkeys(counted))
        leads_to = set(others).union(*map(self.references.of, counted)) - {name}
        # With these, a name that comes to mean something else changes the digest too.
        targets = sorted((bool(other.path), other.name) for other in leads_to)
        parts = [one.digest for one in counted], value and value.digest, targets
        return Entry(digest(parts), leads_to, [*counted, *more], value)

    def _offered(self, name: Name, statements: list[Statement]) -> Iterator[Name]:
        """What reflection may take from a module. A function that is traced counts when it runs."""
        for statement in statements if name.name == EVERYTHING else ():
            plain = isinstance(node := statement.node, FUNCTIONS) and not node.decorator_list
            if not (plain and self._job.compiler.traces()):
                yield from (Name(name.path, bound) for bound in statement.binds)

    def _value(self, name: Name) -> Value | None:
        if self._job.values or name.path not in self._valued:
            return self._job.values.get(name.path, {}).get(name.name)
        module = next((m for m, path in self._sources.loaded.items() if path == name.path), "")
        known = name.name in getattr(sys.modules.get(module), "__dict__", ())
        return value_of(self._job.observer, module, name.name) if known else None

    def _has_subclasses(self, name: Name) -> bool:
        """Whether code may find a class's subclasses without naming them."""
        modules = map(self.references.module, self._valued)
        return any(module and "__subclasses__" in module.attributes for module in modules)

    def _remembers(self, statement: Statement) -> bool:
        """Whether what it reads can outlast one call of it. Only a plain function's cannot."""
        node = statement.node
        if not isinstance(node, FUNCTIONS) or (node.decorator_list and not is_memo(statement)):
            return True
        holders = ast.Global | ast.Nonlocal | DEFINITIONS
        if any(isinstance(inner, holders) for inner in statement.nodes[1:]):
            return True
        for name in (Name(statement.module.path, node.name), *self.references.of(statement)):
            entry = self.entry(name)
            if entry.value and not entry.value.met.caches and not is_memo(entry.statements[0]):
                if entry.value.met.mutable or entry.value.met.opaque:
                    return True
        # A function that is passed on may be given a cache.
        return not is_memo(statement) and any(
            node.name in (getattr(use, "id", ""), getattr(use, "attr", ""))
            and getattr(other.parents[use], "func", None) is not use
            for module in self._sources.modules()
            for other in module.statements
            for use in other.nodes
        )


def _name_of(statement: Statement) -> Name:
    node, path = statement.node, statement.module.path
    return Name(
        path, node.name if isinstance(node, DEFINITIONS) else _BY_DIGEST + statement.digest.hex()
    )
