"""What a file's name says about its log and its age."""

import os
import re
from collections.abc import Container
from typing import NamedTuple

from mr_cli.formats.compressed import EXTENSIONS

_COMPRESSED = f"(?i:{'|'.join(map(re.escape, [*EXTENSIONS, '.zip']))})"
_DATE = r"(?:(?:19|20)\d\d[-_.]?(?:0\d|1[0-2])(?:[-_.]?[0-3]\d(?:[-_.T]?\d++)*)?|1\d{9})"
_EXTENSION = r"(?P<extension>\.[A-Za-z]+)"
_DATED = re.compile(rf"(?s)(?P<stem>.+?)[-_.](?P<mark>{_DATE}){_EXTENSION}?")
_DAY_FIRST = re.compile(r"(?s)(.+?)[-_.]([0-3]\d)[-_.]?([0-3]\d)[-_.]?(20\d\d)")
_NUMBERED = re.compile(rf"(?s)(?P<stem>.+)\.(?P<mark>\d{{1,4}}|old){_EXTENSION}?")
_NUMBER = re.compile(r"\d+")
_LONG_NUMBER = re.compile(r"\d[\da-f]{5,}")  # A time, perhaps in hexadecimal.
_COPY = re.compile(r"(?s)(.+)\.(0[0-9]{6})")

# A file's place among those of its log. The oldest sorts first. The first item is 0 for a numbered
# file, 1 for a dated one, 2 for any other rotation, and 3 for the live file.
Order = tuple[int, ...]
UNNUMBERED: Order = (2,)
LIVE: Order = (3,)


class Rotation(NamedTuple):
    log: str  # The name of the live file.
    order: Order


def unpacked_name(name: str) -> str:
    return re.sub(rf"(?<=.){_COMPRESSED}(?=(\.\d+)?\Z)", "", name)


def rotation_of(name: str, neighbours: Container[str]) -> Rotation:
    """`neighbours` are the names in the file's folder."""
    plain = unpacked_name(name)
    if found := _DATED.fullmatch(plain):
        order = (1, *map(int, re.findall(r"\d+", found["mark"])))
        return Rotation(found["stem"] + (found["extension"] or ""), order)
    if found := _DAY_FIRST.fullmatch(plain):
        return Rotation(found[1], (1, *map(int, found.group(4, 3, 2))))
    if found := _NUMBERED.fullmatch(plain):
        log = found["stem"] + (found["extension"] or "")
        # The numbers in `node.1.log` and `host-10.0.0.1` need not be those of rotations.
        if log in neighbours or not (found["extension"] or log[-1].isdigit()):
            return Rotation(log, (0, 0 if found["mark"] == "old" else -int(found["mark"])))
    return Rotation(plain, LIVE if plain == name else UNNUMBERED)


class NamePattern(NamedTuple):
    """What the names of a log's strays have in common, if they differ only in their numbers."""

    stem: str  # The log's name without its extension, or nothing if they do not begin with that.
    rest: str  # With a slash for each number.


def pattern_of(name: str, stem: str) -> NamePattern:
    plain = unpacked_name(name)
    if stem and plain.startswith(stem):
        return NamePattern(stem, _NUMBER.sub("/", plain.removeprefix(stem)))
    # Without the stem, a short number may well tell one program's log from another's.
    return NamePattern("", _LONG_NUMBER.sub("/", plain))


def stem_of(log: str) -> str:
    return os.path.splitext(os.path.basename(log))[0]


def is_dated(order: Order) -> bool:
    """Whether the name has a date, which unlike a number does not change at the next rotation."""
    return order[0] == 1


def copy_name(log: str, number: int) -> str:
    """A glob that selects a log with its rotations, such as `access.log*`, selects this too."""
    return f"{log}.{number:07}"


def parse_copy_name(name: str) -> tuple[str, int] | None:
    found = _COPY.fullmatch(name)
    return (found[1], int(found[2])) if found else None
