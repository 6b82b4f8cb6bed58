"""Bytes served per path, from just the fields that it needs."""

from collections.abc import Iterator
from typing import Any

INPUT = "logs/*.jsonl"
FORMAT = "jsonl"
COLUMNS = {"path": str, "bytes": int}
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[str, int]]:
    yield request["path"], request["bytes"]


def combine(path: str, sizes: list[int]) -> int:
    return sum(sizes)
