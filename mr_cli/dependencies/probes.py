"""Making the functions of a job with memos tell when they begin and end.

The beginnings show which code a memo's call has run. Both are also the moments to read the
kernel's events, since the code that caused them is still on the stack.
"""

import ast

from mr_cli.dependencies import syntax
from mr_cli.dependencies.syntax import Module, Statement

BEGIN = "__mrun_begin__"  # Called with the function's file and line. Both return None.
END = "__mrun_end__"


def places(module: Module) -> list[syntax.FUNCTIONS | ast.Lambda]:
    """The functions that get probes."""
    handed = {name for one in module.statements for name in _handed_to_packages(one)}
    return [found for one in module.statements for found in _functions(one, handed)]


def insert(module: Module, functions: list[syntax.FUNCTIONS | ast.Lambda]) -> None:
    """Changes the module's tree."""
    for node in functions:
        begin = _call(node, BEGIN, (module.path, node.lineno))
        if isinstance(node, ast.Lambda):
            node.body = ast.copy_location(ast.BoolOp(ast.Or(), [begin, node.body]), node)
        else:
            head = node.body[: ast.get_docstring(node, clean=False) is not None]
            rest = node.body[len(head) :] or [ast.Pass()]
            body = ast.Try(rest, [], [], [_statement(_call(node, END))])
            node.body = [*head, _statement(begin), ast.copy_location(body, node)]
    running = {one.node for one in module.statements if not _must_lead(one)}
    ends = {node: [_statement(_call(node, END))] for node in running}
    module.tree.body = [part for node in module.tree.body for part in (node, *ends.get(node, ()))]


def _functions(
    statement: Statement, handed: set[ast.AST | str]
) -> list[syntax.FUNCTIONS | ast.Lambda]:
    """Without those that a package is given, since it may compile them, as Numba does."""
    found: list[syntax.FUNCTIONS | ast.Lambda] = []
    skipped: set[ast.AST] = set()
    for node in statement.nodes:
        if isinstance(node, syntax.FUNCTIONS | ast.Lambda) and node not in skipped:
            decorators = map(syntax.root_of, getattr(node, "decorator_list", ()))
            given = node in handed or getattr(node, "name", "") in handed
            if given or any(syntax.is_package(statement.origin(root)) for root in decorators):
                skipped.update(ast.walk(node))
            else:
                found.append(node)
    return found


def _handed_to_packages(statement: Statement) -> list[ast.AST | str]:
    calls = (node for node in statement.nodes if isinstance(node, ast.Call) and node.args)
    firsts = [c.args[0] for c in calls if syntax.is_package(statement.origin(syntax.root_of(c)))]
    return [first.id if isinstance(first, ast.Name) else first for first in firsts]


def _must_lead(statement: Statement) -> bool:
    """Nothing may come before a `from __future__`, not even after the module's docstring."""
    node = statement.node
    is_docstring = isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)
    return is_docstring or getattr(node, "module", None) == "__future__"


def _call(place: ast.stmt | ast.expr, name: str, *arguments: object) -> ast.expr:
    constants: list[ast.expr] = [ast.Constant(argument) for argument in arguments]  # type: ignore[arg-type]
    return ast.copy_location(ast.Call(ast.Name(name, ast.Load()), constants, []), place)


def _statement(call: ast.expr) -> ast.stmt:
    return ast.copy_location(ast.Expr(call), call)
