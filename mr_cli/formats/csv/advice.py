"""What to tell the user about a row that does not fit its table.

A setting is offered only where the row and the file's layout show that it fits. One that would drop
a row that looks like data, or put a cell under another name, never comes first. The rows nearby
play no part, since a message must not depend on where the file was cut.
"""

import csv
import re

from mr_cli.formats.csv.dialect import setting
from mr_cli.formats.csv.layout import SHEET_SEPARATOR, CsvLayout
from mr_cli.formats.csv.row import distinct, first_few

QUOTES_ARE_TEXT = f"If quotes are just text in this file, set {setting('quote', 'None')}."
_ESCAPE = setting("escape", r'"\\"')
_RAGGED = setting("ragged", "True")
_words = re.compile(r"[^\W\d]{3}\D{0,27}").match  # A footer's start, up to any number in it.


def wrong_width(row: list[str], text: str, layout: CsvLayout) -> str:
    """`text` is the row's first line."""
    width = len(layout.names)
    if re.match(r"#+\s", text) or (len(row) == 1 and text.startswith("#")):
        advice = "If it is a comment, set " + setting("comment", '"#"') + "."
    elif len(row) < width:
        advice = _for_short(row[0], layout)
    elif layout.separator == SHEET_SEPARATOR:
        return (
            "this row has a cell beyond the header's last. Give its column a name in the sheet. "
            'If such cells are only notes, "ragged" in DIALECT drops them.'
        )
    else:
        advice = _for_long(row, text, layout)
    names = first_few(layout.names)
    return f"this row has {counted(len(row))}, but the header has {width}: {names}. {advice}"


def text_after_quote(text: str, layout: CsvLayout) -> str:
    reason = 'text follows a closing quote. Write a quote inside a cell as "".'
    if _fits(text, layout._replace(escape="\\")):
        return f"{reason} If a backslash escapes quotes, set {_ESCAPE}."
    return f"{reason} {QUOTES_ARE_TEXT}" if _fits(text, layout._replace(quote="")) else reason


def for_footer(first: str, layout: CsvLayout) -> str:
    """An offer to skip a row whose first cell has words, where rows start with a number or date."""
    if not layout.numbered or not (words := _words(first.lstrip())):
        return ""
    return _skipping(f"cells[0].lstrip().startswith({words[0].rstrip()!r})")


def counted(cells: int) -> str:
    return f"{cells} cell{'s' * (cells != 1)}"


def _skipping(test: str) -> str:
    return f"If it is a footer, set {setting('skip', f'lambda cells: {test}')}."


def _for_short(first: str, layout: CsvLayout) -> str:
    test = f"len(cells) < {len(layout.names)}"
    if words := _words(first):
        test += f" and cells[0].startswith({words[0].rstrip()!r})"
    ragged = f"If rows may leave out their last cells, set {_RAGGED}."
    return for_footer(first, layout) or f"{ragged} {_skipping(test)}"


def _for_long(row: list[str], text: str, layout: CsvLayout) -> str:
    names, width = layout.names, len(layout.names)
    if not "".join(row[width:]).strip():
        return f"To drop empty cells at the end of a row, set {_RAGGED}."
    if _fits(text, layout._replace(escape="\\")):
        return f"If a backslash escapes separators, set {_ESCAPE}."
    for quote, source in (("'", '"\'"'), ('"', "'\"'")):
        if _fits(text, layout._replace(quote=quote)):
            return f"If {quote} is the quote in this file, set {setting('quote', source)}."
    advice = f"Put quotes around a cell that holds {layout.separator!r}."
    if layout.lacks_names:
        if len(row) == width + 1 and text.startswith('"'):
            labelled = setting("header", repr(list(distinct(["row", *names], width + 1))))
            return f"If each row starts with a label, as R writes them, set {labelled}."
        advice += ' If the header lacks a name, list them all under "header" in DIALECT.'
    if not re.search(r"\d", "".join(row)):
        advice += " If this row is the header, name its columns in COLUMNS."
    return advice


def _fits(text: str, layout: CsvLayout) -> bool:
    try:
        return len(next(layout.reader([text]))) == len(layout.names)
    except (csv.Error, ValueError):  # A character cannot have two meanings.
        return False
