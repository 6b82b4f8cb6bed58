"""Which of a workbook's styles show a number as a date or a time."""

import re
from typing import Literal
from xml.etree.ElementTree import Element

Shown = Literal["date", "time"]

# The formats that a workbook need not spell out, reduced to what tells their kind.
_BUILT_IN = {14: "d", 15: "d", 16: "d", 17: "y", 22: "d"} | dict.fromkeys(
    (18, 19, 20, 21, 45, 46, 47), "s"
)
# Quoted or escaped text, padding, and brackets other than those of a duration such as `[h]`.
_TEXT = re.compile(r'"[^"]*"|[\\_*].|\[(?![hms]+\])[^\]]*\]')


def date_styles(styles: Element) -> dict[bytes, Shown]:
    """What each such style shows, by the number with which a cell names it."""
    codes = {str(number): code for number, code in _BUILT_IN.items()}
    for format in styles.iterfind("{*}numFmts/{*}numFmt"):
        codes[format.get("numFmtId", "")] = format.get("formatCode", "")
    return {
        b"%d" % at: shown
        for at, style in enumerate(styles.iterfind("{*}cellXfs/{*}xf"))
        if (shown := _shown(codes.get(style.get("numFmtId", "0"), "")))
    }


def _shown(code: str) -> Shown | None:
    letters = _TEXT.sub("", code.lower()).partition(";")[0]
    if re.search("[dy]|mmm", letters):
        return "date"
    if re.search(r"[hs]|\[m", letters):
        return "time"
    return "date" if "m" in letters else None
