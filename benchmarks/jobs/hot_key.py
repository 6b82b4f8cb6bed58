"""The median size of a response: every value under one key."""

from collections.abc import Iterator
from statistics import median
from typing import Any

INPUT = "logs/*.jsonl"
FORMAT = "jsonl"
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[str, int]]:
    yield "all", request["bytes"]


def reduce(key: str, sizes: list[int]) -> float:
    return median(sizes)
