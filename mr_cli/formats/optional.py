"""What a type such as `float | None` means in COLUMNS, for every format."""

from types import NoneType, UnionType
from typing import Any, Union, get_args, get_origin

# What databases, spreadsheets and statistics programs write for a missing value, in lower case.
MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "#n/a", "#na", "<na>", "nan", "-nan", "nat", "null", "(null)", "\\n"}
    | {"none", "nil", "-", "--", "\u2013", "\u2014", ".", "..", "?"}
)


def unwrap(kind: Any) -> tuple[Any, bool]:
    """The type without `| None`, and whether it had that, which lets the column be absent.

    A union of several types comes back as it is, and so is refused for not being callable.
    """
    if get_origin(kind) in (UnionType, Union):
        others = [member for member in get_args(kind) if member is not NoneType]
        if len(others) == 1:
            return others[0], True
    return kind, False


def is_missing(text: str) -> bool:
    """Whether text stands for None in an optional column of any type but `str`."""
    return text.strip().lower() in MARKS
