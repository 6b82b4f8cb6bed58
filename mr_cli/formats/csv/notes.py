"""The `#` lines at the top of a file: mostly comments, but the last may hold the header."""

import re
from collections.abc import Sequence

from mr_cli.formats.csv.dialect import Dialect, setting
from mr_cli.formats.csv.layout import Layout
from mr_cli.formats.csv.shape import Sampled, sample, stands_out, starts_with_values
from mr_cli.formats.model import BadFileError, RefusedError

_is_loose = re.compile(r"#+\s").match  # As a comment is written, unlike `#id` or `#ff0000`.
_fields = re.compile(r"#fields[:\t]\s*(\S.*)", re.IGNORECASE).match
_has_word = re.compile(r"[^\W_]").search


def count_notes(lines: Sequence[str], dialect: Dialect) -> int:
    """How many lines come before the first that is neither blank nor marked."""
    mark = "#" if dialect.comment is None and dialect.header is not True else dialect.comment
    if not mark:
        return 0
    for at, line in enumerate(lines):
        if line.strip() and not line.startswith(mark):
            return at
    # With nothing else in the file, the mark may be how each row starts.
    return len(lines) if dialect.comment or any(map(_is_loose, lines)) else 0


def log_fields(notes: Sequence[str]) -> tuple[str, ...]:
    """The names in the `#Fields:` line of a W3C or Zeek log."""
    found = next(filter(None, map(_fields, reversed(notes))), None)
    return tuple(found[1].replace(",", " ").split()) if found else ()


def check_fields(comment: str, layout: Layout, line: int) -> None:
    """A server whose logging is changed goes on in the same file, under a new `#Fields:` line."""
    if layout.doubts_header and log_fields([comment]) not in ((), layout.names):
        raise RefusedError(
            "the log's fields change here, so later rows would get the wrong names. "
            "Cut the file in two above this line.",
            line,
        )


def as_rows(notes: Sequence[str], layout: Layout) -> list[Sampled]:
    """Each note is split on its own, so that a stray quote in one cannot reach the next."""
    return [
        row._replace(start=at, end=at + 1)
        for at, note in enumerate(notes)
        if _has_word(note)
        for row in sample([note], layout)
    ]


def first_row_among(notes: Sequence[str], layout: Layout, width: int) -> int:
    """Where the rows begin, if the last notes are rows that happen to start with `#`."""
    start = len(notes)
    for row in reversed(() if layout.comment else as_rows(notes, layout)):
        fits = len(row.cells) <= width <= row.width or (layout.ragged and row.width > 1)
        if _is_loose(notes[row.start]) or not fits:
            break
        start = row.start
    return start


def header_among(notes: Sequence[str], layout: Layout, rows: list[Sampled]) -> Sampled | None:
    """The note that heads these rows, unless their own first row does."""
    width = max(len(row.cells) for row in rows)
    found = as_rows(notes, layout)
    if not found or (width == 1 and (len(found) > 1 or _is_loose(notes[found[0].start]))):
        return None
    start = first_row_among(notes, layout, width)
    note = next((row for row in found if row.start == start), found[-1])
    if len(note.cells) != width and note.width != rows[0].width:
        return None
    if starts_with_values([note, *rows]) or (note.prose and not rows[0].prose):
        return None
    loose, words = bool(_is_loose(notes[note.start])), stands_out(rows)
    if not starts_with_values(rows):
        if (loose and words) or (layout.comment and (loose or words)):
            return None
        if loose or words:
            raise BadFileError(
                "this could be the header, or a comment above the header on line "
                f"{rows[0].start + 1}. Name the columns in COLUMNS or, if it is a comment, set "
                + setting("comment", '"#"')
                + ".",
                note.start + 1,
            )
    if layout.comment:
        names = [note.cells[0].removeprefix(layout.comment).strip(), *note.cells[1:]]
        raise BadFileError(
            f'this comment seems to be the header. If it is, add "header": {names} to DIALECT; '
            'if the next row is, add "header": True.',
            note.start + 1,
        )
    return note
