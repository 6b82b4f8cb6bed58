"""What the map side and the reduce side of a freshly loaded job depend on."""

import ast
import os
import sys
import time
from collections.abc import Iterable

from mr_cli import formats
from mr_cli.dependencies import syntax
from mr_cli.dependencies.look import code_seen, digest, file_seen, look
from mr_cli.job.constants import SCALARS, Constants
from mr_cli.job.context import Context
from mr_cli.job.importer import Importer
from mr_cli.job.recorder import Recorder
from mr_cli.stamps import file_digest
from mr_cli.store.pages import typed_digest_of
from mr_cli.store.records import Dependencies, Seen

_READING = ("FORMAT", "ENCODING", "ENCODING_ERRORS", "RECORD_START", "COLUMNS", "DIALECT")
_MAP_ROOTS = ("map", "combine", "unreduce", *_READING, "AFTER", "DEPENDS")
_TABLE_ROOTS = ("map_table", "KEY_COLUMNS")
_REDUCE_ROOTS = ("reduce", "OUTPUT", "KEY_COLUMNS")
_OTHER_ROOTS = ("INPUT", "MAX_BAD_RECORDS", "TIMEOUT", "CONCURRENCY")  # They change no result.


class Sides:
    """Redoing the map side redoes both, so the reduce side lists only what it adds."""

    def __init__(
        self, context: Context, importer: Importer, module: str, recorder: Recorder, tables: bool
    ) -> None:
        roots = [*_MAP_ROOTS, *(_TABLE_ROOTS if tables else ())]
        self._context, self._importer, self._module = context, importer, module
        self._root = context.ref.root
        self._path = importer.loaded[module]
        self._statements = {p: syntax.parse(importer.sources[p]) for p in importer.loaded.values()}
        self._helpers = {name: path for name, path in importer.loaded.items() if name != module}
        self.constants = Constants(recorder, importer.loaded)

        own = self._statements[self._path]
        self._of_helpers = [s for path in self._helpers.values() for s in self._statements[path]]
        imports = syntax.imports(self._of_helpers)
        # A helper that imports the job can call any of its functions.
        self._open = module in imports
        self._reducing = syntax.reached(own, _REDUCE_ROOTS, self._open)
        # A definition that nothing is known to reach may be reached by a name that is computed.
        known = syntax.reached(own, [*roots, *_REDUCE_ROOTS, *_OTHER_ROOTS]).statements
        strays = [name for s in own if s not in known for name in syntax.stray_names(s)]
        self._mapping = syntax.reached(own, [*roots, *strays], self._open)
        # Polars hashes the keys of a table job, even of one that does not import it.
        self._helper_imports = imports | ({"polars"} if tables else set())
        self.imports = imports | syntax.imports(own)  # Top-level names, wherever they stand.

    def reduce_lines(self) -> list[range]:
        """The lines of the job's file that the map side does not reach."""
        rest = (s for s in self._statements[self._path] if s not in self._mapping.statements)
        return [syntax.lines(statement) for statement in rest]

    def map_side(self) -> Dependencies:
        root, importer = self._root, self._importer
        found = {
            ("mrun", "readers"): Seen(None, _readers_digest()),
            ("python", "version"): Seen(None, digest(sys.version_info[:3])),
            ("python", "hash of text"): Seen(None, digest(hash("It decides the partitions."))),
            ("python", "time zone"): Seen(None, digest((time.tzname, time.timezone, time.altzone))),
        }
        if importer.spells(os.fsencode(root)) or root in str(self._context.ref.parameters):
            # In a copy of the project, such a path no longer means the file that was tracked.
            found["mrun", "root folder"] = Seen(None, digest(root))
        for helper, path in self._helpers.items():
            name = os.path.relpath(path, root)
            found["code", name] = code_seen(name, importer.sources[path])
            found |= self._values(helper, getattr(sys.modules.get(helper), "__dict__", ()))
        for path in self._statements if self._helpers and importer.reads_docstrings() else ():
            name = os.path.relpath(path, root)  # One module may read those of another.
            if path != self._path or b"__doc__" not in importer.sources[path]:
                found["file", name] = file_seen(name, importer.sources[path])
        mapping = self._mapping.statements
        unmapped = syntax.requests(s for s in self._statements[self._path] if s not in mapping)
        unmapped -= syntax.requests([*mapping, *self._of_helpers])
        found |= {
            key: seen
            for key, seen in given(self._context, self.constants).items()
            if key not in unmapped
        }
        return found | self._side(self._mapping, self._helper_imports)

    def reduce_side(self) -> Dependencies:
        return given(self._context, self.constants) | self._side(self._reducing, set())

    def holds(self, path: str, line: int) -> bool:
        """Whether all that the top-level statement at this line computed is among the constants."""
        module = next(name for name, file in self._importer.loaded.items() if file == path)
        statement = next((s for s in self._statements[path] if line in syntax.lines(s)), ast.Pass())
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        names, opaque = syntax.bound_names(statement), self.constants.opaque
        for name in names & namespace.keys():
            self.constants.form(namespace[name])
        return bool(names) and names <= namespace.keys() and opaque == self.constants.opaque

    def _side(self, part: syntax.Slice, more_imports: set[str]) -> Dependencies:
        code = digest(syntax.dump(part.statements))
        found = {("code", os.path.relpath(self._path, self._root)): Seen(None, code)}
        everything = self._open or part.reflects
        names = vars(sys.modules[self._module]) if everything else part.names
        logged = self._importer.logged_times
        found |= self._values(self._module, [name for name in names if name not in logged])
        imports = syntax.packages(syntax.imports(part.statements) | more_imports)
        for name in imports - self._importer.loaded.keys():
            found |= {(kind, name): look(kind, name, self._root) for kind in ("package", "build")}
        return found

    def _values(self, module: str, names: Iterable[str]) -> Dependencies:
        namespace = getattr(sys.modules.get(module), "__dict__", {})
        prefix = "" if module == self._module else f"{module}."
        found = {}
        for name in sorted(name for name in names if name in namespace and name[:2] != "__"):
            try:
                form = self.constants.form(namespace[name])
            except RecursionError:  # Such as a long chain of objects that point to each other.
                continue
            if form is not None:
                found["constant", prefix + name] = Seen(None, digest(form))
        return found


def _readers_digest() -> bytes:
    """Of the code that turns bytes into records. An upgrade that leaves it alone redoes nothing."""
    found = [f"{top}/{name}" for top, _, names in os.walk(formats.__path__[0]) for name in names]
    return digest([file_digest(path) for path in sorted(found) if path.endswith(".py")])


def given(context: Context, constants: Constants) -> Dependencies:
    """The parameters and side inputs that the job asked for."""
    found = {}
    for name, value in context.parameters.items():
        form = constants.form(value)
        if type(value) not in SCALARS:  # What the form lacks shows in the text that was given.
            form = form, context.ref.parameters.get(name)
        found["parameter", name] = Seen(None, digest(form))
    for job in context.side_inputs:
        found["results", job] = Seen(None, typed_digest_of(context.ref.side_inputs[job].pages))
    return found
