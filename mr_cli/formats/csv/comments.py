"""The `#` lines at the top of a file: mostly comments, but the last may hold the header."""

import re
from collections.abc import Iterator, Sequence

from mr_cli.formats.csv.dialect import Dialect, setting
from mr_cli.formats.csv.layout import CsvLayout
from mr_cli.formats.csv.shape import Sampled, sample, stands_out, starts_with_values
from mr_cli.formats.model import BadFileError, RefusedError

_is_spaced = re.compile(r"#+\s").match  # A space follows the `#`, unlike in `#id` or `#ff0000`.
_fields = re.compile(r"#fields[:\t]\s*(\S.*)", re.IGNORECASE).match
_fields_lines = re.compile(rb"#(?<![^\r\n]#)(?i:fields)[:\t][^\r\n]*").finditer
_has_word = re.compile(r"[^\W_]").search


def count_at_top(lines: Sequence[str], dialect: Dialect) -> int:
    """How many lines at the top are blank or start with the comment mark."""
    mark = "#" if dialect.comment is None and dialect.header is not True else dialect.comment
    if not mark:
        return 0
    for at, line in enumerate(lines):
        if line.strip() and not line.startswith(mark):
            return at
    # If every line starts with `#`, they may all be rows, as in a list of colours.
    return len(lines) if dialect.comment or any(map(_is_spaced, lines)) else 0


def log_fields(comments: Sequence[str]) -> tuple[str, ...]:
    """The names in the `#Fields:` line of a W3C or Zeek log."""
    found = next(filter(None, map(_fields, reversed(comments))), None)
    return tuple(found[1].replace(",", " ").split()) if found else ()


def later_fields(data: bytes, end: int) -> Iterator[tuple[int, tuple[str, ...]]]:
    """The offset and the names of each `#Fields:` line in a log's first `end` bytes."""
    for found in _fields_lines(data, 0, end):
        if names := log_fields([found[0].decode(errors="replace")]):
            yield found.start(), names


def check_fields(comment: str, layout: CsvLayout, line: int) -> None:
    """Refuse a `#Fields:` line with new names, which a server writes when its logging changes."""
    if layout.doubts_header and log_fields([comment]) not in ((), layout.names, layout.header):
        advice = "Cut the file in two above this line."
        if layout.log:
            advice = "Name those that the job needs in COLUMNS."
        raise RefusedError(
            f"the log's fields change here, so later rows would get the wrong names. {advice}",
            line,
        )


def as_rows(comments: Sequence[str], layout: CsvLayout) -> list[Sampled]:
    """The comments as rows. Each is parsed alone, so that a stray quote cannot join two."""
    return [
        row._replace(start=at, end=at + 1)
        for at, comment in enumerate(comments)
        if _has_word(comment)
        for row in sample([comment], layout)
    ]


def first_row_among(comments: Sequence[str], layout: CsvLayout, width: int) -> int:
    """Where the rows begin, if the last comments are rows that happen to start with `#`."""
    start = len(comments)
    for row in reversed(() if layout.comment else as_rows(comments, layout)):
        fits = len(row.cells) <= width <= row.width or (layout.ragged and row.width > 1)
        if _is_spaced(comments[row.start]) or not fits:
            break
        start = row.start
    return start


def header_among(comments: Sequence[str], layout: CsvLayout, rows: list[Sampled]) -> Sampled | None:
    """The comment that is the header of these rows, or None if their first row is."""
    width = max(len(row.cells) for row in rows)
    found = as_rows(comments, layout)
    if not found or (width == 1 and (len(found) > 1 or _is_spaced(comments[found[0].start]))):
        return None
    start = first_row_among(comments, layout, width)
    comment = next((row for row in found if row.start == start), found[-1])
    if len(comment.cells) != width and comment.width != rows[0].width:
        return None
    if starts_with_values([comment, *rows]) or (comment.prose and not rows[0].prose):
        return None
    spaced, words = bool(_is_spaced(comments[comment.start])), stands_out(rows)
    if not starts_with_values(rows):
        if (spaced and words) or (layout.comment and (spaced or words)):
            return None
        if spaced or words:
            raise BadFileError(
                "this could be the header, or a comment above the header on line "
                f"{rows[0].start + 1}. Name the columns in COLUMNS or, if it is a comment, set "
                + setting("comment", '"#"')
                + ".",
                comment.start + 1,
            )
    if layout.comment:
        names = [comment.cells[0].removeprefix(layout.comment).strip(), *comment.cells[1:]]
        raise BadFileError(
            f'this comment seems to be the header. If it is, add "header": {names} to DIALECT; '
            'if the next row is, add "header": True.',
            comment.start + 1,
        )
    return comment
