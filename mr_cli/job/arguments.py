"""Telling whether `map` can see its first argument. If not, a leaf serves under any name."""

from opcode import haslocal, opname
from types import CodeType, FunctionType

from mr_cli.job.importer import Importer

# With any of these, code can read a function's variables without naming them.
_READS_FRAMES = (
    *(b"locals", b"vars()", b"eval(", b"exec(", b"_getframe", b"currentframe", b"stack("),
    *(b"getargvalues", b"tb_frame", b"evaluate("),
)


def sees_name(function: object, importer: Importer) -> bool:
    """In doubt, it does."""
    if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
        return True
    code = function.__code__
    name = code.co_varnames[0]
    if name in code.co_cellvars or any(map(importer.spells, _READS_FRAMES)):
        return True
    # pandas and DuckDB look up the variables that a query names.
    return importer.spells(f"@{name}".encode()) or _touches_first_variable(code)


def _touches_first_variable(code: CodeType) -> bool:
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2]):
        if operation in haslocal:
            # From Python 3.13, some instructions have the numbers of two variables in one byte.
            double = opname[operation].count("FAST") == 2
            if 0 in (divmod(argument, 16) if double else (argument,)):
                return True
    return False
