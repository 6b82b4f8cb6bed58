"""Which statements of a job each side depends on, so that editing `reduce` maps nothing."""

import ast
import re
from collections.abc import Iterable
from typing import NamedTuple

from mr_cli.dependencies import syntax
from mr_cli.dependencies.syntax import MEMO, Module, Statement

# With any of these, code can reach a top-level name without naming it.
_REFLECTION = ("builtins.globals", "builtins.eval", "builtins.exec", "sys.modules")
_REFLECTIVE_ATTRIBUTES = {"__globals__", "f_globals"}
_IMPORTS_BY_NAME = ("importlib.import_module", "builtins.__import__")
# Calling these does nothing but give a value.
_WITHOUT_EFFECT = {
    *(f"builtins.{name}" for name in ("frozenset", "set", "int", "float", "str", "tuple")),
    *("decimal.Decimal", "datetime.date", "mr_cli.param", "mr_cli.results"),
    *("functools.cache", "functools.lru_cache", MEMO),
}


class Slice(NamedTuple):
    statements: list[Statement]
    names: set[str]  # Those that the statements read.
    reflects: bool  # Whether they can read any other too.


def reached(module: Module, roots: Iterable[str], everything: bool = False) -> Slice:
    """All statements but the definitions without effect that nothing in `roots` leads to."""
    names = set(roots)
    waiting = {statement: only_defines(statement) for statement in module.statements}
    while ready := [
        statement
        for statement, defined in waiting.items()
        if everything or not defined or defined & names
    ]:
        for statement in ready:
            del waiting[statement]
            names |= {node.id for node in statement.globals} | named_in_strings(statement)
            everything = everything or reflects(statement)
    return Slice([one for one in module.statements if one not in waiting], names, everything)


def only_defines(statement: Statement) -> set[str]:
    """The names that a statement binds, if that is all it does."""
    node, names = statement.node, set(statement.binds)
    if isinstance(node, ast.FunctionDef):
        # Any other decorator might hand the function to `map`, as a registry does.
        decorators = {statement.origin(getattr(d, "func", d)) for d in node.decorator_list}
        plain = node.name in ("reduce", "reduce_table") or decorators <= _WITHOUT_EFFECT
        return names if plain and _without_effect(statement, node.args) else set()
    if isinstance(node, ast.Assign | ast.AnnAssign) and _without_effect(statement, node):
        targets = node.targets if isinstance(node, ast.Assign) else [node.target]
        return names if all(isinstance(target, ast.Name) for target in targets) else set()
    if isinstance(node, syntax.IMPORTS) and not any(map(syntax.is_package, statement.imports)):
        changes_others = any(
            n.endswith("*") or n.startswith("__future__.") for n in statement.imports
        )
        return set() if changes_others else names
    return set()


def reflects(statement: Statement) -> bool:
    """Whether it can reach a name of its module without naming it."""
    if statement.uses(*_REFLECTION):
        return True
    if statement.module.attributes & _REFLECTIVE_ATTRIBUTES:
        if any(getattr(node, "attr", None) in _REFLECTIVE_ATTRIBUTES for node in statement.nodes):
            return True
    for call in statement.calls(*_IMPORTS_BY_NAME):
        if call.args and getattr(call.args[0], "id", None) == "__name__":
            return True
    namespaces = statement.calls("builtins.locals", "builtins.vars")
    return any(not call.args and statement.runs_on_import(call) for call in namespaces)


def named_in_strings(statement: Statement) -> set[str]:
    """The module's names that a package may look up, as pandas and DuckDB do for a query."""
    module = statement.module
    if not statement.strings or not any(map(syntax.is_package, module.imports)):
        return set()
    words = {word for text in statement.strings for word in re.findall(r"@?\w+", text)}
    return (words & module.variables) | {word[1:] for word in words if word[0] == "@"}


def _without_effect(statement: Statement, node: ast.AST) -> bool:
    for inner in ast.walk(node):
        if isinstance(inner, ast.NamedExpr):
            return False
        if isinstance(inner, ast.Call) and statement.origin(inner.func) not in _WITHOUT_EFFECT:
            if statement.binds.keys() != {"reduce"} or not _builds_expression(statement, inner):
                return False
    return True


def _builds_expression(statement: Statement, node: ast.AST) -> bool:
    """Whether it begins with Polars, as `(pl.col("a") + 1).max()` does."""
    while isinstance(node := syntax.root_of(node), ast.BinOp | ast.Compare | ast.UnaryOp):
        node = node.operand if isinstance(node, ast.UnaryOp) else node.left
    return statement.origin(node).partition(".")[0] == "polars"
