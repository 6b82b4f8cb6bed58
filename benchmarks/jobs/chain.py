"""How many items have each amount, after a job with a result per item."""

from collections.abc import Iterator

AFTER = "many_keys.py"
OUTPUT = "jsonl"


def map(item: str, amount: int) -> Iterator[tuple[int, int]]:
    yield amount, 1


def combine(amount: int, counts: list[int]) -> int:
    return sum(counts)
