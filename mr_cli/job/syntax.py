"""Which statements of a job each side depends on, so that editing `reduce` maps nothing."""

import ast
import sys
from collections.abc import Iterable
from typing import NamedTuple

# With any of these, code can reach a name without spelling it.
_REFLECTION = {"globals", "eval", "exec", "sys.modules", "__globals__", "f_globals"}
_REFLECTIVE_ATTRIBUTES = {"modules", "__globals__", "f_globals"}
_HARMLESS_DECORATORS = {"cache", "lru_cache"}
_CLOCK_CALLS = (b"today(", b"now(", b"time.time(", b"localtime()", b"gmtime()", b"time.strftime(")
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
    names: set[str]  # Those that the statements read.
    packages: set[str]  # Those that they import, but for the standard library.


def parse(source: bytes) -> list[ast.stmt]:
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
    packages: set[str] = set()
    waiting = {statement: _defines(statement) for statement in statements}
    while ready := [
        statement
        for statement, defined in waiting.items()
        if everything or not defined or defined & names or names & _REFLECTION
    ]:
        for statement in ready:
            del waiting[statement]
            for node in ast.walk(statement):
                if isinstance(node, ast.Name) and not isinstance(node.ctx, ast.Store):
                    names.add(node.id)
                elif isinstance(node, ast.Attribute) and node.attr in _REFLECTIVE_ATTRIBUTES:
                    names |= {node.attr, ast.unparse(node)} & _REFLECTION
                elif isinstance(node, ast.Import | ast.ImportFrom):
                    packages |= _packages(node)
    return Slice([s for s in statements if s not in waiting], names, packages)


def names_read(source: bytes) -> set[str]:
    return reached(ast.parse(source).body, (), everything=True).names


def may_read_clock(source: bytes) -> bool:
    return any(call in source for call in _CLOCK_CALLS)


def reflects(part: Slice) -> bool:
    return bool(part.names & _REFLECTION)


def requests(statements: Iterable[ast.stmt]) -> set[tuple[str, object]]:
    """The parameters and side inputs that the statements ask for by a literal name."""
    calls = (n for s in statements for n in ast.walk(s) if isinstance(n, ast.Call) and n.args)
    named = [(_last_name(call.func), getattr(call.args[0], "value", None)) for call in calls]
    return {(_REQUESTS[callee], name) for callee, name in named if callee in _REQUESTS}


def _defines(statement: ast.stmt) -> set[str]:
    """The names that a statement binds, if that is all it does."""
    if isinstance(statement, ast.FunctionDef):
        # Any other decorator might hand the function to `map`, as a registry does.
        decorators = {_last_name(getattr(d, "func", d)) for d in statement.decorator_list}
        plain = statement.name == "reduce" or decorators <= _HARMLESS_DECORATORS
        harmless = plain and _harmless(statement.args)
        return {statement.name} if harmless else set()
    if isinstance(statement, ast.Assign | ast.AnnAssign) and _harmless(statement):
        targets = statement.targets if isinstance(statement, ast.Assign) else [statement.target]
        if all(isinstance(target, ast.Name) for target in targets):
            return {ast.unparse(target) for target in targets}
    if isinstance(statement, ast.Import | ast.ImportFrom) and not _packages(statement):
        bound = {(alias.asname or alias.name).partition(".")[0] for alias in statement.names}
        if "*" not in bound and getattr(statement, "module", None) != "__future__":
            return bound
    return set()


def _harmless(node: ast.AST) -> bool:
    return not any(
        isinstance(inner, ast.NamedExpr)
        or (isinstance(inner, ast.Call) and _last_name(inner.func) not in _HARMLESS_CALLS)
        for inner in ast.walk(node)
    )


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


def _packages(node: ast.Import | ast.ImportFrom) -> set[str]:
    if isinstance(node, ast.ImportFrom):
        modules = [node.module] if node.module and not node.level else []
    else:
        modules = [alias.name for alias in node.names]
    return {module.partition(".")[0] for module in modules} - {*sys.stdlib_module_names, "mr_cli"}


def _drop_docstrings(node: ast.Module | ast.ClassDef | ast.FunctionDef) -> None:
    node.body = [
        statement
        for statement in node.body
        if not (isinstance(statement, ast.Expr) and isinstance(statement.value, ast.Constant))
    ]
    for statement in node.body:
        if isinstance(statement, ast.ClassDef | ast.FunctionDef):
            _drop_docstrings(statement)


def _is_main_guard(node: ast.stmt) -> bool:
    if not isinstance(node, ast.If) or node.orelse:
        return False
    return ast.unparse(node.test) == "__name__ == '__main__'"
