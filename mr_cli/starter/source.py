"""Writes the text of a starter job. Text from the user's files stays a string or a comment."""

import math
import textwrap
from decimal import Decimal

from mr_cli.base.text import counted, escaped
from mr_cli.formats.csv.row import distinct
from mr_cli.starter.columns import Column
from mr_cli.starter.findings import Findings

_WIDTH = 88  # That of the usual formatters.
_NARROW = 3  # The most columns that a narrow table has.
_LONG = 12  # A numbered header with more names than this is written as a loop.

_WORDS = r"""
# To pick fields out of a log, match each line with a regular expression.
# `mrun init --example access_log` has one for Apache and nginx.
def map(name, line):
    for word in re.findall(r"\w+", line.lower()):
        yield word, 1
"""
_FILES = """
def map(name, path):
    yield path.suffix.lower(), path.stat().st_size


def reduce(ending, sizes):
    return {"files": len(sizes), "bytes": sum(sizes)}
"""
_VALUES = """
def map(name, value):
    yield type(value).__name__, 1
"""
_ROWS = """
def map(name, row):
    yield {pair}
"""
_LISTED_ROWS = """
def map(name, rows):
    for row in rows:
        yield {pair}
"""
_COUNT = """
def reduce(key, counts):
    return sum(counts)
"""
_TOTAL = """
def reduce(key, values):
    return {"rows": len(values), "total": sum(values)}
"""
_COMBINE = """
# Adds up counts as they come, so that they need not all fit in memory.
def combine(key, counts):
    return sum(counts)
"""
_RESULT_COLUMNS = ("value", "rows", "total", "")  # A key's column cannot have these names.


def source(found: Findings, globs: list[str]) -> str:
    purpose, key, functions = _functions(found)
    if not found.whole and _COUNT in functions:
        functions.insert(-1, _COMBINE)
    settings = _settings(found, globs)
    settings.append(_assignment("OUTPUT", "csv"))
    if key not in _RESULT_COLUMNS:
        settings.append(_assignment("KEY_COLUMNS", [key]))
    parts = [f'"""{purpose}"""', "\n".join(_imports(found)), "\n".join(settings)]
    return "\n\n".join(filter(None, parts)) + "\n\n" + "\n".join(functions)


def _functions(found: Findings) -> tuple[str, str, list[str]]:
    """What the job computes, the name of its key, and its functions."""
    if found.reading.format == "path":
        return "The number and size of the files with each ending.", "ending", [_FILES]
    if found.reading.format == "lines":
        return "How often each word occurs.", "word", [_WORDS, _COUNT]
    if not found.columns:
        return "The number of records of each type.", "type", [_VALUES, _COUNT]
    key, amount = _key(found), _amount(found)
    pair = f"row[{_literal(key.name)}]" if key else "name"
    if key and key.seen:  # A row that was not read may have a list there, which is no key.
        pair = f"str({pair})"
    pair += f", row[{_literal(amount.name)}]{' or 0' * amount.optional}" if amount else ", 1"
    mapping = (_LISTED_ROWS if found.listed else _ROWS).format(pair=pair)
    purpose = f"The number of rows{' and their total' * bool(amount)} for each key."
    return purpose, key.name if key else "input", [mapping, _TOTAL if amount else _COUNT]


def _key(found: Findings) -> Column | None:
    """The column of text that makes the fewest groups, but more than one."""
    texts = [c for c in found.columns if (c.seen or c.kind) is str and not c.remark]
    grouping = (column for column in texts if len(column.cells.values.keys() - {"", None}) > 1)
    return min(grouping, key=_unfitness, default=None)


def _unfitness(key: Column) -> tuple[int, int, int]:
    """A key should be in every row, and have few values, and short ones."""
    values = key.cells.values
    return -key.cells.count, len(values), sum(len(value or "") for value in values)


def _amount(found: Findings) -> Column | None:
    """The last column with fractions. Whole numbers are often codes, except in a narrow table."""
    numbers = [column for column in found.columns if column.kind in (int, float, Decimal)]
    amounts = [column for column in numbers if column.kind is not int]
    if not amounts and len(found.columns) <= _NARROW:
        amounts = [column for column in numbers if column is not found.columns[0]]
    finite = [
        column
        for column in amounts
        if all(math.isfinite(value) for value in column.cells.values if isinstance(value, float))
    ]
    return finite[-1] if finite and found.whole else None


def _imports(found: Findings) -> list[str]:
    lines = ["import re"] * (found.reading.format == "lines")
    kinds = {column.kind for column in found.columns}
    for module in sorted({kind.__module__ for kind in kinds} - {"builtins"}):
        names = sorted(kind.__name__ for kind in kinds if kind.__module__ == module)
        lines.append(f"from {module} import {', '.join(names)}")
    return lines


def _settings(found: Findings, globs: list[str]) -> list[str]:
    reading = found.reading
    lines = [_assignment("INPUT", globs if globs[1:] else globs[0])]
    lines.append(_assignment("FORMAT", reading.format))
    if found.guesses:
        lines.append(_comment(f"Guessed, so please check: {', '.join(found.guesses)}."))
    if reading.encoding != "utf-8":
        lines.append(_assignment("ENCODING", reading.encoding))
    if reading.dialect:
        lines.append(_assignment("DIALECT", reading.dialect))
    if found.columns:
        if any(column.seen for column in found.columns):
            seen = f"Only {counted(found.rows, 'row')} of the data were read."
            lines.append(_comment(f"{seen} State the types that hold for all."))
        lines += ["COLUMNS = {", *map(_column, found.columns)]
        if found.more_columns:
            lines.append(f"    # The data has {counted(found.more_columns, 'more column')}.")
        lines.append("}")
    if found.faults:
        lines.append(_comment(f"Bad records are skipped. The first is {found.faults[0]}"))
        lines.append(_assignment("MAX_BAD_RECORDS", len(found.faults)))
    return lines


def _column(column: Column) -> str:
    entry = f"    {_literal(column.name)}: {column.kind.__name__}{' | None' * column.optional},"
    remark = f"So far: {column.seen.__name__}" if column.seen else escaped(column.remark)
    return f"{entry}  # {remark}" if remark else entry


def _comment(text: str) -> str:
    return textwrap.fill(escaped(text), _WIDTH, initial_indent="# ", subsequent_indent="# ")


def _assignment(name: str, value: object) -> str:
    return _fitted(f"{name} = ", value, "")


def _fitted(start: str, value: object, indent: str) -> str:
    """The value on one line if it fits, or else with a line for each item."""
    line, inner = f"{indent}{start}{_literal(value)}", indent + "    "
    if len(line) < _WIDTH or not isinstance(value, list | dict):
        return line
    if isinstance(value, dict):
        items = [_fitted(f"{_literal(key)}: ", item, inner) for key, item in value.items()]
    else:
        items = [_fitted("", item, inner) for item in value]
    opening, closing = "{}" if isinstance(value, dict) else "[]"
    return "\n".join([indent + start + opening, *(f"{item}," for item in items), indent + closing])


def _literal(value: object) -> str:
    """Like `repr`, with the quotes that formatters prefer."""
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_literal(k)}: {_literal(v)}" for k, v in value.items()) + "}"
    if isinstance(value, list) and value[_LONG:] and tuple(value) == distinct([], len(value)):
        return f'[f"column_{{n + 1}}" for n in range({len(value)})]'
    if isinstance(value, list):
        return f"[{', '.join(map(_literal, value))}]"
    if not isinstance(value, str):
        return repr(value)
    quote = "'" if value.count('"') > value.count("'") else '"'
    return quote + escaped(value.replace("\\", "\\\\")).replace(quote, f"\\{quote}") + quote
