"""The usual spellings of numbers, dates, times and booleans.

A cell has two readings, one by each convention: decimal point or comma, day or month first.
A reading that makes no sense is None.
"""

import re
from datetime import date, datetime, time
from functools import lru_cache

POINT, COMMA = 0, 1
# Some cell has a decimal comma, but DIALECT does not state that, and the separator is no semicolon.
# The cell may be mistyped, so any other that has two readings is refused.
UNSURE_COMMA = 2
DAY_FIRST, MONTH_FIRST = 0, 1
CACHED_CELLS = 1 << 14  # The size of each cache of parsed cells: every day of 44 years.

BOOLEANS = {
    **dict.fromkeys(("true", "t", "yes", "y", "on", "1", "1.0"), True),
    **dict.fromkeys(("false", "f", "no", "n", "off", "0", "0.0"), False),
}

# Other minus signs, full-width marks, and the spaces and apostrophes that group digits.
_PLAIN = str.maketrans("\u2212\u2013\uff0d\uff0e\uff0c\xa0\u202f\u2009'\u2019", "---.,     ")
_SIGNED = re.compile(
    r"(?P<open>\()?(?P<sign>[-+]?)(?:[$€£¥₹] ?(?P<inner>-)?)?(?P<digits>[\d., ]*\d[.,]?)"
    r"(?P<power>[eE][-+]?\d{1,3})?(?: ?[$€£¥₹])?(?P<after>-)?(?(open)\))"
).fullmatch
_GROUPED = r"\d*|[1-9]\d{0,2}(?:(?:G\d{3})+|(?: \d{3})+)"
_WITH_POINT = re.compile(
    "(" + _GROUPED.replace("G", ",") + r"|[1-9]\d?(?:,\d\d)+,\d{3})(?:\.(\d*))?"
).fullmatch
_WITH_COMMA = re.compile("(" + _GROUPED.replace("G", r"\.") + r")(?:,(\d*))?").fullmatch

_MONTH_NAMES = (
    "january february march april may june july august september october november december"
)
_MONTHS = {
    spelling: number
    for number, name in enumerate(_MONTH_NAMES.split(), 1)
    for spelling in (name, name[:3], name[:4])
}
_DAY, _YEAR = r"(?P<day>\d\d?)(?:st|nd|rd|th|\.)?", r"(?P<year>\d{4}|\d\d)"
_DATES = [
    re.compile(
        rf"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?{form}"
        r"(?:(?:t|:|,? +(?:at )?)(?P<time>\d.*))?"
    ).fullmatch
    for form in (
        # 24-01-31 could start with the year, so dashes need all four of its digits.
        rf"(?P<day>\d\d?)([/.]|-(?=\d+-\d{{4}})) ?(?P<either>\d\d?)\2 ?{_YEAR}",
        r"(?P<year>\d{4})([-/.])(?P<month>\d\d?|[a-z]+)\2(?P<day>\d\d?)",
        r"(?P<year>(?:19|20)\d\d)(?P<month>\d\d)(?P<day>\d\d)",
        rf"{_DAY}[-/ ]?(?P<month>[a-z]+)\.?,?[-/ ]?{_YEAR}",
        rf"(?P<month>[a-z]+)\.?[-/ ]+{_DAY}[-/, ]+{_YEAR}",
    )
]
_TIME = re.compile(
    r"(\d\d?)(:\d\d(?::\d\d(?:[.,]\d+)?)?|\d{4}|(?= ?[ap]))(?: ?([ap])\.?m\.?)?"
    r" ?(?:(z|utc|gmt)|(?:utc|gmt)?([-+]\d\d(?::?\d\d)?))?"
).fullmatch


def numbers(cell: str) -> tuple[str | None, str | None]:
    """A number as Python spells it, read with a decimal point and with a decimal comma."""
    found = _SIGNED(cell.translate(_PLAIN))
    if not found:
        return None, None
    opened, sign, inner, digits, power, after = found.groups("")
    signs = opened + sign + inner + after
    if len(signs) > 1:
        return None, None
    sign = "-" if signs.strip("+") else ""
    point, comma = (
        parts
        and sign
        + parts[1].replace(",", "").replace(".", "").replace(" ", "")
        + (f".{parts[2]}" if parts[2] else "")
        + power
        for parts in (_WITH_POINT(digits), _WITH_COMMA(digits))
    )
    return point, comma


def datetimes(cell: str) -> tuple[datetime | None, datetime | None]:
    """A date or timestamp, read with the day first and with the month first.

    dateutil would not do: it fills in missing parts from today's date, and knows only local zones.
    """
    cell = " ".join(cell.lower().split())
    found = next(filter(None, (form(cell) for form in _DATES)), None)
    if not found or (clock := time_of_day(found["time"]) if found["time"] else time()) is None:
        return None, None
    year, day = int(found["year"]), int(found["day"])
    if len(found["year"]) == 2:
        year += 1900 if year >= 69 else 2000  # As strptime does.
    if "either" in found.re.groupindex:
        other = int(found["either"])
        return _datetime(year, other, day, clock), _datetime(year, day, other, clock)
    month = found["month"]
    only = _datetime(year, int(month) if month.isdecimal() else _MONTHS.get(month, 0), day, clock)
    return only, only


def timestamp(cell: str, convention: int) -> datetime:
    """Read `31/01/2026 12:05` quickly, by caching the day and the time, which each repeat often."""
    day, _, clock = cell.partition(" ")
    found = _day(day)[convention]
    at = time.fromisoformat(clock) if len(clock) == 8 and clock[2::3] == "::" else _clock(clock)
    if found is None or at is None:
        raise ValueError(cell)
    return datetime.combine(found, at)


@lru_cache(maxsize=CACHED_CELLS)
def _day(text: str) -> tuple[datetime | None, datetime | None]:
    return (None, None) if ":" in text or "t" in text.lower() else datetimes(text)


@lru_cache(maxsize=CACHED_CELLS)
def _clock(text: str) -> time | None:
    return time_of_day(text) if text else time()


def _datetime(year: int, month: int, day: int, clock: time) -> datetime | None:
    try:
        return datetime.combine(date(year, month, day), clock)
    except ValueError:
        return None


def time_of_day(cell: str) -> time | None:
    if not (found := _TIME(" ".join(cell.lower().split()))):
        return None
    hours, rest, half, utc, offset = found.groups("")
    hour = int(hours)
    if half:
        if hour > 12:
            return None
        hour = hour % 12 + 12 * (half == "p")
    elif len(hours) == 1 and rest.isdecimal():
        return None
    try:
        return time.fromisoformat(f"{hour:02}{rest}{'Z' if utc else offset}")
    except ValueError:
        return None
