"""CSV rows, and how column names match."""

from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from functools import lru_cache
from typing import Any
from unicodedata import normalize

from mr_cli.formats.csv.layout import CACHED_HEADERS
from mr_cli.formats.model import quoted

_CACHED_NAMES = 4 * CACHED_HEADERS  # A job looks up a few names under each header.
_NAMES_SHOWN = 4  # Enough for a message's reader to recognise a row.


def normalized(name: str) -> str:
    """A name without its case, spaces, dashes and underscores, which differ between exports."""
    plain = normalize("NFKC", name.removeprefix("#") or name).casefold()
    return "".join(plain.replace("_", " ").replace("-", " ").split())


def distinct(header: Sequence[str], width: int) -> tuple[str, ...]:
    """A name for each of `width` columns, so that none hides another.

    Columns with one name become `name_1` and `name_2`. Those without go by their place, as in
    `column_4`, but a single gap within the header keeps its empty name.
    """
    counts, seen, names = Counter(header), Counter[str](), []
    taken = set(header)
    for at in range(width):
        name = header[at] if at < len(header) else ""
        if at >= len(header) or counts[name] > 1:
            seen[name] += 1
            name = f"{name}_{seen[name]}" if name else f"column_{at + 1}"
            while name in taken:
                name += "_"
            taken.add(name)
        names.append(name)
    return tuple(names)


def matches(name: str, names: Sequence[object]) -> list[int]:
    """The positions of `name` among the names: exact matches, or else normalized ones."""
    sought = normalized(name)
    return [at for at, other in enumerate(names) if other == name] or [
        at
        for at, other in enumerate(names)
        if isinstance(other, str) and normalized(other) == sought
    ]


def listed(names: Iterable[object]) -> str:
    return ", ".join(quoted(str(name)) for name in names)


def first_few(names: Sequence[str]) -> str:
    return listed(names[:_NAMES_SHOWN]) + ", ..." * (len(names) > _NAMES_SHOWN)


class ColumnError(KeyError):
    # KeyError would show the message in quotes.
    __str__ = Exception.__str__


@lru_cache(maxsize=_CACHED_NAMES)
def _spelling(name: object, names: tuple[str, ...]) -> str | None:
    found = matches(name, names) if isinstance(name, str) else []
    if len(found) > 1:
        alike = listed(names[at] for at in found)
        raise ColumnError(f"{name!r} could be any of the columns {alike}. Spell it as one of them.")
    return names[found[0]] if found else None


class Row(dict[str, Any]):
    """A dict that also finds a column whatever its case, spaces or underscores."""

    __slots__ = ()

    def __missing__(self, name: str) -> Any:
        spelling = _spelling(name, tuple(self))
        if spelling is None:
            raise ColumnError(f"there is no column {name!r}. The columns are {listed(self)}.")
        return self[spelling]

    def __contains__(self, name: object) -> bool:
        return _has(self, name) or _spelling(name, tuple(self)) is not None

    def get(self, name: str, default: Any = None, /) -> Any:
        return self[name] if _has(self, name) or name in self else default

    def copy(self) -> "Row":
        return Row(self)


_has = dict.__contains__


@lru_cache(maxsize=CACHED_HEADERS)
def row_maker(names: tuple[str, ...], plain: bool) -> Callable[..., dict[str, Any]]:
    """A function from cells to a row. With `dict(zip())`, reading takes a quarter longer."""
    # The names go in as variables, so nothing from the file becomes code.
    scope = {f"name{at}": name for at, name in enumerate(names)}
    cells = ", ".join(f"cell{at}" for at in range(len(names)))
    row = "{" + ", ".join(f"name{at}: cell{at}" for at in range(len(names))) + "}"
    source = f"lambda {cells}: " + (row if plain else f"Row({row})")
    maker: Callable[..., dict[str, Any]] = eval(source, {"Row": Row, **scope})
    return maker
