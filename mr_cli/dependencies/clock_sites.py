"""Finding where a job's code reads the clock, and what becomes of each value.

Reading the clock takes no system call, the classes of `datetime` cannot be wrapped, and libraries
read it for reasons of their own. So the reads are found in the job's syntax tree.
"""

import ast
import re
from collections.abc import Iterator
from typing import NamedTuple

from mr_cli.dependencies.syntax import FUNCTIONS, Module, Scope, Statement

IGNORED, DATE, TIME = range(3)  # How much of a clock's value matters.

_METHODS = {"now", "utcnow", "today"}
# The functions of `time`, each with the number of arguments below which it reads the clock.
_TIME_FUNCTIONS = {
    **{
        f"time.{name}": 1 for name in ("time", "time_ns", "localtime", "gmtime", "ctime", "asctime")
    },
    "time.strftime": 2,
}
_REFERENCES = re.compile(r"time\.time(_ns)?|(datetime|pandas)\.\w+\.(now|utcnow|today)").fullmatch
_PARSERS = {"Timestamp", "to_datetime", "datetime64", "date_range", "Period"}
_DATE_PARTS = {
    *("date", "year", "month", "day", "quarter", "week", "weekday", "isoweekday", "isocalendar"),
    *("toordinal", "normalize", "tm_year", "tm_mon", "tm_mday", "tm_wday", "tm_yday"),
}
_DATE_FORMAT = re.compile(r"([^%]|%-?[aAbBCdDeFgGhjmuUVwWxyY%])+").fullmatch
_SQL_DATE = re.compile(r"\bcurrent_date\b|\btoday\(\)|\bdate\(\s*('now'|\))", re.IGNORECASE)
_SQL_TIME = re.compile(
    r"(?i)\b(get_)?current_time(stamp)?\b|(?<!')\blocaltime(stamp)?\b|\([^()]*'now'"
    r"|\b(now|julianday|unixepoch|datetime|\w+_timestamp)\(\)"
)
_SQL_STORES_IT = re.compile(r"(?is)\bdefault\s+\(?(current_|\w+\()|\binsert\b.*\bvalues\b")
# A query, or a piece of one such as "day < current_date". The bare word may be a key or a column.
_SQL = re.compile(
    r"(?i)\b(select|where|interval)\b|\('now'|[-<>=(]\s*current_date\b|\bcurrent_date\s*[-+<>]"
)


class Use(NamedTuple):
    """One place where a clock's value ends up."""

    matters: int
    # If that is a call whose result is dropped: the dotted name of what is called. Only the
    # running job can show whether it is a logger, so that the value does not matter after all.
    callee: tuple[str, ...] = ()
    local_to: int = 0  # The line of the function in which that name is a variable, if any.


class Site(NamedTuple):
    """A place that reads the clock: a function that does so, or a string of SQL."""

    line: int
    uses: tuple[Use, ...]
    utc: bool
    in_function: bool
    is_sql: bool = False


def sites_in_sql(script: str) -> list[Site]:
    """The statements of a file of SQL that read the clock."""
    sites, line = [], 1
    for statement in re.sub(r"--.*", "", script).split(";"):
        first = line + statement.removesuffix(statement.lstrip()).count("\n")
        sites.append(_sql_site(statement, first, False))
        line += statement.count("\n")
    return list(filter(None, sites))


class Finder:
    def __init__(self, module: Module, is_job: bool) -> None:
        """Unless the module is the job, other modules may use its names in any way."""
        self.carriers: dict[str, list[Use]] = {}  # The top-level names that a time passes through.
        self._module, self._is_job = module, is_job
        # pandas looks up the names in a query such as "day < @now".
        self._queried = {name for text in module.strings for name in re.findall(r"@(\w+)", text)}

    def sites(self) -> Iterator[tuple[ast.expr, Site]]:
        for statement in self._module.statements:
            for node in statement.nodes:
                if isinstance(node, ast.expr) and (site := self._site(statement, node)):
                    yield node.func if isinstance(node, ast.Call) else node, site

    def _site(self, statement: Statement, node: ast.expr) -> Site | None:
        parent, in_function = statement.parents[node], not statement.runs_on_import(node)
        if isinstance(node, ast.Call):
            name = statement.origin(node.func) or f".{getattr(node.func, 'attr', '')}"
            if most := _reads(statement, node, name):
                uses = self._follow(statement, node, most, True, set())
                return Site(
                    node.lineno, tuple(uses), name.endswith(("utcnow", "gmtime")), in_function
                )
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Load):
            used_here = isinstance(parent, ast.Attribute) or getattr(parent, "func", None) is node
            if not used_here and _REFERENCES(statement.origin(node)):
                return Site(node.lineno, (Use(TIME),), False, in_function)
        elif not isinstance(parent, ast.JoinedStr | ast.FormattedValue | ast.Expr | ast.MatchValue):
            return _sql_site(_text(node), node.lineno, in_function)
        return None

    def _follow(
        self, statement: Statement, node: ast.AST, most: int, whole: bool, seen: set[object]
    ) -> list[Use]:
        """Where the value of `node` ends up. With `whole`, it is still a plain time."""
        parent, scope = statement.parents[node], statement.scopes[node]
        if whole and _keeps_date(statement, node, parent):
            return self._follow(statement, parent, min(most, DATE), False, seen)
        match parent:
            case ast.Assign([ast.Name() as name]) | ast.AnnAssign(ast.Name() as name):
                return self._follow_name(
                    statement, statement.home(name), name.id, most, whole, seen
                )
            case ast.AugAssign(ast.Name() as name):
                return self._follow_name(
                    statement, statement.home(name), name.id, most, False, seen
                )
            case ast.Return() if isinstance(scope.node, FUNCTIONS) and scope.outer:
                return self._follow_name(statement, scope.outer, scope.node.name, most, False, seen)
            case ast.Call(ast.Name() as name) if node is not name:
                if (uses := self._follow_call(statement, name, most, whole, seen)) is not None:
                    return uses
            case ast.Expr():
                return _effects(statement, [parent], most)
            case ast.If(_, body, orelse):
                return _effects(statement, [*body, *orelse], most)
            case ast.stmt() | ast.NamedExpr() | ast.arguments() | ast.withitem():
                return [Use(most)]
        return self._follow(statement, parent, most, whole and _shifts_by_days(parent), seen)

    def _follow_call(
        self, statement: Statement, name: ast.Name, most: int, whole: bool, seen: set[object]
    ) -> list[Use] | None:
        """Into one of the module's own functions, by any parameter that it has."""
        owners = [one for one in self._module.statements if name.id in one.binds]
        function = owners[0].node if len(owners) == 1 and statement.is_global(name) else None
        if not isinstance(function, FUNCTIONS) or function.decorator_list:
            return None
        owner, inside = owners[0], owners[0].scopes[function.body[0]]
        names = [a.arg for a in ast.iter_child_nodes(function.args) if isinstance(a, ast.arg)]
        whole = whole and len(names) == 1
        return [u for n in names for u in self._follow_name(owner, inside, n, most, whole, seen)]

    def _follow_name(
        self, owner: Statement, home: Scope, name: str, most: int, whole: bool, seen: set[object]
    ) -> list[Use]:
        if (step := (home.node, name, most, whole)) in seen:
            return []
        seen.add(step)
        loads = [
            (statement, node)
            for statement in ([owner] if home.node else self._module.statements)
            for node in statement.nodes
            if isinstance(node, ast.Name) and node.id == name and isinstance(node.ctx, ast.Load)
            if statement.home(node).node is home.node
        ]
        private = isinstance(home.node, FUNCTIONS) if home.node else self._is_job
        called_by_mrun = not home.node and name in (
            "map",
            "map_table",
            "combine",
            "reduce",
            "reduce_table",
        )
        if not (loads and private) or called_by_mrun or name in self._queried:
            return [Use(most)]
        uses = [use for load in loads for use in self._follow(*load, most, whole, seen)]
        if not home.node:
            self.carriers.setdefault(name, []).extend(uses)
        return uses


def _reads(statement: Statement, call: ast.Call, name: str) -> int:
    """How much of the clock a call reads. `name` is its origin, or else its dot and attribute."""
    last = name.rpartition(".")[2]
    texts = [_text(part) for part in (*call.args, *(keyword.value for keyword in call.keywords))]
    if len(call.args) < _TIME_FUNCTIONS.get(name, 0):
        return DATE if call.args and _DATE_FORMAT(texts[0]) else TIME
    if name.startswith("time.clock_gettime"):
        return TIME * any("REALTIME" in statement.origin(part) for part in call.args)
    if last in _PARSERS and not {"now", "today"}.isdisjoint(texts):
        return DATE if last == "datetime64" and "today" in texts else TIME
    return TIME * (last in _METHODS and not name.startswith("builtins."))


def _effects(statement: Statement, body: list[ast.stmt], most: int) -> list[Use]:
    """The uses of a time that goes into these statements, or that decides whether they run."""
    uses: list[Use] = []
    for node in body:
        call = node.value if isinstance(node, ast.Expr) else None
        call = call.value if isinstance(call, ast.Await) else call
        if not isinstance(call, ast.Call):
            return [Use(most)]
        streams = [keyword.value for keyword in call.keywords if keyword.arg == "file"]
        uses += filter(None, (_callee(statement, part, most) for part in (call.func, *streams)))
    return uses


def _callee(statement: Statement, node: ast.expr, most: int) -> Use | None:
    """None if the tree itself shows that it is a log."""
    attributes: list[str] = []
    while isinstance(node, ast.Attribute):
        attributes, node = [node.attr, *attributes], node.value
    if not isinstance(node, ast.Name):
        return None if _makes_log(statement, node) else Use(most)
    home = statement.home(node).node
    names = (n for n in statement.nodes if isinstance(n, ast.Name) and n.id == node.id)
    binders = [statement.parents[n] for n in names if home and isinstance(n.ctx, ast.Store)]
    sources = [getattr(b, "value", None) or getattr(b, "context_expr", None) for b in binders]
    if sources and all(_makes_log(statement, source) for source in sources):
        return None
    return Use(most, (node.id, *attributes), getattr(home, "lineno", 0))


def _makes_log(statement: Statement, node: ast.AST | None) -> bool:
    if not isinstance(node, ast.Call):
        return False
    origin = statement.origin(node.func)
    modes = [*node.args[1:2], *(word.value for word in node.keywords if word.arg == "mode")]
    appends = origin == "builtins.open" and list(map(_text, modes)) == ["a"]
    return appends or origin.startswith("logging.")


def _keeps_date(statement: Statement, node: ast.AST, parent: ast.AST) -> bool:
    """Whether `parent` drops the time of day from the value of `node`."""
    match parent, statement.parents.get(parent):
        case ast.Attribute(attr="strftime" | "format"), ast.Call(args=[pattern]):
            return "%" in _text(pattern) and bool(_DATE_FORMAT(_text(pattern)))
        case ast.Attribute(attr="replace"), ast.Call(keywords=keywords):
            return {"hour", "minute", "second", "microsecond"} <= {k.arg for k in keywords}
        case ast.Attribute(attr=part), _:
            return part in _DATE_PARTS
        case ast.FormattedValue(format_spec=ast.JoinedStr() as pattern), _:
            return "%" in _text(pattern) and bool(_DATE_FORMAT(_text(pattern)))
        case ast.Call(function, [pattern, _]), _:
            is_strftime = statement.origin(function) == "time.strftime"
            return is_strftime and bool(_DATE_FORMAT(_text(pattern)))
    return False


def _shifts_by_days(node: ast.AST) -> bool:
    """Whether it is like `now - timedelta(days=7)`, whose date changes when that of `now` does."""
    match node:
        case ast.BinOp(right=ast.Call(args=[], keywords=keywords)):
            return {keyword.arg for keyword in keywords} <= {"days", "weeks", "months", "years"}
    return False


def _sql_site(query: str, line: int, in_function: bool) -> Site | None:
    if not query or not _SQL.search(query) or _SQL_STORES_IT.search(query):
        return None
    timed, dated = _SQL_TIME.search(_SQL_DATE.sub("", query)), _SQL_DATE.search(query)
    utc = ("'now'" in query or "date()" in query) and "localtime" not in query
    uses = (Use(TIME if timed else DATE),)
    return Site(line, uses, utc, in_function, is_sql=True) if timed or dated else None


def _text(node: ast.AST) -> str:
    """The fixed text of a string or an f-string, or else nothing."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return " ".join(map(_text, parts))
    return ""
