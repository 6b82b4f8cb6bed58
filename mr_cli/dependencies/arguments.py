"""Telling whether `map` can see its first argument. If not, a leaf serves under any name."""

import ast
from opcode import haslocal, opname
from types import CodeType, FunctionType

from mr_cli.dependencies.sources import Sources
from mr_cli.dependencies.syntax import Statement

# With any of these, code can read a function's variables without naming them.
_READ_FRAMES = (
    *("builtins.locals", "builtins.eval", "builtins.exec", "sys._getframe", "inspect.stack"),
    *("inspect.currentframe", "numexpr.evaluate", "pandas.eval"),
)
_HOLD_FRAMES = {"f_locals", "tb_frame", "gi_frame", "getargvalues"}


def sees_name(function: object, sources: Sources) -> bool:
    """In doubt, it does."""
    if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
        return True
    code = function.__code__
    name = code.co_varnames[0]
    if name in code.co_cellvars or _touches_first_variable(code):
        return True
    return frame_reader(name, sources) is not None


def frame_reader(variable: str, sources: Sources) -> Statement | None:
    """A statement of the job's that may read a function's variable without naming it as code."""
    query = f"@{variable}"  # As pandas' queries name one.
    for module in sources.importable().values():
        holds = module.attributes & _HOLD_FRAMES
        for statement in module.statements:
            if (
                (holds and not holds.isdisjoint(map(_attribute, statement.nodes)))
                or statement.uses(*_READ_FRAMES)
                or any(not call.args for call in statement.calls("builtins.vars"))
                or any(query in text for text in statement.strings)
            ):
                return statement
    return None


def _attribute(node: ast.AST) -> str | None:
    return node.name if isinstance(node, ast.alias) else getattr(node, "attr", None)


def _touches_first_variable(code: CodeType) -> bool:
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2]):
        if operation in haslocal:
            # From Python 3.13, some instructions have the numbers of two variables in one byte.
            double = opname[operation].count("FAST") == 2
            if 0 in (divmod(argument, 16) if double else (argument,)):
                return True
    return False
