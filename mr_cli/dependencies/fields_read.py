"""Proving from the code of `map` which fields of a record it reads. No other need be decoded.

The proof holds if `map` uses its record only as `record[key]`, `record.get(key)` or
`key in record`, where each key is a string literal or a variable that runs over some.
"""

import ast
from collections.abc import Iterator
from types import FunctionType
from typing import NamedTuple

from mr_cli.dependencies.arguments import frame_reader
from mr_cli.dependencies.sources import Sources
from mr_cli.dependencies.syntax import FUNCTIONS, Statement

_Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


class Obstacle(NamedTuple):
    """Why there is no proof."""

    reason: str
    path: str = ""  # With `line`, the place that the reason speaks of, if there is one.
    line: int = 0


def fields_read(function: object, sources: Sources) -> frozenset[str] | Obstacle:
    if not (found := _definition(function, sources)):
        return Obstacle("map is not a plain function of the job's own")
    statement, node = found
    parameters = [*node.args.posonlyargs, *node.args.args]
    if len(parameters) < 2:
        return Obstacle("gives the record no name", statement.module.path, node.lineno)
    record = parameters[1].arg
    try:
        fields = frozenset(_Proof(statement, node).fields(record))
    except _UnprovenError as error:
        return Obstacle(error.reason, statement.module.path, error.line)
    if reader := frame_reader(record, sources):
        return Obstacle("can read the variables of map", reader.module.path, reader.lines[0])
    return fields


def _definition(function: object, sources: Sources) -> tuple[Statement, _Function] | None:
    """The code that runs when the function is called. For a decorated one, that is the wrapper."""
    if not isinstance(function, FunctionType) or function.__code__.co_filename not in sources.texts:
        return None
    code = function.__code__
    found = [
        (statement, node)
        for statement in sources.module(code.co_filename).at(code.co_firstlineno)
        for node in statement.nodes
        if isinstance(node, FUNCTIONS | ast.Lambda)
        and [*getattr(node, "decorator_list", ()), node][0].lineno == code.co_firstlineno
        and getattr(node, "name", "<lambda>") == code.co_name
    ]
    return found[0] if len(found) == 1 else None


class _UnprovenError(Exception):
    def __init__(self, node: ast.expr, reason: str) -> None:
        self.line, self.reason = node.lineno, reason


class _Proof:
    def __init__(self, statement: Statement, function: _Function) -> None:
        self._statement, self._function = statement, function
        self._names: dict[str, list[ast.Name]] = {}
        self._bound_otherwise: set[str] = set()  # By a parameter, an import, `match` and the like.
        for node in ast.walk(function):
            match node:
                case ast.Name(name):
                    self._names.setdefault(name, []).append(node)
                case ast.Global(names) | ast.Nonlocal(names):
                    self._bound_otherwise.update(names)
                case ast.NamedExpr(ast.Name(name)) | ast.arg(name):
                    self._bound_otherwise.add(name)
                case ast.alias(name, other):
                    self._bound_otherwise.add(other or name.partition(".")[0])
                case _ if bound := getattr(node, "name", getattr(node, "rest", None)):
                    self._bound_otherwise.add(bound)

    def fields(self, record: str) -> Iterator[str]:
        for use in sorted(self._names.get(record, []), key=lambda name: name.lineno):
            # `:=` in a comprehension binds the function's variable, though it seems to be its own.
            assigned = isinstance(self._statement.parents[use], ast.NamedExpr)
            if assigned or self._statement.home(use).node is self._function:
                if not self._is_direct(use):
                    raise _UnprovenError(use, f"keeps {record} in an inner function or class")
                yield from self._values(self._key(use))

    def _key(self, use: ast.Name) -> ast.expr:
        """The expression for the field that this use of the record looks up."""
        parents = self._statement.parents
        match parents[use], parents.get(parents[use]):
            case ast.Subscript(value, key, ast.Load()), _ if value is use:
                return key
            case ast.Compare(key, [ast.In() | ast.NotIn()], [value]), _ if value is use:
                return key
            case ast.Attribute(_, "get") as method, ast.Call(called, [key] | [key, _], []):
                if called is method:
                    return key
        raise _UnprovenError(use, f"uses {use.id} other than to read one field")

    def _values(self, key: ast.expr) -> list[str]:
        """All the strings that the expression can be."""
        match key:
            case ast.Constant(str(text)):
                return [text]
            case ast.IfExp(_, one, other):
                return self._values(one) + self._values(other)
            case ast.Name() if texts := self._literals_of(key):
                return texts
        raise _UnprovenError(key, "names a field by something other than a string literal")

    def _literals_of(self, variable: ast.Name) -> list[str]:
        """What a variable of the function is given, or nothing if that is not all literals."""
        home = self._statement.home(variable)
        is_local = home.node is self._function or isinstance(home.node, ast.expr)
        if not is_local or variable.id in self._bound_otherwise:
            return []
        texts = []
        for name in self._names[variable.id]:
            if isinstance(name.ctx, ast.Store) and self._statement.home(name).node is home.node:
                match self._statement.parents[name]:
                    case ast.For(iter=row) | ast.comprehension(iter=row):
                        given = (
                            row.elts if isinstance(row, ast.Tuple | ast.List | ast.Set) else [None]
                        )
                    case ast.Assign(value=value):
                        given = [value]
                    case _:
                        return []
                for item in given:
                    if not (isinstance(item, ast.Constant) and isinstance(item.value, str)):
                        return []
                    texts.append(item.value)
        return texts

    def _is_direct(self, use: ast.Name) -> bool:
        """Whether at most comprehensions lie between. A function shows what it has closed over."""
        scope = self._statement.scopes[use]
        while scope.outer and hasattr(scope.node, "generators"):
            scope = scope.outer
        return scope.node is self._function
