"""Finding where a job's code reads the clock, and making it say so when it does.

The classes of `datetime` cannot be wrapped, and libraries read the clock for reasons of their own.
So the reads are found in the job's syntax tree, which also shows what becomes of each value: a
time that is only logged does not count, and one that is cut down to its date counts once a day.
"""

import ast
import re
from collections import defaultdict
from typing import NamedTuple

PROBE = "__mrun_clock__"  # Called with a site and the value that was read. It returns the value.

_IGNORED, _DATE, _TIME = range(3)  # How much of a clock's value matters.
_METHODS = {"now", "utcnow", "today"}
# The functions of `time`, each with the number of arguments below which it reads the clock.
_TIME_FUNCTIONS = {
    "time.time": 1,
    "time.time_ns": 1,
    "time.localtime": 1,
    "time.gmtime": 1,
    "time.ctime": 1,
    "time.asctime": 1,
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
_LOG_METHODS = {
    "debug",
    "info",
    "warn",
    "warning",
    "error",
    "exception",
    "critical",
    "log",
    "write",
}
_LOGGER = re.compile(r"(\b|_)log|tqdm|warnings|std(err|out)", re.IGNORECASE).search
_FUNCTIONS = ast.FunctionDef | ast.AsyncFunctionDef


class Site(NamedTuple):
    """A place in a module that reads the clock."""

    line: int
    daily: bool  # Only the date matters.
    utc: bool
    in_function: bool
    in_query: bool = False  # It is SQL, so no value of the job's holds what was read.
    reference: bool = False  # It is a function such as `time.time`, to be called elsewhere.


class Reads(NamedTuple):
    sites: list[Site]
    logged: set[str]  # The top-level names that hold a time only for logging.


def instrument(tree: ast.Module, is_job: bool) -> Reads:
    """Wrap each read in a call of `PROBE`. Other modules may use the names of a helper."""
    module = _Module(tree, is_job)
    found = {node: site for node in ast.walk(tree) if (site := module.site(node))}
    sites = list(found.values())

    class Wrapper(ast.NodeTransformer):
        def visit(self, node: ast.AST) -> ast.AST:
            self.generic_visit(node)
            if node not in found or not isinstance(node, ast.expr):
                return node
            arguments = [ast.Constant(sites.index(found[node])), node]
            return ast.copy_location(ast.Call(ast.Name(PROBE, ast.Load()), arguments, []), node)

    if sites:
        ast.fix_missing_locations(Wrapper().visit(tree))
    return Reads(sites, module.logged)


def sites_in_sql(script: str) -> list[Site]:
    """The statements of a file of SQL that read the clock."""
    sites, line = [], 1
    for statement in re.sub(r"--.*", "", script).split(";"):
        first = line + statement.removesuffix(statement.lstrip()).count("\n")
        sites.append(_query_site(statement, first))
        line += statement.count("\n")
    return list(filter(None, sites))


def _query_site(query: str, line: int) -> Site | None:
    if not _SQL.search(query) or _SQL_STORES_IT.search(query):
        return None
    timed, dated = _SQL_TIME.search(_SQL_DATE.sub("", query)), _SQL_DATE.search(query)
    utc = ("'now'" in query or "date()" in query) and "localtime" not in query
    return Site(line, not timed, utc, False, in_query=True) if timed or dated else None


class _Module:
    def __init__(self, tree: ast.Module, is_job: bool) -> None:
        self.logged: set[str] = set()
        self._tree, self._is_job = tree, is_job
        self._parents: dict[ast.AST, ast.AST] = {}
        self._imports: dict[str, str] = {}  # The dotted name behind each imported one.
        self._loads: defaultdict[str, list[ast.Name]] = defaultdict(list)
        self._out_of_reach: set[str] = set()  # Global names, and those in strings such as "@now".
        self._functions: set[str] = set()
        for node in ast.walk(tree):
            self._parents.update(dict.fromkeys(ast.iter_child_nodes(node), node))
            match node:
                case ast.Import(names):
                    self._imports.update({n.asname: n.name for n in names if n.asname})
                case ast.ImportFrom("time", [ast.alias("*")]):
                    self._imports.update({n.removeprefix("time."): n for n in _TIME_FUNCTIONS})
                case ast.ImportFrom(module, names):
                    self._imports.update({n.asname or n.name: f"{module}.{n.name}" for n in names})
                case ast.Name(name, ast.Load()):
                    self._loads[name].append(node)
                case ast.Global(names) | ast.Nonlocal(names):
                    self._out_of_reach.update(names)
                case ast.Constant(str(text)):
                    self._out_of_reach.update(re.findall(r"@(\w+)", text))
                case ast.FunctionDef(name):
                    self._functions.add(name)

    def site(self, node: ast.AST) -> Site | None:
        parent = self._parents.get(node)
        utc = reference = False
        match node:
            case ast.Call(function, arguments):
                name = self._dotted(function)
                texts = [_text(a) for a in (*arguments, *(k.value for k in node.keywords))]
                last = name.rpartition(".")[2]
                utc = last in ("utcnow", "gmtime")
                if len(arguments) < _TIME_FUNCTIONS.get(name, 0):
                    most = _DATE if arguments and _DATE_FORMAT(texts[0]) else _TIME
                elif last.startswith("clock_gettime") and "REALTIME" in ast.unparse(node):
                    most = _TIME
                elif last in _PARSERS and not {"now", "today"}.isdisjoint(texts):
                    most = _DATE if last == "datetime64" and "today" in texts else _TIME
                elif last in _METHODS and "." in name and not name.startswith("self."):
                    most = _DATE if name.endswith("date.today") else _TIME
                else:
                    return None
            case ast.Name(ctx=ast.Load()) | ast.Attribute(ctx=ast.Load()):
                called = isinstance(parent, ast.Call) and parent.func is node
                if (
                    called
                    or isinstance(parent, ast.Attribute)
                    or not _REFERENCES(self._dotted(node))
                ):
                    return None
                most, reference = _TIME, True
            case ast.Constant(str()) | ast.JoinedStr():
                query = _text(node)
                if isinstance(
                    parent, ast.JoinedStr | ast.FormattedValue | ast.Expr | ast.MatchValue
                ):
                    return None
                site = _query_site(query, node.lineno)
                return site and site._replace(in_function=self._scope(node) is not self._tree)
            case _:
                return None
        if most and not reference:
            most = min(most, self._use(node, True, set()))
        if not most:
            return None
        in_function = self._scope(node) is not self._tree
        return Site(node.lineno, most == _DATE, utc, in_function, reference=reference)

    def _use(self, node: ast.AST, whole: bool, followed: set[tuple[ast.AST, str]]) -> int:
        """How much of the value of `node` matters. With `whole`, it is still a plain time."""
        parent = self._parents[node]
        if isinstance(parent, ast.Call) and self._logs(parent):
            return _IGNORED
        if whole and self._keeps_date(node, parent):
            return min(_DATE, self._use(parent, False, followed))
        match parent:
            case ast.Assign([ast.Name(name)]) | ast.AnnAssign(ast.Name(name)):
                return self._uses(name, self._scope(parent), whole, followed)
            case ast.AugAssign(ast.Name(name)):
                return self._uses(name, self._scope(parent), False, followed)
            case ast.Return() if isinstance(function := self._scope(parent), _FUNCTIONS):
                return self._uses(function.name, self._scope(function), False, followed)
            case ast.If(_, body, orelse):
                calls = [getattr(statement, "value", None) for statement in (*body, *orelse)]
                logs = all(isinstance(call, ast.Call) and self._logs(call) for call in calls)
                return _IGNORED if logs else _TIME
            case ast.stmt() | ast.NamedExpr():
                return _TIME
        return self._use(parent, whole and _shifts_by_days(parent), followed)

    def _uses(
        self, name: str, scope: ast.AST, whole: bool, followed: set[tuple[ast.AST, str]]
    ) -> int:
        if (scope, name) in followed:
            return _IGNORED
        followed.add((scope, name))
        inside = set(ast.walk(scope))
        loads = [load for load in self._loads[name] if load in inside]
        private = self._is_job if scope is self._tree else isinstance(scope, _FUNCTIONS)
        if not (loads and private) or name in self._out_of_reach or name in ("map", "reduce"):
            return _TIME
        most = max(self._use(load, whole, followed) for load in loads)
        if most == _IGNORED and scope is self._tree:
            self.logged.add(name)
        return most

    def _keeps_date(self, node: ast.AST, parent: ast.AST) -> bool:
        """Whether `parent` drops the time of day from the value of `node`."""
        match parent, self._parents.get(parent):
            case ast.Attribute(attr="strftime" | "format"), ast.Call(args=[pattern]):
                return "%" in _text(pattern) and bool(_DATE_FORMAT(_text(pattern)))
            case ast.Attribute(attr="replace"), ast.Call(keywords=keywords):
                return {"hour", "minute", "second", "microsecond"} <= {k.arg for k in keywords}
            case ast.Attribute(attr=part), _:
                return part in _DATE_PARTS
            case ast.FormattedValue(format_spec=ast.JoinedStr() as pattern), _:
                return "%" in _text(pattern) and bool(_DATE_FORMAT(_text(pattern)))
            case ast.Call(function, [pattern, _]), _:
                is_strftime = self._dotted(function) == "time.strftime"
                return is_strftime and bool(_DATE_FORMAT(_text(pattern)))
        return False

    def _logs(self, call: ast.Call) -> bool:
        name = self._dotted(call.func)
        holder, _, method = name.rpartition(".")
        if name == "print":
            return all(_LOGGER(ast.unparse(k.value)) for k in call.keywords if k.arg == "file")
        if name == "time.sleep" or (name == "log" and name in self._functions):
            return True
        if name == "logging.basicConfig" or name.endswith("FileHandler"):  # It names a log.
            return True
        return method in _LOG_METHODS and bool(_LOGGER(holder))

    def _dotted(self, node: ast.AST) -> str:
        match node:
            case ast.Name(name):
                return self._imports.get(name, name)
            case ast.Attribute(holder, name):
                return f"{self._dotted(holder)}.{name}"
            case ast.Call(function):
                return f"{self._dotted(function)}()"
        return ""

    def _scope(self, node: ast.AST) -> ast.AST:
        while not isinstance(node := self._parents[node], _FUNCTIONS | ast.ClassDef | ast.Module):
            pass
        return node


def _text(node: ast.AST) -> str:
    """The fixed text of a string or an f-string, or else nothing."""
    match node:
        case ast.Constant(str(text)):
            return text
        case ast.JoinedStr(parts):
            return " ".join(map(_text, parts))
    return ""


def _shifts_by_days(node: ast.AST) -> bool:
    """Whether it is like `now - timedelta(days=7)`, whose date changes when that of `now` does."""
    match node:
        case ast.BinOp(right=ast.Call(args=[], keywords=keywords)):
            return {keyword.arg for keyword in keywords} <= {"days", "weeks", "months", "years"}
    return False
