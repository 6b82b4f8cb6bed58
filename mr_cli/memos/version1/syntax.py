"""Reading the top-level statements of a module."""

import ast
import sys
from collections.abc import Iterable

# No decorator or base class among these makes use of a docstring. Others may, as a prompt.
_IGNORE_DOCSTRINGS = {
    *("cache", "lru_cache", "memo", "retry"),
    *("dataclass", "property", "cached_property", "staticmethod", "classmethod", "contextmanager"),
    *("NamedTuple", "TypedDict", "Enum", "IntEnum", "StrEnum", "Exception", "ValueError"),
}
_REQUESTS: dict[str | None, str] = {"param": "parameter", "results": "results"}


def parse(source: bytes) -> list[ast.stmt]:
    """The statements that run on import, without docstrings unless the code reads them."""
    tree = ast.parse(source)
    if b"__doc__" not in source and b"getdoc" not in source:
        _drop_docstrings(tree)
    return [node for node in tree.body if not _is_main_guard(node)]


def lines(statement: ast.stmt) -> range:
    first = min(node.lineno for node in (statement, *getattr(statement, "decorator_list", ())))
    return range(first, (statement.end_lineno or first) + 1)


def is_standard(module: str) -> bool:
    return module in sys.stdlib_module_names or module == "mr_cli"


def requests(statements: Iterable[ast.stmt]) -> set[tuple[str, object]]:
    """The parameters and side inputs that the statements ask for by a literal name."""
    calls = (n for s in statements for n in ast.walk(s) if isinstance(n, ast.Call) and n.args)
    named = [(_last_name(call.func), getattr(call.args[0], "value", None)) for call in calls]
    return {(_REQUESTS[callee], name) for callee, name in named if callee in _REQUESTS}


def _last_name(node: ast.AST) -> str | None:
    return getattr(node, "id", None) or getattr(node, "attr", None)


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
