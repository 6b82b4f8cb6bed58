"""Telling whether `map` can see its first argument. If not, a leaf serves under any name."""

from opcode import haslocal, opname
from types import CodeType, FunctionType

from mr_cli.dependencies.sources import Sources
from mr_cli.dependencies.syntax import Module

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
    return any(_reads_frames(module, name) for module in sources.importable().values())


def _reads_frames(module: Module, name: str) -> bool:
    if module.attributes & _HOLD_FRAMES or module.uses(*_READ_FRAMES):
        return True
    if any(not call.args for one in module.statements for call in one.calls("builtins.vars")):
        return True
    return any(f"@{name}" in text for text in module.strings)  # As pandas' queries name one.


def _touches_first_variable(code: CodeType) -> bool:
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2]):
        if operation in haslocal:
            # From Python 3.13, some instructions have the numbers of two variables in one byte.
            double = opname[operation].count("FAST") == 2
            if 0 in (divmod(argument, 16) if double else (argument,)):
                return True
    return False
