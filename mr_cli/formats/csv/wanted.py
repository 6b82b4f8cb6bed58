"""Finds the names of COLUMNS in a file, and says what to do where they are not found."""

from collections.abc import Sequence
from typing import NamedTuple

from mr_cli.base.errors import suggestion
from mr_cli.formats.csv.dialect import setting
from mr_cli.formats.csv.layout import NO_SEPARATOR
from mr_cli.formats.csv.row import distinct, first_few, listed, matches, normalized
from mr_cli.formats.csv.shape import FIRST_IS_HEADER, Candidate, Sampled, Samples
from mr_cli.formats.model import BadFileError, quoted

_NAMES_SUGGESTED = 40  # The most that a message spells out.


class Wanted(NamedTuple):
    """The names in COLUMNS."""

    names: tuple[str, ...] = ()
    required: tuple[str, ...] = ()


class MissingColumnError(BadFileError):
    """A table lacks a column that the job requires."""


def by_names(samples: Samples, wanted: Wanted) -> tuple[Candidate | None, bool]:
    """The table whose header has the most names of COLUMNS, and whether it has all required."""
    sought, required = set(map(normalized, wanted.names)), set(map(normalized, wanted.required))
    scored = []
    for separator, rows in samples.items():
        for at, row in enumerate(rows):
            names = {*map(normalized, row.cells), *map(normalized, distinct(row.cells, row.width))}
            if common := sought & names:
                found = required <= common, len(common)
                scored.append((found, -row.start, row.width, separator, at))
    if not scored:
        return None, False
    found, _, width, separator, at = max(scored)
    if width == 1 and NO_SEPARATOR in samples:
        # A title of one word may equal a column's name, so prefer a row of several cells.
        wider = [score for score in scored if score[0] == found and score[2] > 1]
        alone = [score for score in scored if score[3] == NO_SEPARATOR]
        _, _, _, separator, at = max(wider or alone or scored)
    return Candidate(separator, samples[separator][at:]), found[0]


def check_wanted(
    wanted: Wanted, cells: Sequence[str], names: tuple[str, ...], line: int | None
) -> None:
    for name in wanted.names:
        places = matches(name, names) or matches(name, cells)
        if len(places) > 1:
            raise BadFileError(
                f"more than one column is named {quoted(name)}. "
                f"In COLUMNS, call it {' or '.join(quoted(names[at]) for at in places)}.",
                line,
            )
    if not (missing := [name for name in wanted.required if not matches(name, names)]):
        return
    words = names[0].split() if len(names) == 1 else ()
    if all(matches(name, words) for name in missing):
        advice = "If spaces separate the cells, set " + setting("separator", '" "') + "."
    elif len(missing) == len(wanted.names) and line:
        advice = f"Change COLUMNS or, if the file has no header, set {_naming(wanted, len(cells))}."
    else:
        advice = (
            "Change COLUMNS. A column that some files lack needs a type with `| None`, "
            f"as in {quoted(missing[0])}: str | None."
        )
    raise MissingColumnError(
        f"there is no column {listed(missing)}. The columns are {listed(cells)}."
        f"{suggestion(missing[0], list(names))} {advice}",
        line,
    )


def no_header(rows: list[Sampled], wanted: Wanted) -> BadFileError:
    cells, width = rows[0].cells, max(len(row.cells) for row in rows)
    return (MissingColumnError if wanted.required else BadFileError)(
        f"this file seems to have no header: {first_few(cells)} "
        f"looks like a row of values. Name all its columns in order, as in "
        f"{_naming(wanted, width)}. If this row is the header, set {FIRST_IS_HEADER}.",
        rows[0].start + 1,
    )


def _naming(wanted: Wanted, width: int) -> str:
    if width > _NAMES_SUGGESTED and len(wanted.names) != width:
        return setting("header", f'["column_%d" % (at + 1) for at in range({width})]')
    numbered = [f"column_{at + 1}" for at in range(width)]
    names = wanted.names if len(wanted.names) == width else numbered
    return setting("header", repr(list(names)))
