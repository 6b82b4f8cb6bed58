"""Which statements of a job each side depends on, so that editing `reduce` maps nothing."""

import ast
import os
import re
import sys
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple

# With any of these, code can reach a name without spelling it.
_REFLECTION = {"globals", "eval", "exec", "sys.modules", "__globals__", "f_globals", "<itself>"}
_REFLECTIVE_ATTRIBUTES = {"modules", "__globals__", "f_globals"}
_HARMLESS_DECORATORS = {"cache", "lru_cache", "memo"}
# No decorator or base class among these makes use of a docstring. Others may, as a prompt.
_IGNORE_DOCSTRINGS = {
    *_HARMLESS_DECORATORS,
    "retry",
    *("dataclass", "property", "cached_property", "staticmethod", "classmethod", "contextmanager"),
    *("NamedTuple", "TypedDict", "Enum", "IntEnum", "StrEnum", "Exception", "ValueError"),
}
_NOT_FILES = ("INPUT", "AFTER", "DEPENDS", "KEY_COLUMNS", "COLUMNS")
_PATH_MAKERS = {"Path", "join", "abspath", "realpath", "expanduser"}
_REQUESTS: dict[str | None, str] = {"param": "parameter", "results": "results"}
_HARMLESS_CALLS = {
    *_REQUESTS,
    "frozenset",
    "set",
    "int",
    "float",
    "str",
    "tuple",
    "Decimal",
    "date",
}


class Slice(NamedTuple):
    statements: list[ast.stmt]
    names: set[str]  # Those that the statements read, or hold in a string.
    reflects: bool  # Whether they can reach a name without spelling it.


@lru_cache(256)
def parse(source: bytes) -> list[ast.stmt]:
    """Callers share these statements, so none may change them."""
    return parse_afresh(source)


def parse_afresh(source: bytes) -> list[ast.stmt]:
    """The statements that run on import, without docstrings unless the code reads them."""
    tree = ast.parse(source)
    if b"__doc__" not in source and b"getdoc" not in source:
        _drop_docstrings(tree)
    return [node for node in tree.body if not _is_main_guard(node)]


def dump(statements: list[ast.stmt]) -> list[str]:
    return [ast.dump(statement) for statement in statements]


def reached(statements: list[ast.stmt], roots: Iterable[str], everything: bool = False) -> Slice:
    """All statements but the effect-free definitions that nothing in `roots` leads to."""
    names = set(roots)
    waiting = {statement: _defines(statement) for statement in statements}
    while ready := [
        statement
        for statement, defined in waiting.items()
        if everything or not defined or defined & names or names & _REFLECTION
    ]:
        for statement in ready:
            del waiting[statement]
            names |= _names_used(statement)
    return Slice([s for s in statements if s not in waiting], names, bool(names & _REFLECTION))


def names_read(source: bytes) -> set[str]:
    nodes = ast.walk(ast.parse(source))
    return {n.id for n in nodes if isinstance(n, ast.Name) and not isinstance(n.ctx, ast.Store)}


def stray_names(statement: ast.stmt) -> set[str]:
    """The names that a statement defines. An unused import changes nothing, so it has none."""
    return set() if isinstance(statement, ast.Import | ast.ImportFrom) else _defines(statement)


def bound_names(statement: ast.stmt) -> set[str]:
    """The top-level names that hold what a statement computes."""
    if isinstance(statement, ast.FunctionDef | ast.ClassDef):
        return {statement.name}
    if not isinstance(statement, ast.Assign | ast.AnnAssign):
        return set()
    targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
    return {n.id for target in targets for n in ast.walk(target) if isinstance(n, ast.Name)}


def lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


def strings(statements: list[ast.stmt]) -> list[str]:
    """The string literals and the paths joined from them, but for settings that name no file."""
    kept = (s for s in statements if _defines(s).isdisjoint(_NOT_FILES))
    nodes = [node for statement in kept for node in _nodes(statement)]
    paths = {"__file__": "file"}  # Relative to the module's folder.
    for statement in statements:
        if isinstance(statement, ast.Assign | ast.AnnAssign):
            if path := _path(statement.value, paths):
                paths |= dict.fromkeys(bound_names(statement), path)
    spelt = {n: _path(n, paths) for n in nodes if isinstance(n, (ast.BinOp, ast.Call))}
    joined = set(spelt.values()) - {"", "file"}
    # The folder of a path whose rest is computed, spelt as it would be in an f-string.
    starts = (_path(_start(n), paths) for n, path in spelt.items() if not path)
    joined |= {f"{folder}/" for folder in starts if folder.strip("./")}
    texts = [n.value for n in nodes if isinstance(n, ast.Constant) and isinstance(n.value, str)]
    return texts + sorted(path for path in joined if os.path.basename(path) not in (".", ".."))


def imports(statements: Iterable[ast.AST]) -> set[str]:
    """The top-level names of the modules that the statements import."""
    modules = []
    for node in (node for statement in statements for node in _nodes(statement)):
        if isinstance(node, ast.Import):
            modules += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom) and node.module and not node.level:
            modules.append(node.module)
    return {module.partition(".")[0] for module in modules}


def packages(modules: set[str]) -> set[str]:
    return modules - {*sys.stdlib_module_names, "mr_cli"}


def requests(statements: Iterable[ast.stmt]) -> set[tuple[str, object]]:
    """The parameters and side inputs that the statements ask for by a literal name."""
    calls = (n for s in statements for n in _nodes(s) if isinstance(n, ast.Call) and n.args)
    named = [(_last_name(call.func), getattr(call.args[0], "value", None)) for call in calls]
    return {(_REQUESTS[callee], name) for callee, name in named if callee in _REQUESTS}


def secrets(source: bytes) -> set[str]:
    """The variables that the code asks `secret` for by a literal name."""
    calls = (n for n in ast.walk(ast.parse(source)) if isinstance(n, ast.Call) and n.args)
    names = (getattr(c.args[0], "value", None) for c in calls if _last_name(c.func) == "secret")
    return {name for name in names if isinstance(name, str)}


@lru_cache(4096)
def _nodes(statement: ast.AST) -> list[ast.AST]:
    """Each statement is gone through several times, and `ast.walk` is slow."""
    return list(ast.walk(statement))


def _path(node: ast.AST | None, known: dict[str, str]) -> str:
    """What an expression such as `Path.home() / "rates"` spells, or else nothing."""
    parts: list[ast.expr] = []
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.Name(name):
            return known.get(name, "")
        case ast.Call(ast.Attribute(attr="home"), []):
            return "~"
        case ast.Call(ast.Attribute(inner, "resolve" | "absolute" | "expanduser"), []):
            parts = [inner]
        case ast.Attribute(inner, "parent") | ast.Call(ast.Attribute(attr="dirname"), [inner]):
            parts = [inner, ast.Constant("..")]
        case ast.BinOp(left, ast.Div(), right):
            parts = [left, right]
        case ast.Call(function, arguments) if _last_name(function) in _PATH_MAKERS:
            parts = arguments
    texts = [_path(part, known) for part in parts]
    return os.path.normpath(os.path.join(*texts)) if texts and all(texts) else ""


def _start(node: ast.AST) -> ast.AST | None:
    match node:
        case ast.BinOp(first, ast.Div()) | ast.Call(ast.Attribute(attr="join"), [first, _, *_]):
            return first
    return None


def _defines(statement: ast.stmt) -> set[str]:
    """The names that a statement binds, if that is all it does."""
    if isinstance(statement, ast.FunctionDef):
        # Any other decorator might hand the function to `map`, as a registry does.
        decorators = {_last_name(getattr(d, "func", d)) for d in statement.decorator_list}
        plain = statement.name == "reduce" or decorators <= _HARMLESS_DECORATORS
        harmless = plain and _harmless(statement.args)
        return {statement.name} if harmless else set()
    if isinstance(statement, ast.Assign) and bound_names(statement) == {"reduce"}:
        if _builds_expressions(statement):
            return {"reduce"}
    if isinstance(statement, ast.Assign | ast.AnnAssign) and _harmless(statement):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if all(isinstance(target, ast.Name) for target in targets):
            return {ast.unparse(target) for target in targets}
    if isinstance(statement, ast.Import | ast.ImportFrom) and not packages(imports([statement])):
        bound = {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
        if "*" not in bound and getattr(statement, "module", None) != "__future__":
            return bound
    return set()


def _builds_expressions(node: ast.AST) -> bool:
    """Whether all calls but the harmless ones are of Polars, as in `(pl.col("a") + 1).max()`."""
    calls = (inner.func for inner in ast.walk(node) if isinstance(inner, ast.Call))
    others = (function for function in calls if _last_name(function) not in _HARMLESS_CALLS)
    return all(re.match(r"[(~-]*(pl|polars)\.", ast.unparse(function)) for function in others)


def _harmless(node: ast.AST) -> bool:
    return not any(
        isinstance(inner, ast.NamedExpr)
        or (isinstance(inner, ast.Call) and _last_name(inner.func) not in _HARMLESS_CALLS)
        for inner in ast.walk(node)
    )


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _names_used(statement: ast.stmt) -> set[str]:
    names = set()
    for node in _nodes(statement):
        match node:
            case ast.Name(name, ast.Load() | ast.Del()):
                names.add(name)
            case ast.Attribute(attr=attribute) if attribute in _REFLECTIVE_ATTRIBUTES:
                names |= {attribute, ast.unparse(node)} & _REFLECTION
            case ast.Constant(str(text)):  # pandas and DuckDB look up the names in a query.
                names |= set(re.findall(r"\w+", text)) - {"reduce", *_REFLECTION}
            case ast.Call(function, [ast.Name("__name__")]):
                if _last_name(function) in ("import_module", "__import__"):
                    names.add("<itself>")
            case ast.Call(ast.Name("locals" | "vars"), []):
                if not isinstance(statement, ast.FunctionDef | ast.ClassDef):
                    names.add("<itself>")
    return names


def _drop_docstrings(
    node: ast.Module | ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef,
) -> None:
    users = [*getattr(node, "decorator_list", ()), *getattr(node, "bases", ())]
    if {_last_name(getattr(user, "func", user)) for user in users} <= _IGNORE_DOCSTRINGS:
        node.body = [
            statement
            for statement in node.body
            if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
        ]
    for statement in node.body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef | ast.AsyncFunctionDef):
            _drop_docstrings(statement)


def _is_main_guard(node: ast.stmt) -> bool:
    if not isinstance(node, ast.If) or node.orelse:
        return False
    return ast.unparse(node.test) == "__name__ == '__main__'"
