"""Reads the cells of a CSV column, by undoing their local spelling for `formats.convert`.

A convention says whether a column has decimal points or commas, or the day or the month first.
DIALECT states it, or else the first cell that can be read in only one way shows it.
"""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from functools import lru_cache
from typing import Any

from mr_cli.formats.convert import Field, are_iso_dates, as_type, parse_at_once, parse_each
from mr_cli.formats.csv import spellings
from mr_cli.formats.csv.dialect import Dialect, setting
from mr_cli.formats.csv.spellings import COMMA, DAY_FIRST, MONTH_FIRST, POINT, UNSURE_COMMA
from mr_cli.formats.optional import is_missing

Cells = Sequence[str]
# One of the constants of `spellings`, such as POINT. None if the file does not show which applies.
Convention = int | None

_may_be_thousands = re.compile(r",\d{3}(?!\d)").search
_has_cents = re.compile(r",\d\d(?!\d)").search
_credit_or_debit = re.compile(r"\d ?[CD]R\.?$", re.IGNORECASE).search
_short_dashed = re.compile(r"^(\d\d?)-(\d\d?)-(\d\d)(?!\d)")


class DoubtError(Exception):
    """A cell has two readings, and nothing decides between them."""


class CellReader:
    """A column with the user's own function, which sees every cell once, as it is."""

    def __init__(self, field: Field, dialect: Dialect) -> None:
        self.field, self.name, self.kind = field, field.name, field.kind
        self.dialect = dialect

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        return self.kind(cell)

    def read_plain(self, cells: Cells, convention: Convention, separator: str) -> list[Any] | None:
        """What `read` would give for each cell, if there is a quick way that is sure to agree."""
        return None

    def why(self, cell: str, error: Exception) -> str:
        return f"cannot be converted ({type(error).__name__}: {error})."


class _BuiltInCells(CellReader):
    """A column of a type whose spellings we know."""

    def __init__(self, field: Field, dialect: Dialect) -> None:
        super().__init__(field, dialect)
        # Cells repeat often, and their values are immutable, so each is read only once.
        self.read = lru_cache(maxsize=spellings.CACHED_CELLS)(self.read)  # type: ignore[method-assign]

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        value = (
            spellings.BOOLEANS.get(cell.strip().lower())
            if self.kind is bool
            else spellings.time_of_day(cell)
        )
        if value is None:
            raise ValueError("is not true or false" if self.kind is bool else "is not a time")
        return value

    def why(self, cell: str, error: Exception) -> str:
        if is_missing(cell):
            typed = f"{self.name!r}: {self.kind.__name__} | None"
            return f"{error}. If it marks a missing value, put {typed} in COLUMNS."
        return f"{error}. Correct it, or give the column a function of your own in COLUMNS."


class TwoWayCells(_BuiltInCells, ABC):
    """A column whose cells can be written by either of two conventions."""

    noun: str
    styles: tuple[str, str]
    settings: tuple[str, str]  # For each style, the DIALECT that states it.
    readings: Callable[[str], tuple[Any, Any]]

    @abstractmethod
    def may_show_convention(self, cells: Cells) -> bool:
        """False if a quick test finds that no cell can depend on the convention."""

    @abstractmethod
    def assumed(self, cell: str, separator: str) -> Convention:
        """The convention to assume for a cell with two readings, if it is safe to assume one."""

    @abstractmethod
    def stated(self) -> Convention:
        """The convention that DIALECT gives, if any."""

    def remedy(self) -> str:
        ways = (f"{line} for {style}" for line, style in zip(self.settings, self.styles))
        return f"Set {', or '.join(ways)}."

    def evidence(self, cells: Cells, separator: str) -> tuple[Convention, bool]:
        """The convention that the cells show. If there is none, also whether any cell needs one."""
        doubt = False
        for cell in dict.fromkeys(cells) if self.may_show_convention(cells) else ():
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
                raise DoubtError(f"could have {' or '.join(self.styles)}. {self.remedy()}")
        if both[convention] is None:
            own, usual = self.styles[1 - convention], self.styles[convention]
            source = "other cells have" if self.stated() is None else "DIALECT states"
            raise ValueError(f"has {own}, but {source} {usual}")
        return both[convention]


class _NumberCells(TwoWayCells):
    noun = "a number"
    styles = ("a decimal point", "a decimal comma")
    settings = (setting("decimal", '"."'), setting("decimal", '","'))
    readings = staticmethod(spellings.numbers)

    def stated(self) -> Convention:
        return {".": POINT, ",": COMMA}.get(self.dialect.decimal or "")

    def evidence(self, cells: Cells, separator: str) -> tuple[Convention, bool]:
        shown, doubt = super().evidence(cells, separator)
        return UNSURE_COMMA if shown == COMMA and separator != ";" else shown, doubt

    def may_show_convention(self, cells: Cells) -> bool:
        joined = "".join(cells)
        return "." in joined or "," in joined

    def assumed(self, cell: str, separator: str) -> Convention:
        # Spreadsheets separate by semicolons where numbers have decimal commas.
        return POINT if separator != ";" and ("," not in cell or self.kind is int) else None

    def why(self, cell: str, error: Exception) -> str:
        if not _credit_or_debit(cell.strip()):
            return super().why(cell, error)
        # Banks differ on which sign a credit has, and on what an amount without a mark is.
        comma = ".replace('.', '').replace(',', '.')" if _has_cents(cell) else ".replace(',', '')"
        number = f"{self.kind.__name__}(text.upper().strip('CDR.$£€ '){comma})"
        return (
            "is marked as a credit or debit. To make debits negative, give the column "
            f"lambda text: {number} * (-1 if 'DR' in text.upper() else 1) in COLUMNS."
        )

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        cell = cell.strip()
        if plain := self.read_plain([cell], convention, separator):
            return plain[0]
        if convention is None and separator != ";" and spellings.numbers(cell)[POINT] is None:
            # Earlier cells like 1.234 may have been read with a decimal point, so stop the run.
            # `choose` raises first if the cell is no number at all.
            self.choose(cell, None, separator)
            raise DoubtError(f"is the first with a decimal comma. {self.remedy()}")
        if convention == UNSURE_COMMA:
            self._refuse_doubt(cell)
            convention = COMMA
        text = self.choose(cell, convention, separator)
        try:
            return as_type(text, self.kind)
        except ValueError as error:
            if convention is None and spellings.numbers(cell)[COMMA] is not None:
                advice = f"If points mark thousands, set {self.settings[COMMA]}"
                raise ValueError(f"{error}. {advice}") from None
            raise

    def _refuse_doubt(self, cell: str) -> None:
        """One mistyped `1,5` must not turn each `1.234` of its column into a thousand and more."""
        point, comma = spellings.numbers(cell)
        if point is not None and point != comma:
            raise DoubtError(
                "could have a decimal point, but another cell of the column has a decimal comma. "
                + self.remedy()
            )
        # A program that writes 1.300,5 also writes 1.300, perhaps in a file with no comma to tell
        # us its convention. One that always writes cents, as in 1.300,00, is safe.
        if point is None and comma is not None and "." in cell and not _has_cents(cell):
            raise DoubtError(
                "marks thousands with a point, so 1.300 in a file like this one would be misread. "
                f"Set {self.settings[COMMA]}."
            )

    def read_plain(self, cells: Cells, convention: Convention, separator: str) -> list[Any] | None:
        if convention == POINT or (convention is None and separator != ";"):
            return parse_at_once(cells, self.kind)
        if "." in (joined := "".join(cells)):
            return None
        if convention in (COMMA, UNSURE_COMMA) and "," in joined:
            if convention == UNSURE_COMMA and _may_be_thousands(" ".join(cells)):
                return None
            cells = [cell.replace(",", ".") for cell in cells]
        return parse_at_once(cells, self.kind)


class _DateCells(TwoWayCells):
    noun = "a date"
    styles = ("the day first", "the month first")
    settings = (setting("day_first", "True"), setting("day_first", "False"))
    readings = staticmethod(spellings.datetimes)

    def stated(self) -> Convention:
        return {True: DAY_FIRST, False: MONTH_FIRST, None: None}[self.dialect.day_first]

    def may_show_convention(self, cells: Cells) -> bool:
        return not are_iso_dates(cells)

    def assumed(self, cell: str, separator: str) -> Convention:
        return DAY_FIRST if "." in cell.strip()[:3] else None

    def read(self, cell: str, convention: Convention, separator: str) -> object:
        cell = cell.strip()
        if plain := self.read_plain([cell], convention, separator):
            return plain[0]
        if self.stated() is not None:  # DIALECT puts the day or month first, even in 26-01-31.
            cell = _short_dashed.sub(r"\1/\2/\3", cell)
        value = self.choose(cell, convention, separator)
        return value if self.kind is datetime else as_type(value, date)

    def read_plain(self, cells: Cells, convention: Convention, separator: str) -> list[Any] | None:
        if values := parse_at_once(cells, self.kind):
            return values
        if convention is None or self.kind is date:
            return None
        return parse_each(lambda cell: spellings.timestamp(cell, convention), cells)


_CLASSES: list[tuple[tuple[type, ...], type[CellReader]]] = [
    ((int, float, Decimal), _NumberCells),
    ((date, datetime), _DateCells),
    ((bool, time), _BuiltInCells),
]


def cell_reader(name: str, given: Any, dialect: Dialect) -> CellReader:
    field = Field(name, given)
    made = next((made for kinds, made in _CLASSES if field.kind in kinds), CellReader)
    return made(field, dialect)
