"""Tells that a row is the header again, as after `cat *.csv`."""

from collections.abc import Sequence
from functools import lru_cache

from mr_cli.formats.csv.dialect import setting
from mr_cli.formats.csv.layout import CACHED_HEADERS, CsvLayout
from mr_cli.formats.model import RefusedError

# What differs between two exports of one header, besides letter case. After a byte-order mark,
# a cell keeps its quotes.
IGNORED = " \t\r\n\xa0\ufeff_-#\"'"
# Cells that are longer than this on average are prose. Passing over those too long to be a name
# takes two thirds off reading a file whose first column is prose.
_PROSE_LENGTH = 40
_WITHOUT_IGNORED = dict.fromkeys(map(ord, IGNORED))


@lru_cache(maxsize=CACHED_HEADERS)
def bare_names(header: tuple[str, ...]) -> list[str]:
    """The names in lower case, without the IGNORED characters."""
    return list(map(_bare, header))


@lru_cache(maxsize=CACHED_HEADERS)
def first_named(header: tuple[str, ...]) -> int:
    """The place of the column in which a repeated header is looked for."""
    return next((at for at, name in enumerate(bare_names(header)) if name), 0)


def has_a_name(cells: Sequence[str], header: tuple[str, ...]) -> bool:
    """Whether any cell is one of the header's names. If none is, no row needs `is_header`."""
    joined = "\0".join(cells)
    if len(joined) > _PROSE_LENGTH * len(cells):
        longest = _longest(header)
        joined = "\0".join([cell for cell in cells if len(cell.strip()) <= longest])
    for character in IGNORED:
        joined = joined.replace(character, "")
    joined = f"\0{joined.lower()}\0"
    return any(name in joined and f"\0{name}\0" in joined for name in bare_names(header) if name)


def is_header(row: list[str], layout: CsvLayout, line: int) -> bool:
    """Whether the row repeats the header. A changed header raises, or later rows would be wrong."""
    names, first = bare_names(layout.header), first_named(layout.header)
    cell = "".join(row[first : first + 1]).strip()
    if not (lead := _bare(cell)) or lead not in names or len(cell) > _longest(layout.header):
        return False
    cells = list(map(_bare, row[: len(names)]))
    used = max(at for at, cell in enumerate(cells, 1) if cell)
    if cells == names or (used > 1 and cells[:used] == names[:used]):
        return True
    if sorted(cells) == sorted(names):
        raise RefusedError(
            "this is the header again, but in another order. Give each table its own file.", line
        )
    shared = len(set(filter(None, map(_bare, row))).intersection(names))
    if layout.doubts_header and lead == names[first] and 2 * shared > len(names) > 1:
        raise RefusedError(
            "this looks like the header again, but with other columns. Give each table its own "
            f"file or, if this row is data, set {setting('header', 'True')}.",
            line,
        )
    return False


@lru_cache(maxsize=CACHED_HEADERS)
def _longest(header: tuple[str, ...]) -> int:
    """A bound on a repeated name's length, with room for quotes and other IGNORED characters."""
    return 2 * max(map(len, header), default=0) + 4


def _bare(cell: str) -> str:
    return cell.translate(_WITHOUT_IGNORED).lower()
