"""Telling whether `map` can see its first argument. If not, a leaf serves under any name."""

from collections.abc import Iterator
from contextlib import suppress
from opcode import haslocal, opname
from types import CodeType, FunctionType

from mr_cli.dependencies import syntax
from mr_cli.job.importer import Importer

# With any of these, code can read a function's variables without naming them.
_READS_FRAMES = (
    *(b"locals", b"vars()", b"eval(", b"exec(", b"_getframe", b"currentframe", b"stack("),
    *(b"getargvalues", b"tb_frame", b"evaluate("),
)


def sees_name(function: object, importer: Importer, imports: set[str]) -> bool:
    """In doubt, it does. `imports` are all that the job spells, in its functions too."""
    if not isinstance(function, FunctionType) or not function.__code__.co_argcount:
        return True
    code = function.__code__
    name = code.co_varnames[0]
    if name in code.co_cellvars or _touches_first_variable(code):
        return True
    words = (*_READS_FRAMES, f"@{name}".encode())  # pandas looks up what a query names so.
    if any(map(importer.spells, words)):
        return True
    return any(word in source for source in _not_yet_loaded(imports, importer) for word in words)


def _not_yet_loaded(imports: set[str], importer: Importer) -> Iterator[bytes]:
    """The texts of the helpers that a function may import later."""
    passed = set(importer.loaded)
    while imports := syntax.packages(imports - passed):
        passed.add(module := min(imports))
        if found := importer.source_of(module):
            yield found[1]
            with suppress(SyntaxError, ValueError):  # The job reports it on importing the module.
                imports |= syntax.imports(syntax.parse(found[1]))


def _touches_first_variable(code: CodeType) -> bool:
    for operation, argument in zip(code.co_code[::2], code.co_code[1::2]):
        if operation in haslocal:
            # From Python 3.13, some instructions have the numbers of two variables in one byte.
            double = opname[operation].count("FAST") == 2
            if 0 in (divmod(argument, 16) if double else (argument,)):
                return True
    return False
