"""What a module's syntax tree tells: its statements, and what each name in them stands for.

Every question is put to the tree and to where a name comes from. None is put to the text, so
neither a comment nor the name that the job gives to something can change an answer.
"""

import ast
import builtins
import sys
from collections.abc import Iterable, Iterator
from functools import cached_property, lru_cache
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef
DEFINITIONS = FUNCTIONS | ast.ClassDef
IMPORTS = ast.Import | ast.ImportFrom
_COMPREHENSIONS = ast.ListComp | ast.SetComp | ast.DictComp | ast.GeneratorExp
_SCOPES = DEFINITIONS | ast.Lambda | _COMPREHENSIONS
MEMO = "mr_cli.memo"


class Scope(NamedTuple):
    node: ast.AST | None  # None for the module.
    outer: "Scope | None"
    # For each name bound here: the dotted name that an import gives it, or else nothing.
    names: dict[str, str]


class Statement:
    """One statement at the top level of a module."""

    def __init__(self, node: ast.stmt, module: "Module") -> None:
        self.node, self.module = node, module
        first = min(part.lineno for part in (node, *getattr(node, "decorator_list", ())))
        self.lines = range(first, (node.end_lineno or first) + 1)
        self.nodes = _walk(node)
        self.binds = dict(_bindings([node]))

    @cached_property
    def scopes(self) -> dict[ast.AST, Scope]:
        """For each node, the scope that it is evaluated in."""
        found: dict[ast.AST, Scope] = {}
        pending = [(self.node, self.module.scope)]
        while pending:
            node, scope = pending.pop()
            found[node] = scope
            outside, inside = _parts(node)
            pending += [(child, scope) for child in outside]  # type: ignore[misc]
            if inside:
                inner = Scope(node, scope, _local_names(node, inside))
                found |= dict.fromkeys(getattr(node, "generators", ()), inner)
                pending += [(child, inner) for child in inside]  # type: ignore[misc]
        return found

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    def home(self, name: ast.Name) -> Scope:
        """The scope that binds a name. For a built-in, that is the module's."""
        scope = start = self.scopes[name]
        while scope.outer:
            # A function does not see the names of the class that it stands in.
            if name.id in scope.names and (scope is start or not _is_class(scope)):
                return scope
            scope = scope.outer
        return scope

    def is_global(self, name: ast.Name) -> bool:
        """A class body looks a name up among the globals until it has bound it."""
        return (home := self.home(name)).outer is None or _is_class(home)

    def origin(self, node: ast.AST | None) -> str:
        """The dotted name of something imported or built in, such as `time.sleep`, or nothing."""
        if isinstance(node, ast.Attribute):
            return (holder := self.origin(node.value)) and f"{holder}.{node.attr}"
        if not isinstance(node, ast.Name):
            return ""
        names = self.home(node).names
        return names[node.id] if node.id in names else self.module.unbound(node.id)

    def calls(self, *origins: str) -> Iterator[ast.Call]:
        if self.module.may_use(*origins):
            calls = (node for node in self.nodes if isinstance(node, ast.Call))
            yield from (call for call in calls if self.origin(call.func) in origins)

    def uses(self, *origins: str) -> bool:
        return self.module.may_use(*origins) and any(self.origin(n) in origins for n in self.nodes)

    def runs_on_import(self, node: ast.AST) -> bool:
        scope = self.scopes[node]
        while scope.outer and not isinstance(scope.node, FUNCTIONS | ast.Lambda):
            scope = scope.outer
        return scope.outer is None

    @cached_property
    def globals(self) -> list[ast.Name]:
        """Where it reads a name of the module's, or a built-in."""
        names = (n for n in self.nodes if isinstance(n, ast.Name))
        counted = {n.target for n in self.nodes if isinstance(n, ast.AugAssign)}
        read = (n for n in names if not isinstance(n.ctx, ast.Store) or n in counted)
        return list(filter(self.is_global, read))

    @cached_property
    def imports(self) -> set[str]:
        """The dotted names of all that it imports. A relative one begins with dots."""
        nodes = [node for node in self.nodes if isinstance(node, IMPORTS)]
        plain = {alias.name for n in nodes if isinstance(n, ast.Import) for alias in n.names}
        return plain | {origin for _, origin in _bindings(nodes)}

    @cached_property
    def strings(self) -> list[str]:
        """Its string literals, without docstrings."""
        unused = {node.value for node in self.nodes if isinstance(node, ast.Expr)}
        literals = (n for n in self.nodes if isinstance(n, ast.Constant) and n not in unused)
        return [node.value for node in literals if isinstance(node.value, str)]

    @cached_property
    def digest(self) -> bytes:
        """The same wherever it stands in its file, and in every version of Python."""
        return self.digest_of(self.node)

    def digest_of(self, node: object) -> bytes:
        words: list[str] = []
        _spell(node, self.ignored, words)
        return xxh3_128_digest(" ".join(words).encode())

    @cached_property
    def ignored(self) -> set[ast.AST]:
        """Docstrings that nothing can read, and the size of a memo's batches."""
        found: set[ast.AST] = set()
        for node in self.nodes:
            if not isinstance(node, DEFINITIONS):
                continue
            decorators = {d: self.origin(getattr(d, "func", d)) for d in node.decorator_list}
            for decorator in (d for d in decorators if decorators[d] == MEMO):
                keywords = getattr(decorator, "keywords", [])
                versioned = any(keyword.arg == "version" for keyword in keywords)
                found.update(
                    [k for k in keywords if k.arg == "batch"] if versioned else [decorator]
                )
            # Any other decorator or base class may make use of a docstring, as a prompt.
            users = [*decorators.values(), *map(self.origin, getattr(node, "bases", ()))]
            if all(user and not is_package(user) for user in users):
                found.update([] if self.module.reads_docstrings else filter(_is_note, node.body))
        return found


class Module:
    def __init__(self, path: str, source: bytes) -> None:
        self.path, self.tree = path, ast.parse(source, path)
        nodes = [node for node in self.tree.body if not _is_main_guard(node)]
        self.scope = Scope(None, None, {})
        self.statements = [Statement(node, self) for node in nodes]
        self.stars: list[str] = []  # The modules that it imports everything from.
        for name, origin in (item for one in self.statements for item in one.binds.items()):
            if name[-1] == "*":
                self.stars.append(star := origin.removesuffix(".*"))
                for earlier in list(self.scope.names):  # It replaces what it has too.
                    self.scope.names[earlier] = (
                        _standard(star, earlier) or self.scope.names[earlier]
                    )
            else:
                self.scope.names[name] = origin or self.scope.names.get(name, "")
        self.attributes: set[str] = set()  # The names that follow a dot, or that it imports.
        self._names: set[str] = set()
        for node in (node for one in self.statements for node in one.nodes):
            if type(node) is ast.Name:
                self._names.add(node.id)
            elif type(node) is ast.Attribute:
                self.attributes.add(node.attr)
            elif type(node) is ast.alias:
                self.attributes.add(node.name)
            elif type(node) is ast.Global:
                self.scope.names.update({n: self.scope.names.get(n, "") for n in node.names})
        if not self.reads_docstrings:
            self.statements = [one for one in self.statements if not _is_note(one.node)]

    @cached_property
    def reads_docstrings(self) -> bool:
        named = "__doc__" in self.attributes or "__doc__" in self._names
        return named or self.uses("inspect.getdoc")

    @cached_property
    def digest(self) -> bytes:
        return xxh3_128_digest(b"".join(one.digest for one in self.statements))

    @cached_property
    def imports(self) -> set[str]:
        return {name for one in self.statements for name in one.imports}

    @cached_property
    def strings(self) -> set[str]:
        return {text for one in self.statements for text in one.strings}

    @cached_property
    def variables(self) -> set[str]:
        """The names that it binds to anything but a function, a class or an import."""
        plain = (one for one in self.statements if not isinstance(one.node, DEFINITIONS))
        return {name for one in plain for name, origin in one.binds.items() if not origin}

    @cached_property
    def names_read(self) -> set[str]:
        """In any scope, and under `if __name__ == "__main__"` too."""
        names = (node for node in ast.walk(self.tree) if isinstance(node, ast.Name))
        return {name.id for name in names if not isinstance(name.ctx, ast.Store)}

    def at(self, line: int) -> list[Statement]:
        return self._by_line.get(line, [])

    @cached_property
    def _by_line(self) -> dict[int, list[Statement]]:
        found: dict[int, list[Statement]] = {}
        for statement in self.statements:
            for line in statement.lines:
                found.setdefault(line, []).append(statement)
        return found

    def uses(self, *origins: str) -> bool:
        return self.may_use(*origins) and any(one.uses(*origins) for one in self.statements)

    def may_use(self, *origins: str) -> bool:
        """A quick test that spares most modules the work of resolving their names."""
        lasts = (origin.rpartition(".")[2] for origin in origins)
        return any(last in self.attributes or last in self._names for last in lasts)

    def unbound(self, name: str) -> str:
        """The origin of a name that the module does not bind."""
        for star in reversed(self.stars):
            if origin := _standard(star, name):
                return origin
        if hasattr(builtins, name) or not self.stars:
            return f"builtins.{name}"
        return f"{self.stars[-1]}.{name}"


parse = lru_cache(512)(Module)  # Callers share these trees, so none may change them.


def is_package(origin: str) -> bool:
    """Whether a dotted name lies outside the standard library and mrun."""
    top = origin.partition(".")[0]
    return bool(origin) and top not in sys.stdlib_module_names and top != "mr_cli"


def top_packages(origins: Iterable[str]) -> set[str]:
    return {origin.partition(".")[0] for origin in origins if is_package(origin)} - {""}


def root_of(node: ast.AST) -> ast.AST:
    """What an expression such as `a.b[0].c()` begins with."""
    while isinstance(node, ast.Attribute | ast.Subscript | ast.Call):
        node = node.func if isinstance(node, ast.Call) else node.value
    return node


def _walk(start: ast.AST) -> list[ast.AST]:
    """As `ast.walk`, without its slow generators. Every run walks all of a job's modules."""
    nodes = [start]
    for node in nodes:
        for field in node._fields:
            child = getattr(node, field, None)
            if type(child) is list:
                for item in child:
                    if isinstance(item, ast.AST):
                        nodes.append(item)
            elif isinstance(child, ast.AST):
                nodes.append(child)
    return nodes


def _standard(module: str, name: str) -> str:
    """The origin of a name, if this is a standard module that is known to have it."""
    has = not is_package(module) and hasattr(sys.modules.get(module), name)
    return f"{module}.{name}" if has else ""


def _parts(node: ast.AST) -> tuple[Iterable[ast.AST], list[ast.AST]]:
    """The children that are evaluated in the node's own scope, and those in a new one."""
    if not isinstance(node, _SCOPES):
        return ast.iter_child_nodes(node), []
    if isinstance(node, _COMPREHENSIONS):
        first, *others = node.generators
        results = [c for c in ast.iter_child_nodes(node) if not isinstance(c, ast.comprehension)]
        return [first.iter], [first.target, *first.ifs, *others, *results]
    body: list[Any] = [node.body] if isinstance(node, ast.Lambda) else node.body
    return [child for child in ast.iter_child_nodes(node) if child not in body], body


def _bindings(nodes: Iterable[ast.AST]) -> Iterator[tuple[str, str]]:
    """The names that these nodes bind in their own scope, each with its origin if imported."""
    pending = list(nodes)
    for node in pending:
        match node:
            case ast.Name(name, ast.Store()):
                yield name, ""
            case ast.Import(aliases):
                for alias in aliases:
                    top = alias.name.partition(".")[0]
                    yield alias.asname or top, alias.name if alias.asname else top
            case ast.ImportFrom(module, aliases, level):
                start = "." * level + (f"{module}." if module else "")
                for alias in aliases:
                    name = start + "*" if alias.name == "*" else alias.asname or alias.name
                    yield name, start + alias.name
            case _ if isinstance(node, _COMPREHENSIONS):
                pending += [n.target for n in ast.walk(node) if isinstance(n, ast.NamedExpr)]
            case _:
                # Definitions, `except ... as` and the patterns of `match`.
                if isinstance(bound := getattr(node, "name", getattr(node, "rest", None)), str):
                    yield bound, ""
                pending += _parts(node)[0]


def _local_names(node: ast.AST, body: list[ast.AST]) -> dict[str, str]:
    names = dict(_bindings(body))
    if isinstance(node, FUNCTIONS | ast.Lambda):
        names |= {a.arg: "" for a in ast.iter_child_nodes(node.args) if isinstance(a, ast.arg)}
    pending = list(body)
    for inner in pending:
        if isinstance(inner, ast.Global | ast.Nonlocal):
            names = {name: origin for name, origin in names.items() if name not in inner.names}
        elif not isinstance(inner, _SCOPES | ast.expr):
            pending += ast.iter_child_nodes(inner)
    return names


def _spell(value: object, left_out: set[ast.AST], words: list[str]) -> None:
    """As `ast.dump`, without the empty fields that each new Python adds."""
    if isinstance(value, ast.Constant):
        words.append(ascii(value.value))
    elif isinstance(value, ast.AST):
        words.append(type(value).__name__)
        for name in sorted(value._fields):
            part = getattr(value, name, None)
            if type(part) is list:
                part = [item for item in part if item not in left_out]
            if part and name != "ctx":
                words.append(name)
                _spell(part, left_out, words)
        words.append(")")
    elif isinstance(value, list):
        for item in value:
            _spell(item, left_out, words)
        words.append("]")
    else:
        words.append(ascii(value))


def _is_class(scope: Scope) -> bool:
    return isinstance(scope.node, ast.ClassDef)


def _is_note(node: ast.AST) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _is_main_guard(node: ast.stmt) -> bool:
    if not isinstance(node, ast.If) or node.orelse:
        return False
    return ast.unparse(node.test) == "__name__ == '__main__'"
