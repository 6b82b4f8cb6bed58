"""What the map side and the reduce side of a freshly loaded job depend on, apart from its reads."""

import ast
import os
import sys
import time
from collections.abc import Iterable
from typing import NamedTuple

from xxhash import xxh3_128_digest

from mr_cli import formats
from mr_cli.base.stamps import file_digest
from mr_cli.dependencies import slices, syntax
from mr_cli.dependencies.calls import Line
from mr_cli.dependencies.look import content_seen, digest, look
from mr_cli.dependencies.observer import Observer
from mr_cli.dependencies.syntax import Statement
from mr_cli.dependencies.values import Encoder
from mr_cli.store.records import Dependencies, Seen

_READING = ("FORMAT", "ENCODING", "ENCODING_ERRORS", "RECORD_START", "COLUMNS", "DIALECT")
_MAP_ROOTS = ("map", "combine", "unreduce", *_READING, "AFTER", "DEPENDS")
_TABLE_ROOTS = ("map_table", "KEY_COLUMNS")
_REDUCE_ROOTS = ("reduce", "reduce_table", "OUTPUT", "KEY_COLUMNS")
_OTHER_ROOTS = ("INPUT", "MAX_BAD_RECORDS", "TIMEOUT", "CONCURRENCY")  # They change no result.
_REQUESTS = {"mr_cli.param": "parameter", "mr_cli.results": "results"}


class Value(NamedTuple):
    """What is known of one top-level value."""

    digest: bytes
    met: Encoder  # With what it has collected.


def top_level_values(observer: Observer) -> dict[str, dict[str, Value]]:
    """By file and name."""
    sources, found = observer.recorder.sources, {}
    for module, path in sources.loaded.items():
        found[path] = {
            name: value_of(observer, module, name)
            for name in _namespace(module)
            if name[:2] != "__"
        }
    return found


def value_of(observer: Observer, module: str, name: str) -> Value:
    encoder, path = observer.recorder.encoder(), observer.recorder.sources.loaded[module]
    is_job = path == next(iter(observer.recorder.sources.jobs.values()))
    logged = is_job and observer.clock and name in observer.clock.logged(path)
    return Value(encoder.digest(None if logged else _namespace(module).get(name)), encoder)


class Sides:
    """Redoing the map side redoes both, so the reduce side lists only what it adds."""

    def __init__(self, observer: Observer, name: str, given: Dependencies, tables: bool) -> None:
        """`name` is the job's module's. `given` has its parameters and side inputs."""
        self._recorder = recorder = observer.recorder
        self._sources = sources = recorder.sources
        self._name, self._given, self._root = name, given, recorder.root
        self._job = job = sources.module(sources.loaded[name])
        self._helpers = {n: sources.module(p) for n, p in sources.loaded.items() if n != name}
        self._logged = observer.clock.logged(job.path) if observer.clock else set()
        self.encoder = recorder.encoder()

        imports = {origin for helper in self._helpers.values() for origin in helper.imports}
        # A helper that imports the job can call any of its functions.
        shared = name in syntax.top_packages(imports)
        roots = [*_MAP_ROOTS, *(_TABLE_ROOTS if tables else ())]
        self._reducing = slices.reached(job, _REDUCE_ROOTS, shared)
        # A definition that nothing is known to reach may be reached by a name that is computed.
        known = set(slices.reached(job, [*roots, *_REDUCE_ROOTS, *_OTHER_ROOTS]).statements)
        strays = (
            s for s in job.statements if s not in known and not isinstance(s.node, syntax.IMPORTS)
        )
        self._mapping = slices.reached(job, [*roots, *(n for s in strays for n in s.binds)], shared)
        self._unmapped = set(job.statements).difference(self._mapping.statements)
        # Polars hashes the keys of a table job, even of one that does not import it.
        self._more_imports = imports | ({"polars"} if tables else set())

    def reduce_lines(self) -> list[range]:
        """The lines of the job's file that the map side does not reach."""
        return [statement.lines for statement in self._unmapped]

    def map_side(self) -> Dependencies:
        root, modules = self._root, [self._job, *self._helpers.values()]
        found = {
            ("mrun", "readers"): Seen(None, _readers_digest()),
            ("python", "version"): Seen(None, digest(sys.version_info[:3])),
            ("python", "hash of text"): Seen(None, digest(hash("It decides the partitions."))),
            ("python", "time zone"): Seen(None, digest((time.tzname, time.timezone, time.altzone))),
        }
        if any(root in text for module in modules for text in module.strings):
            # In a copy of the project, such a path no longer means the file that was tracked.
            found["mrun", "root folder"] = Seen(None, digest(root))
        for name, helper in self._helpers.items():
            file = os.path.relpath(helper.path, root)
            found["code", file] = content_seen(file, helper.digest)
            found |= self._values(name, helper.scope.names)
        if any(module.reads_docstrings for module in modules):  # It may read another's.
            for module in (module for module in modules if not module.reads_docstrings):
                notes = _docstrings(module.tree)
                file = os.path.relpath(module.path, root)
                found["constant", f"the docstrings of {file}"] = Seen(None, digest(notes))
        others = [one for helper in self._helpers.values() for one in helper.statements]
        unmapped = _requests(self._unmapped) - _requests([*self._mapping.statements, *others])
        found |= {key: seen for key, seen in self._given.items() if key not in unmapped}
        return found | self._side(self._mapping, self._more_imports)

    def reduce_side(self) -> Dependencies:
        return self._given | self._side(self._reducing, set())

    def is_compared(self, line: Line) -> bool:
        """Whether all that the top-level statement at this line computed is among the values."""
        path, number = line
        name = next(name for name, file in self._sources.loaded.items() if file == path)
        namespace, encoder = _namespace(name), self._recorder.encoder()
        names = {n for one in self._sources.module(path).at(number) for n in _holders(one)}
        for held in names & namespace.keys():
            encoder.digest(namespace[held])
        return bool(names) and names <= namespace.keys() and not encoder.opaque

    def _side(self, part: slices.Slice, more_imports: set[str]) -> Dependencies:
        code = xxh3_128_digest(b"".join(statement.digest for statement in part.statements))
        found = {("code", os.path.relpath(self._job.path, self._root)): Seen(None, code)}
        names = _namespace(self._name).keys() if part.reflects else part.names
        found |= self._values(self._name, names - self._logged)
        imports = more_imports.union(*(statement.imports for statement in part.statements))
        for name in syntax.top_packages(imports) - self._sources.loaded.keys():
            found |= {(kind, name): look(kind, name, self._root) for kind in ("package", "build")}
        return found

    def _values(self, module: str, names: Iterable[str]) -> Dependencies:
        namespace, prefix = _namespace(module), "" if module == self._name else f"{module}."
        held = sorted(name for name in names if name in namespace and name[:2] != "__")
        return {
            ("constant", prefix + n): Seen(None, self.encoder.digest(namespace[n])) for n in held
        }


def _namespace(module: str) -> dict[str, object]:
    return getattr(sys.modules.get(module), "__dict__", {})


def _holders(statement: Statement) -> Iterable[str]:
    """The top-level names that hold what a statement computes."""
    node = statement.node
    if isinstance(node, ast.Assign | ast.AnnAssign):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return [n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)]
    return statement.binds if isinstance(node, syntax.DEFINITIONS) else ()


def _requests(statements: Iterable[Statement]) -> set[tuple[str, object]]:
    """The parameters and side inputs that the statements ask for by a literal name."""
    return {
        (_REQUESTS[statement.origin(call.func)], getattr(call.args[0], "value", None))
        for statement in statements
        for call in statement.calls(*_REQUESTS)
        if call.args
    }


def _docstrings(tree: ast.Module) -> list[str | None]:
    holders = (node for node in ast.walk(tree) if isinstance(node, ast.Module | syntax.DEFINITIONS))
    return list(map(ast.get_docstring, holders))


def _readers_digest() -> bytes:
    """Of the code that turns bytes into records. An upgrade that leaves it alone redoes nothing."""
    found = [f"{top}/{name}" for top, _, names in os.walk(formats.__path__[0]) for name in names]
    return digest([file_digest(path) for path in sorted(found) if path.endswith(".py")])
