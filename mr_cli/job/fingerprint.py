"""What the map side and the reduce side of a freshly loaded job depend on."""

import os
import sys
import time
from collections.abc import Iterable, Mapping
from typing import Any

from mr_cli.job import syntax
from mr_cli.job.context import Context
from mr_cli.job.dependencies import code_seen, digest, look
from mr_cli.job.importer import Importer
from mr_cli.store.pages import typed_digest_of
from mr_cli.store.records import Dependencies, Seen
from mr_cli.version import __version__

_MAP_ROOTS = ("map", "combine", "unreduce", "FORMAT", "ENCODING", "COLUMNS", "AFTER", "DEPENDS")
_REDUCE_ROOTS = ("reduce", "OUTPUT", "KEY_COLUMNS")
_SCALARS = {str, int, float, bool, bytes, complex, range, type(None)}
_VALUE_MODULES = {"datetime", "decimal", "fractions", "pathlib", "uuid", "zoneinfo"}


def sides(context: Context, importer: Importer, module: str) -> tuple[Dependencies, Dependencies]:
    """The map side, and what only the reduce side adds. Redoing the first redoes both."""
    root = context.ref.root
    shared = {
        ("mrun", "version"): Seen(None, digest(__version__)),
        ("python", "version"): Seen(None, digest(sys.version_info[:3])),
        ("python", "time zone"): Seen(None, digest((time.tzname, time.timezone, time.altzone))),
    }
    if importer.spells(os.fsencode(root)) or root in str(context.ref.parameters):
        # In a copy of the project, such a path no longer means the file that was tracked.
        shared["mrun", "root folder"] = Seen(None, digest(root))
    given = _given(context)
    packages = set(importer.asked)
    helpers = {name: path for name, path in importer.loaded.items() if name != module}
    for helper, path in helpers.items():
        name = os.path.relpath(path, root)
        shared["code", name] = code_seen(name, importer.sources[path])
        packages |= syntax.reached(syntax.parse(importer.sources[path]), (), True).packages
        namespace = getattr(sys.modules.get(helper), "__dict__", {})
        shared |= _constants(namespace, namespace, root, f"{helper}.")

    path = importer.loaded[module]
    statements = syntax.parse(importer.sources[path])
    # A helper that imports the job can call any of its functions.
    imported = module in packages
    mapping = syntax.reached(statements, _MAP_ROOTS, imported)
    reducing = syntax.reached(statements, _REDUCE_ROOTS, imported)
    unmapped = syntax.requests(s for s in statements if s not in mapping.statements)
    unmapped -= syntax.requests(mapping.statements)
    for helper in helpers.values():
        unmapped -= syntax.requests(syntax.parse(importer.sources[helper]))
    namespace = vars(sys.modules[module])

    def side(part: syntax.Slice, imports: set[str]) -> Dependencies:
        code = syntax.dump(part.statements)
        found = {("code", os.path.relpath(path, root)): Seen(None, digest(code))}
        names = namespace if imported or syntax.reflects(part) else part.names
        found |= _constants(names, namespace, root)
        for name in imports - importer.loaded.keys() - {"mr_cli"}:
            found["package", name] = look("package", name, root)
        return found

    mapped = {key: seen for key, seen in given.items() if key not in unmapped}
    map_side = shared | mapped | side(mapping, packages | mapping.packages)
    return map_side, given | side(reducing, reducing.packages)


def _given(context: Context) -> Dependencies:
    """The parameters and side inputs that the job asked for."""
    found = {}
    for name, value in context.parameters.items():
        plain = _canonical(value, context.ref.root, set())
        if plain is None or type(value) not in _SCALARS:  # All that is not plain shows in this.
            plain = plain, context.ref.parameters.get(name)
        found["parameter", name] = Seen(None, digest(plain))
    for job in context.side_inputs:
        found["results", job] = Seen(None, typed_digest_of(context.ref.side_inputs[job].pages))
    return found


def _constants(
    names: Iterable[str], namespace: Mapping[str, Any], root: str, prefix: str = ""
) -> Dependencies:
    """The values of plain globals. This catches `date.today()` at import."""
    found = {}
    for name in names:
        if name in namespace and not name.startswith("__"):
            value = _canonical(namespace[name], root, set())
            if value is not None:
                found["constant", prefix + name] = Seen(None, digest(value))
    return found


def _canonical(value: Any, root: str, open_ids: set[int]) -> object:
    """Something whose `repr` is the same in every process, or None if the value is not plain."""
    kind = type(value)
    if kind in _SCALARS or kind.__module__.partition(".")[0] in _VALUE_MODULES:
        return repr(value).replace(root, "")  # A project may be moved.
    if isinstance(value, dict):
        parts = [*value, *value.values()]
    elif isinstance(value, list | tuple | set | frozenset):
        parts = list(value)
    elif isinstance(value, str | int | float) or hasattr(kind, "__members__"):
        return repr(value)  # An enum, or a number of NumPy's.
    elif hasattr(kind, "__dataclass_fields__"):
        parts = [getattr(value, field, None) for field in kind.__dataclass_fields__]
    else:
        return None
    if id(value) in open_ids:
        return "..."
    if not _SCALARS.issuperset(map(type, parts)):
        parts = [_canonical(part, root, open_ids | {id(value)}) for part in parts]
    return kind.__name__, sorted(map(repr, parts)) if isinstance(value, set | frozenset) else parts
