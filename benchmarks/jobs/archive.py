"""Bytes served per path, from one large compressed file."""

from collections.abc import Iterator
from typing import Any

INPUT = "archive/*.jsonl.gz"
FORMAT = "jsonl"
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[str, int]]:
    yield request["path"], request["bytes"]


def combine(path: str, sizes: list[int]) -> int:
    return sum(sizes)
