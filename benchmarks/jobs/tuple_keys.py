"""Bytes served per path and status."""

from collections.abc import Iterator
from typing import Any

INPUT = "logs/*.jsonl"
FORMAT = "jsonl"
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[tuple[str, int], int]]:
    yield (request["path"], request["status"]), request["bytes"]


def combine(key: tuple[str, int], sizes: list[int]) -> int:
    return sum(sizes)
