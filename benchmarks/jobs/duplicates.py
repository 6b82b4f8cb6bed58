"""How often each whole row occurs, which is nearly always once."""

from collections.abc import Iterator

INPUT = "orders/*.csv"
FORMAT = "csv"
OUTPUT = "jsonl"


def map(name: str, order: dict[str, str]) -> Iterator[tuple[tuple[str, ...], int]]:
    yield tuple(order.values()), 1


def reduce(row: tuple[str, ...], ones: list[int]) -> int:
    return len(ones)
