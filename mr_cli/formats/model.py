"""What the engine and every format agree on."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from operator import length_hint
from typing import Any, NamedTuple, TypeVar

from mr_cli.base.errors import UnreadableError

T = TypeVar("T")

MANY_RECORDS = ("lines", "jsonl", "csv", "parquet", "xlsx")
THIS_INPUT = '"<this input>"'  # A placeholder in messages, which `advised` fills in.
_LONGEST_QUOTED = 60  # Characters of a cell or name that a message shows.

Columns = Mapping[str, Callable[[str], object]]
# Records, a chunk at a time, so that no code of ours has to run for each record.
RecordChunks = Iterator[Iterable[object]]
# Is called with the line of a bad record and the reason. It raises, or returns to skip the record.
Bad = Callable[[int | None, str], None]
# Takes an offset and a length, and gives fewer bytes only at the end of the data.
Peek = Callable[[int, int], bytes]
# Takes bytes and a length, and gives where the next record starts from there on, or their end.
Starts = Callable[[bytes, int], int]


class Reading(NamedTuple):
    """The settings of a job that decide what its records are."""

    format: str
    encoding: str | Mapping[str, str] = "utf-8"  # One for all inputs, or one for each glob.
    columns: Columns | None = None
    encoding_errors: str = "strict"
    record_start: str | re.Pattern[str] | None = None
    dialect: Mapping[str, Any] | None = None
    # If given, a record may lack any other field. Its faults stay just as they are.
    fields: frozenset[str] | None = None


class Split(NamedTuple):
    """Consecutive whole records of one file.

    Splits with one digest and one context have the same records, whatever their files are named.
    """

    offset: int  # In the file or, if spooled, in the unpacked stream. For Parquet, the row group.
    length: int
    first_line: int  # The row number, for Parquet.
    digest: bytes
    context: tuple[Any, ...]  # What else decides its records, as values that `marshal` can store.
    # Its bytes were unpacked or decoded, so they cannot be read from the file again. The worker
    # that cuts the file writes them to a segment, for the worker that maps them.
    spooled: bool
    # It is all of a small file, unpacked. No other split has a byte-order mark or a CSV header.
    whole: bool = False
    anchor: tuple[int, int] = (0, 0)  # How its end was chosen: see `anchors.Anchor`.


class BadFileError(Exception):
    """Bytes that cannot be unpacked, decoded or parsed.

    If the whole file is one record, that is a bad record. Otherwise the run fails.
    """

    def __init__(self, reason: str, line: int | None = None) -> None:
        self.reason = reason
        self.line = line

    def of(self, name: str) -> UnreadableError:
        where = f"{name}:{self.line}" if self.line else name
        return UnreadableError(f"{where}: {advised(self.reason, name)}")


class RefusedError(BadFileError):
    """A limit, an ambiguity or a wrong FORMAT, which is never skipped."""


@contextmanager
def named(name: str) -> Iterator[None]:
    """Put the input's name on any `BadFileError` that is raised inside."""
    try:
        yield
    except BadFileError as error:
        raise error.of(name) from None


def advised(reason: str, name: str) -> str:
    """The reason with a glob for this input in place of `THIS_INPUT`.

    Reasons are stored without the name, since they are reused if the input is renamed.
    """
    if THIS_INPUT not in reason:
        return reason
    import glob
    import json

    pattern = "./" * name.startswith("!") + glob.escape(name)
    return reason.replace(THIS_INPUT, json.dumps(pattern, ensure_ascii=False))


class Cursor:
    """Counts records, and finds the current one's line from how much of its iterator is left."""

    def __init__(self) -> None:
        self.count = 0
        self._lines: Sequence[int] = ()
        self._rest: Iterator[object] = iter(())

    def follow(self, items: Sequence[T], lines: Sequence[int]) -> Iterator[T]:
        """Iterate over `items`, which become one record each and start on `lines`."""
        self.count += len(items)
        self._lines = lines
        self._rest = rest = iter(items)
        return rest

    def line(self) -> int | None:
        taken = len(self._lines) - length_hint(self._rest)
        return self._lines[taken - 1] if taken else None


def quoted(text: str) -> str:
    """A cell or name as messages show it."""
    return repr(text if len(text) <= _LONGEST_QUOTED else text[: _LONGEST_QUOTED - 3] + "...")


def in_sheet(title: str, reason: str) -> str:
    """The reason, with the title of its sheet if that is not empty."""
    return f"in the sheet {quoted(title)}, {reason}" if title else reason
