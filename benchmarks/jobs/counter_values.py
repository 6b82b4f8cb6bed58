"""Requests per method for each path, as a Counter."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

INPUT = "logs/*.jsonl"
FORMAT = "jsonl"
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[str, Counter[str]]]:
    yield request["path"], Counter([request["method"]])


def combine(path: str, parts: list[Counter[str]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for part in parts:
        total.update(part)
    return total
