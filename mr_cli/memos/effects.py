"""Which statements of a job may change a top-level value, other than by binding its name."""

import ast
from collections import defaultdict
from collections.abc import Iterable, Iterator
from functools import cache

from mr_cli.dependencies import syntax
from mr_cli.dependencies.syntax import DEFINITIONS, FUNCTIONS, MEMO, Module, Statement
from mr_cli.memos.references import Name, References

_LOGGING = {Name("", "logging"), Name("", "warnings")}  # Setting these up changes no answer.


class Effects:
    def __init__(self, modules: Iterable[Module], references: References) -> None:
        # The top-level statements that use each value, or that call a library for its effect.
        self.on_import: defaultdict[Name, list[Statement]] = defaultdict(list)
        # The functions that assign to each name or into its value, and those that tell them what.
        self.writers: defaultdict[Name, list[Statement]] = defaultdict(list)
        self._references = references
        self._direct = cache(self._touched_directly)
        statements = [one for module in modules for one in module.statements]
        self._callers: defaultdict[Name, list[Statement]] = defaultdict(list)
        for statement in (one for one in statements if isinstance(one.node, DEFINITIONS)):
            for name in references.of(statement):
                self._callers[name].append(statement)
        for statement in statements:
            for name in self._touched(statement) - _LOGGING:
                self.on_import[name].append(statement)
            for name in self._written(statement):
                self.writers[name] += self._with_callers(statement)

    def _touched(self, statement: Statement) -> set[Name]:
        """On import, and through the functions that it calls then."""
        touched, called = self._direct(statement, True)
        touched, pending = set(touched), list(called)
        for path, name in pending:
            module = self._references.module(path)
            for inner in module.statements if module else ():
                if name in inner.binds and isinstance(inner.node, DEFINITIONS):
                    more, called = self._direct(inner, False)
                    touched |= more
                    pending += [name for name in called if name not in pending]
        return touched

    def _touched_directly(
        self, statement: Statement, on_import: bool
    ) -> tuple[set[Name], set[Name]]:
        """What it uses, and which of the job's definitions it calls."""
        nodes = {
            node for node in statement.nodes if not on_import or statement.runs_on_import(node)
        }
        decorators = [d for node in nodes for d in getattr(node, "decorator_list", ())]
        calls = [node for node in nodes if isinstance(node, ast.Call)]
        dropped = [c for c in calls if isinstance(statement.parents[c], ast.Expr)]
        for_effect = set(map(syntax.root_of, (*dropped, *_stores(nodes))))
        arguments = [argument for call in dropped for argument in call.args]
        called = set(map(syntax.root_of, (*calls, *decorators, *arguments)))
        among = self._references.among
        # A decorator that stands alone is only called. One such as `@f.register` changes its `f`.
        used = among(statement, lambda node: node in nodes and node not in decorators)
        libraries = {name for name in among(statement, for_effect.__contains__) if not name.path}
        functions = {name for name in among(statement, called.__contains__) if name.path}
        return {name for name in used if name.path} | libraries, functions

    def _written(self, statement: Statement) -> set[Name]:
        if not isinstance(node := statement.node, DEFINITIONS):
            return set()
        inner = [part for part in statement.nodes if not statement.runs_on_import(part)]
        # A function that only counts, as with `+= 1`, sets nothing up.
        counted = {part.target for part in inner if isinstance(part, ast.AugAssign)}
        targets = [part for part in _stores(inner) if part not in counted]
        if isinstance(node, FUNCTIONS) and not _has_parameters(node):  # As `TABLE.update(load())`.
            targets += [part.value for part in inner if isinstance(part, ast.Expr)]
        found = self._references.among(statement, set(map(syntax.root_of, targets)).__contains__)
        stored = (n for n in inner if isinstance(n, ast.Name) and isinstance(n.ctx, ast.Store))
        rebound = (n for n in stored if n not in counted and statement.home(n).outer is None)
        return {n for n in found if n.path} | {Name(statement.module.path, n.id) for n in rebound}

    def _with_callers(self, writer: Statement) -> list[Statement]:
        """What a function writes may come from its arguments. A memo's are in its keys."""
        found = [writer]
        for statement in found:
            node = statement.node
            if isinstance(node, FUNCTIONS) and _has_parameters(node) and not is_memo(statement):
                callers = self._callers[Name(statement.module.path, node.name)]
                found += [caller for caller in callers if caller not in found]
        return found


def is_memo(statement: Statement) -> bool:
    decorators = getattr(statement.node, "decorator_list", ())
    return any(statement.origin(getattr(d, "func", d)) == MEMO for d in decorators)


def _stores(nodes: Iterable[ast.AST]) -> Iterator[ast.expr]:
    parts = (node for node in nodes if isinstance(node, ast.Attribute | ast.Subscript))
    return (part for part in parts if not isinstance(part.ctx, ast.Load))


def _has_parameters(function: FUNCTIONS) -> bool:
    return any(isinstance(node, ast.arg) for node in ast.iter_child_nodes(function.args))
