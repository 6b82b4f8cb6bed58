"""A few figures on each customer, as a table."""

from collections.abc import Iterator

INPUT = "orders/*.csv"
FORMAT = "csv"
OUTPUT = "csv"


def map(name: str, order: dict[str, str]) -> Iterator[tuple[str, float]]:
    yield order["customer"], float(order["price"])


def reduce(customer: str, prices: list[float]) -> dict[str, float]:
    return {"orders": len(prices), "lowest": min(prices), "highest": max(prices)}
