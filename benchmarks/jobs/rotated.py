"""Bytes for each path, from logs that are rotated and compressed."""

from collections.abc import Iterator
from typing import Any

INPUT = "logs/access.log*"
FORMAT = "jsonl"
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[str, int]]:
    yield request["path"], request["bytes"]


def combine(path: str, sizes: list[int]) -> int:
    return sum(sizes)
