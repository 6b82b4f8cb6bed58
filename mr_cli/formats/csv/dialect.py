"""DIALECT: what a job states about its tables, so that it need not be guessed."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from mr_cli.base.errors import UsageError, suggestion

Skip = Callable[[list[str]], object]
EVERY_SHEET = "*"  # No sheet can have this title.


class Dialect(NamedTuple):
    """None stands for what DIALECT does not state. An empty `quote` or `comment` turns it off."""

    header: tuple[str, ...] | bool | None = None
    separator: str | None = None
    quote: str | None = None
    escape: str | None = None
    comment: str | None = None
    decimal: str | None = None
    day_first: bool | None = None
    ragged: bool = False
    skip: Skip | None = None
    sheet: tuple[str, ...] | str | None = None  # Titles, or EVERY_SHEET.


def _is_character(value: object) -> bool:
    return isinstance(value, str) and len(value) == 1 and value not in "\r\n"


def _is_mark(value: Any) -> bool:
    return value is None or (_is_character(value) and "!" <= value <= "~")


def _is_header(value: Any) -> bool:
    names = value if isinstance(value, list | tuple) else ()
    return value is True or (bool(names) and all(isinstance(name, str) for name in names))


def _is_sheet(value: Any) -> bool:
    titles = value if isinstance(value, list | tuple) else [value]
    named = all(isinstance(title, str) and title for title in titles)
    return named and 0 < len(titles) == len(set(titles))


def _is_comment(value: object) -> bool:
    return value is None or (isinstance(value, str) and value.isprintable() and bool(value.strip()))


_RULES: dict[str, tuple[Callable[[Any], bool], str]] = {
    "header": (_is_header, 'True, or a list of names such as ["day", "amount"]'),
    "separator": (_is_character, 'one character, such as ";" or "\\t"'),
    "quote": (_is_mark, "one visible ASCII character, or None"),
    "escape": (_is_mark, 'one visible ASCII character, such as "\\\\"'),
    "comment": (_is_comment, 'what a comment starts with, such as "#", or None'),
    "decimal": (lambda value: value in (".", ","), '"." or ","'),
    "day_first": (lambda value: isinstance(value, bool), "True or False"),
    "ragged": (lambda value: isinstance(value, bool), "True or False"),
    "skip": (callable, 'a function of a row\'s cells, such as lambda cells: cells[0] == "Total"'),
    "sheet": (_is_sheet, 'the name of a sheet, a list of different names, or "*"'),
}
_OF_TEXT_ONLY = ("separator", "quote", "escape")
_ALSO_KNOWN_AS = {
    "delimiter": "separator",
    "sep": "separator",
    "names": "header",
    "fieldnames": "header",
    "thousands": "decimal",
    "skiprows": "skip",
    "skipfooter": "skip",
    "footer": "skip",
    "sheet_name": "sheet",
}


def dialect_of(given: object, format: str) -> Dialect:
    """Check a job's DIALECT, and tell its author what to change."""
    if given is None:
        return Dialect()
    if format not in ("csv", "xlsx"):
        raise UsageError(
            f'DIALECT is for FORMAT "csv" or "xlsx", but FORMAT is {format!r}. Change one.'
        )
    if not isinstance(given, Mapping):
        raise UsageError('DIALECT must be a dict, such as {"separator": ";", "decimal": ","}.')
    for key, value in given.items():
        if key not in _RULES:
            hint = suggestion(_ALSO_KNOWN_AS.get(key, str(key)), list(_RULES))
            raise UsageError(f"DIALECT has {key!r}, but takes only {', '.join(_RULES)}.{hint}")
        accepts, wanted = _RULES[key]
        if not accepts(value):
            raise UsageError(f"DIALECT has {key!r}: {value!r}, but needs {wanted}.")
        if format == "xlsx" and key in _OF_TEXT_ONLY:
            raise UsageError(f"DIALECT has {key!r}, which a workbook has no use for. Remove it.")
        if format == "csv" and key == "sheet":
            raise UsageError("DIALECT has 'sheet', which only a workbook has. Remove it.")
    stated: dict[str, Any] = {key: "" if value is None else value for key, value in given.items()}
    if isinstance(stated.get("header"), list):
        stated["header"] = tuple(stated["header"])
    if (sheet := stated.get("sheet", EVERY_SHEET)) != EVERY_SHEET:
        stated["sheet"] = (sheet,) if isinstance(sheet, str) else tuple(sheet)
    quote = stated.get("quote", '"')
    if stated.get("escape") in (quote, ""):
        del stated["escape"]  # A doubled quote is always read as one.
    marks = [quote, *(stated.get(key) for key in ("separator", "escape", "comment"))]
    if repeated := [mark for mark in marks if mark and marks.count(mark) > 1]:
        raise UsageError(f"DIALECT gives {repeated[0]!r} two meanings. Change one.")
    return Dialect(**stated)


def setting(key: str, source: str) -> str:
    """The line that a message offers for pasting into the job."""
    return f'DIALECT = {{"{key}": {source}}}'
