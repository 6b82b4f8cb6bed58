"""The median price that each customer paid, from converted columns."""

from collections.abc import Iterator
from datetime import date
from statistics import median
from typing import Any

INPUT = "orders/*.csv"
FORMAT = "csv"
COLUMNS = {"customer": str, "day": date, "price": float}
OUTPUT = "jsonl"


def map(name: str, order: dict[str, Any]) -> Iterator[tuple[str, float]]:
    yield order["customer"], order["price"]


def reduce(customer: str, prices: list[float]) -> float:
    return median(prices)
