"""Revenue per day, per month and in all: a roll-up over tuple keys."""

from collections.abc import Iterator
from datetime import date
from decimal import Decimal

AFTER = "revenue_daily.py"
OUTPUT = "csv"
KEY_COLUMNS = ["month", "day"]

Period = tuple[str, str]


def map(day: date, amount: Decimal) -> Iterator[tuple[Period, Decimal]]:
    yield (f"{day:%Y-%m}", f"{day:%d}"), amount
    yield (f"{day:%Y-%m}", "all"), amount
    yield ("all", "all"), amount


def combine(period: Period, amounts: list[Decimal]) -> Decimal:
    return sum(amounts, Decimal())
