"""Which top-level statements of a job and its helpers a function can reach."""

import ast
import re
import symtable
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cached_property
from importlib.util import resolve_name

from mr_cli.memos.version1 import syntax

_DEFINITIONS = ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef
_IMPORTS = ast.Import | ast.ImportFrom
_REFLECTION = {"globals", "eval", "exec"}
_NAMED_IN_QUERY = re.compile(r"(?i)(?:@|\bfrom\s+|\bjoin\s+)(\w+)")  # As pandas and DuckDB do.
_REPORTS = re.compile(r"print|(?i:\w*log\w*)\.\w+").fullmatch
_EVERYTHING = "*"


class Statement:
    """One statement at the top level of a module. It takes its node over, and changes it."""

    def __init__(self, node: ast.stmt) -> None:
        self.lines = syntax.lines(node)
        self.node = node = _without_memo(node)
        self.defines = isinstance(node, _DEFINITIONS)
        self.nodes = list(ast.walk(node))
        for inner in self.nodes:
            if isinstance(inner, _DEFINITIONS) and not inner.body:  # It had only a docstring.
                inner.body.append(ast.Pass())
        self.imports = [n for n in self.nodes if isinstance(n, _IMPORTS)]
        self.globals = {name for n in self.nodes if isinstance(n, ast.Global) for name in n.names}

    @cached_property
    def _table(self) -> symtable.SymbolTable:
        return symtable.symtable(ast.unparse(self.node), "", "exec")

    @cached_property
    def binds(self) -> set[str]:
        symbols = self._table.get_symbols()
        return {s.get_name() for s in symbols if s.is_assigned() or s.is_imported()}

    @cached_property
    def reads(self) -> set[str]:
        names, tables = set(), [self._table]
        for table in tables:
            tables += table.get_children()
            # A class body looks a name up among the globals until it has bound it.
            outer = table is self._table or table.get_type() == "class"
            used = (s for s in table.get_symbols() if s.is_referenced())
            names |= {s.get_name() for s in used if outer or s.is_global()}
        return names

    @cached_property
    def changes(self) -> set[str]:
        """The names whose values it may set up, other than by binding them."""
        nodes = self.nodes
        counted = {n.target for n in nodes if isinstance(n, ast.AugAssign) and self.defines}
        parts = (n for n in nodes if isinstance(n, ast.Attribute | ast.Subscript))
        stored = [n for n in parts if isinstance(n.ctx, ast.Store) and n not in counted]
        names = {_base(target) for target in stored}
        if self.defines:
            assigned = (n for n in nodes if isinstance(n, ast.Name) and n not in counted)
            rebound = {n.id for n in assigned if isinstance(n.ctx, ast.Store)} & self.globals
            return (names & self.reads) | rebound
        return (names | self.handles) - {""}

    @cached_property
    def handles(self) -> set[str]:
        """The names in the calls that it makes only for their effect."""
        names = set()
        for node in self.nodes:
            if isinstance(node, ast.Expr) and isinstance(call := node.value, ast.Call):
                if not _REPORTS(ast.unparse(call.func)):
                    names |= {_base(part) for part in (call.func, *call.args)}
        return names

    @cached_property
    def mentions(self) -> set[str]:
        """The names that it reads, also as attributes, as of another module."""
        return self.reads | {n.attr for n in self.nodes if isinstance(n, ast.Attribute)}


class Module:
    def __init__(self, name: str, path: str, source: bytes) -> None:
        self.name = name
        self.statements = [Statement(node) for node in syntax.parse(source)]
        self.package = name if path.endswith("/__init__.py") else name.rpartition(".")[0]
        self.names = {name for one in self.statements for name in one.binds | one.globals}
        self._by_line = {line: one for one in self.statements for line in one.lines}

    def at(self, line: int) -> Statement | None:
        return self._by_line.get(line)


class Modules:
    """The job's own modules, even those that it has not imported yet."""

    def __init__(
        self, loaded: dict[str, str], source_of: Callable[[str], tuple[str, bytes] | None]
    ) -> None:
        self._loaded, self._source_of = loaded, source_of
        self._named: dict[str, Module | None] = {}

    def named(self, name: str) -> Module | None:
        if name not in self._named:
            # mrun's own code never counts, even where it runs from a checkout.
            found = None if name.partition(".")[0] == "mr_cli" else self._source_of(name)
            self._named[name] = None
            with suppress(SyntaxError, ValueError):  # The job reports it on importing the module.
                self._named[name] = found and Module(name, *found)
        return self._named[name]

    def in_file(self, path: str) -> Module | None:
        loaded = list(self._loaded.items())
        return next((self.named(name) for name, file in loaded if file == path), None)

    def loaded(self) -> list[Module]:
        return list(filter(None, map(self.named, list(self._loaded))))


class Reach:
    """Grows with each call of `add`."""

    def __init__(self, modules: Modules) -> None:
        self.statements: dict[Statement, Module] = {}
        self.imported: set[str] = set()  # What each imported name stands for.
        self.values: dict[tuple[Module, str], None] = {}  # The names whose values count.
        self._modules = modules
        self._followed: set[tuple[Module, str, tuple[str, ...], bool]] = set()

    def add(self, module: Module, statement: Statement, late: bool = False) -> None:
        """`late` says that only an import inside a function leads here, which may not have run."""
        if statement in self.statements:
            return
        self.statements[statement] = module
        if isinstance(statement.node, _IMPORTS):
            return
        uses = list(_uses(statement))
        for name, *attributes in uses:
            if name in statement.reads:
                self._follow(module, _EVERYTHING if name in _REFLECTION else name, attributes, late)
        for node in statement.imports:
            for bound, target in _bindings(node, module):
                for name, *attributes in [use for use in uses if use[0] == bound] or [[bound]]:
                    self._import(name, target, attributes, late or statement.defines)
        for text in statement.nodes:
            if isinstance(text, ast.Constant) and isinstance(text.value, str):
                queried = set(_NAMED_IN_QUERY.findall(text.value))
                for other in module.statements:
                    for name in () if other.defines else queried & other.binds:
                        self._follow(module, name, [], late)
                    if text.value in _variables_set(other):
                        self.add(module, other, late)

    def code(self) -> list[str]:
        """The same wherever the statements stand in their files, and in every Python."""
        kept = [s for s in self.statements if not isinstance(s.node, _IMPORTS)]
        # The order of statements matters only among those that run at the top level.
        running = sorted(
            (s for s in kept if not s.defines and s.changes),
            key=lambda s: (self.statements[s].name, s.lines.start),
        )
        spelt = sorted(_spelt(s.node) for s in kept if s not in running)
        return [*spelt, *(_spelt(s.node) for s in running), *sorted(self.imported)]

    def _follow(self, module: Module, name: str, attributes: list[str], late: bool) -> None:
        if (module, name, tuple(attributes), late) in self._followed:
            return
        self._followed.add((module, name, tuple(attributes), late))
        if name == _EVERYTHING:
            for statement in module.statements:
                self.add(module, statement, late)
                for bound in sorted(statement.binds):
                    self._follow(module, bound, [], late)
            return
        standard = False
        for statement in module.statements:
            for node in () if statement.defines else statement.imports:
                for bound, target in _bindings(node, module):
                    if bound == name or (bound == "*" and name not in module.names):
                        self.add(module, statement, late)
                        source = target.replace("*", name)
                        standard |= syntax.is_standard(source.partition(".")[0])
                        self._import(name, source, attributes, late)
        own = [s for s in module.statements if name in s.binds and not isinstance(s.node, _IMPORTS)]
        if own and not late:
            self.values[module, name] = None
        if not standard and name in module.names:
            for statement in (*own, *(s for s in module.statements if name in s.changes)):
                self.add(module, statement, late)
            if not any(statement.defines for statement in own):
                self._add_setting_up(module, name, late)

    def _add_setting_up(self, module: Module, name: str, late: bool) -> None:
        """Reach the top-level statements that set a value up by a call, as `configure()` does."""
        functions = [s for s in module.statements if isinstance(s.node, ast.FunctionDef)]
        setters = [s for s in functions if name in s.changes | (s.handles & s.reads)]
        every = [(m, s) for m in self._modules.loaded() for s in m.statements] if setters else []
        for setter in setters:  # It grows by the functions that call one.
            for other, caller in every:
                if setter.binds.isdisjoint(caller.mentions) or caller in setters:
                    continue
                if not caller.defines:
                    self.add(other, caller, late)
                elif isinstance(caller.node, ast.FunctionDef):
                    setters.append(caller)

    def _import(self, name: str, target: str, attributes: list[str], late: bool) -> None:
        """Follow a dotted name through the job's modules, up to the definition that it means."""
        first, *rest = *target.split("."), *attributes
        self.imported.add(f"{name}={target}")
        if not (module := self._modules.named(first)):
            return
        while rest and (inner := self._modules.named(f"{module.name}.{rest[0]}")):
            self._follow(module, rest[0], rest[1:], late)
            module, rest = inner, rest[1:]
        self._follow(module, rest[0] if rest else _EVERYTHING, rest[1:], late)


def _uses(statement: Statement) -> Iterator[list[str]]:
    """Each name that it reads, with the attributes that follow it."""
    inner = {node.value for node in statement.nodes if isinstance(node, ast.Attribute)}
    for node in statement.nodes:
        if node not in inner:
            attributes: list[str] = []
            while isinstance(node, ast.Attribute):
                attributes, node = [node.attr, *attributes], node.value
            if isinstance(node, ast.Name):
                yield [node.id, *attributes]


def _bindings(node: ast.Import | ast.ImportFrom, module: Module) -> Iterator[tuple[str, str]]:
    """Each name that an import binds, with the dotted name that it stands for."""
    for alias in node.names:
        if isinstance(node, ast.Import):
            top = alias.name.partition(".")[0]
            yield alias.asname or top, alias.name if alias.asname else top
        else:
            with suppress(ImportError):
                source = resolve_name("." * node.level + (node.module or ""), module.package)
                yield alias.asname or alias.name, f"{source}.{alias.name}"


def _variables_set(statement: Statement) -> list[object]:
    """The environment variables that a statement sets at the top level."""
    if statement.defines or statement.changes.isdisjoint(("os", "environ")):
        return []
    return [node.value for node in statement.nodes if isinstance(node, ast.Constant)]


def _base(node: ast.AST) -> str:
    while isinstance(node, ast.Attribute | ast.Subscript):
        node = node.value
    return node.id if isinstance(node, ast.Name) else ""


def _without_memo(statement: ast.stmt) -> ast.stmt:
    """The size of a batch is no part of what a function computes."""
    if isinstance(statement, ast.FunctionDef | ast.AsyncFunctionDef):
        for decorator in list(statement.decorator_list):
            if ast.unparse(getattr(decorator, "func", decorator)) in ("memo", "mr_cli.memo"):
                if not any(k.arg == "version" for k in getattr(decorator, "keywords", ())):
                    statement.decorator_list.remove(decorator)
    return statement


def _spelt(node: object) -> str:
    """As `ast.dump`, without the empty fields that each new Python adds."""
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.AST):
        fields = (f"{name}={_spelt(part)}" for name, part in sorted(ast.iter_fields(node)) if part)
        return f"{type(node).__name__}({','.join(fields)})"
    return f"[{','.join(map(_spelt, node))}]" if isinstance(node, list) else ascii(node)
