"""The median price that each customer paid."""

from collections.abc import Iterator
from statistics import median

INPUT = "orders/*.csv"
FORMAT = "csv"
OUTPUT = "jsonl"


def map(name: str, order: dict[str, str]) -> Iterator[tuple[str, float]]:
    yield order["customer"], float(order["price"])


def reduce(customer: str, prices: list[float]) -> float:
    return median(prices)
