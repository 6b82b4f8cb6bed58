"""COLUMNS: converts cells a column at a time, by the conventions that the file shows."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from operator import itemgetter
from typing import Any

from mr_cli.errors import MrunError
from mr_cli.formats.csv import spellings
from mr_cli.formats.csv.spellings import COMMA, DAY_FIRST, POINT
from mr_cli.formats.model import Columns, RefusedError, quoted

Cells = Sequence[str]
# An index into a cell's two readings, or None where the file shows neither.
Convention = int | None

# Batches searched for evidence. The search goes on past them only to settle a doubtful cell,
# or else a column of whole numbers would have one core parse the whole file.
_SURVEYED = 16
_dashes = itemgetter(slice(4, 8, 3))


class _DoubtError(Exception):
    """A cell has two readings, and nothing decides between them."""


class _Column:
    """A column with the user's own function, which sees every cell once, as it is."""

    def __init__(self, name: str, kind: Callable[[Any], object]) -> None:
        self.name = name
        self.kind: Any = kind

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        return self.kind(cell)

    def read_plain(self, cells: Cells, convention: Convention, separator: str) -> list[Any] | None:
        """What `read` would give for each cell, if there is a quick way that is sure to agree."""
        return None

    def why(self, error: Exception) -> str:
        return f"cannot be converted ({type(error).__name__}: {error})."


class _Known(_Column):
    """A column of a type whose spellings we know."""

    def __init__(self, name: str, kind: Callable[[Any], object]) -> None:
        super().__init__(name, kind)
        # The values are immutable, so cells can share them.
        self.read = lru_cache(maxsize=1 << 14)(self.read)  # type: ignore[method-assign]

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        value = (
            spellings.BOOLEANS.get(cell.strip().lower())
            if self.kind is bool
            else spellings.time_of_day(cell)
        )
        if value is None:
            raise ValueError("is not true or false" if self.kind is bool else "is not a time")
        return value

    def why(self, error: Exception) -> str:
        return f"{error}. Correct it, or give the column a function of your own in COLUMNS."


class _TwoWay(_Known, ABC):
    """A column whose cells can be written by either of two conventions."""

    noun: str
    styles: tuple[str, str]
    readings: Callable[[str], tuple[Any, Any]]

    @abstractmethod
    def telling(self, cells: Cells) -> bool:
        """False if these cells plainly say nothing about the convention."""

    @abstractmethod
    def assumed(self, cell: str, separator: str) -> Convention:
        """The convention that goes without saying for a cell with two readings, if any."""

    @abstractmethod
    def remedy(self, cell: str) -> str:
        """What to put in COLUMNS to settle a doubtful cell."""

    def evidence(self, cells: Cells, separator: str) -> tuple[Convention, bool]:
        """The convention of the first cell with one reading; whether any is left in doubt."""
        doubt = False
        for cell in dict.fromkeys(cells) if self.telling(cells) else ():
            first, second = self.readings(cell.strip())
            if (first is None) != (second is None):
                return int(first is None), False
            doubt = doubt or (first != second and self.assumed(cell, separator) is None)
        return None, doubt

    def choose(self, cell: str, convention: Convention, separator: str) -> Any:
        first, second = both = self.readings(cell)
        if first is None and second is None:
            raise ValueError(f"is not {self.noun}")
        if convention is None:
            if first is None or second is None or first == second:
                return second if first is None else first
            if (convention := self.assumed(cell, separator)) is None:
                raise _DoubtError(f"could have {' or '.join(self.styles)}. {self.remedy(cell)}")
        if both[convention] is None:
            own, usual = self.styles[1 - convention], self.styles[convention]
            raise ValueError(f"has {own}, but other cells have {usual}")
        return both[convention]


class _Number(_TwoWay):
    noun = "a number"
    styles = ("a decimal point", "a decimal comma")
    readings = staticmethod(spellings.numbers)

    def telling(self, cells: Cells) -> bool:
        joined = "".join(cells)
        return "." in joined or "," in joined

    def assumed(self, cell: str, separator: str) -> Convention:
        # Semicolons are how spreadsheets make room for decimal commas.
        return POINT if separator != ";" and ("," not in cell or self.kind is int) else None

    def remedy(self, cell: str) -> str:
        mark, kind = "," if "," in cell else ".", self.kind.__name__
        decimal = 'text.replace(",", ".")' if mark == "," else "text"
        return (
            f"If {mark!r} marks thousands, give the column "
            f'lambda text: {kind}(text.replace("{mark}", "")) in COLUMNS; if it marks decimals, '
            f"lambda text: {'float' if self.kind is int else kind}({decimal})."
        )

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        cell = cell.strip()
        if plain := self.read_plain([cell], convention, separator):
            return plain[0]
        if convention is None and separator != ";" and spellings.numbers(cell)[POINT] is None:
            # Cells like 1.234 may have been taken for decimals by now.
            self.choose(cell, None, separator)
            raise _DoubtError(f"is the first with a decimal comma. {self.remedy(cell)}")
        text = self.choose(cell, convention, separator)
        if self.kind is not int:
            return self.kind(text)
        if (exact := Decimal(text)) != int(exact):
            raise ValueError("is not a whole number")
        return int(exact)

    def read_plain(self, cells: Cells, convention: Convention, separator: str) -> list[Any] | None:
        joined = "".join(cells)
        pointed = convention == POINT or (convention is None and separator != ";")
        if "_" in joined or ("." in joined and not pointed):
            return None
        if convention == COMMA and "," in joined:
            cells = [cell.replace(",", ".") for cell in cells]
        return _parsed(self.kind, cells)


class _Moment(_TwoWay):
    noun = "a date"
    styles = ("the day first", "the month first")
    readings = staticmethod(spellings.moments)

    def telling(self, cells: Cells) -> bool:
        # Only 2026-04-03 and its like are safe: some Unix times pass for compact ISO timestamps.
        return not set(map(_dashes, filter(None, cells))) <= {"--"}

    def assumed(self, cell: str, separator: str) -> Convention:
        return DAY_FIRST if "." in cell.strip()[:3] else None

    def remedy(self, cell: str) -> str:
        day, _, clock = cell.partition(" ")
        mark = "/" if "/" in day else "-"
        year = "%Y" if len(day.rpartition(mark)[2]) >= 4 else "%y"
        hours = ":".join(["%H", "%M", "%S"][: clock.count(":") + 1])
        if clock.lower().endswith("m"):
            hours = hours.replace("%H", "%I") + " %p"
        form = f"%d{mark}%m{mark}{year}" + (f" {hours}" if clock else "")
        return (
            f'Give the column lambda text: datetime.strptime(text, "{form}")'
            f"{'.date()' * (self.kind is date)} in COLUMNS, with %m first if the month is."
        )

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        cell = cell.strip()
        if plain := self.read_plain([cell], convention, separator):
            return plain[0]
        moment = self.choose(cell, convention, separator)
        return moment.date() if self.kind is date else moment

    def read_plain(self, cells: Cells, convention: Convention, separator: str) -> list[Any] | None:
        if self.telling(cells):
            if convention is None or self.kind is date:
                return None
            return _parsed(lambda cell: spellings.timestamp(cell, convention), cells)
        if self.kind is datetime:
            return _parsed(datetime.fromisoformat, cells)
        return _parsed(date.fromisoformat, cells) or _parsed(_day_of_timestamp, cells)


def _day_of_timestamp(cell: str) -> date:
    return datetime.fromisoformat(cell).date()


def _parsed(parse: Callable[[str], object], cells: Cells) -> list[Any] | None:
    try:
        if all(cells):
            return list(map(parse, cells))
        return [parse(cell) if cell else None for cell in cells]
    except (ValueError, ArithmeticError):
        return None


_CLASSES: list[tuple[tuple[type, ...], type[_Column]]] = [
    ((int, float, Decimal), _Number),
    ((date, datetime), _Moment),
    ((bool, time), _Known),
]


class Converter:
    def __init__(self, columns: Columns) -> None:
        self._columns = [
            next((made for kinds, made in _CLASSES if kind in kinds), _Column)(name, kind)
            for name, kind in columns.items()
        ]
        self._two_way = {
            at: column for at, column in enumerate(self._columns) if isinstance(column, _TwoWay)
        }

    def settle(self, batches: Iterable[Sequence[Cells]], separator: str) -> tuple[Convention, ...]:
        """Each column's convention: the one it shows first, or else the one its like agree on."""
        shown: dict[int, int] = {}
        doubtful = set()
        for count, batch in enumerate(batches if self._two_way else (), 1):
            for at, column in self._two_way.items():
                if at not in shown:
                    convention, doubt = column.evidence(batch[at], separator)
                    if convention is not None:
                        shown[at] = convention
                    elif doubt:
                        doubtful.add(at)
            if len(shown) == len(self._two_way):
                break
            if count >= _SURVEYED and all(self._of(at, shown) is not None for at in doubtful):
                break
        return tuple([self._of(at, shown) for at in range(len(self._columns))])

    def _of(self, at: int, shown: dict[int, int]) -> Convention:
        if at in shown or at not in self._two_way:
            return shown.get(at)
        kind = type(self._columns[at])
        others = {shown[other] for other in shown if type(self._columns[other]) is kind}
        return others.pop() if len(others) == 1 else None

    def convert(
        self,
        batch: Sequence[Cells],
        lines: Sequence[int],
        conventions: Sequence[Convention],
        separator: str,
        faults: dict[int, str],
    ) -> list[Sequence[Any]]:
        """The values of each column. Why a row has none goes into `faults`, by line."""
        return [
            cells
            if column.kind is str
            else column.read_plain(cells, convention, separator)
            or _one_by_one(column, cells, lines, convention, separator, faults)
            for column, cells, convention in zip(self._columns, batch, conventions)
        ]


def _one_by_one(
    column: _Column,
    cells: Cells,
    lines: Sequence[int],
    convention: Convention,
    separator: str,
    faults: dict[int, str],
) -> list[object]:
    values: list[object] = []
    read = column.read
    for cell in cells:
        try:
            values.append(read(cell, convention, separator) if cell.strip() else None)
        except (OSError, MemoryError, MrunError):
            raise
        except Exception as error:
            subject, line = f"{quoted(cell)} in column {column.name!r}", lines[len(values)]
            if isinstance(error, _DoubtError):
                raise RefusedError(f"{subject} {error}", line) from None
            faults.setdefault(line, f"{subject} {column.why(error)}")
            values.append(None)
    return values
