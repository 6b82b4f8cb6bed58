"""Requests and bytes per path, as a dict."""

from collections.abc import Iterator
from typing import Any

INPUT = "logs/*.jsonl"
FORMAT = "jsonl"
OUTPUT = "jsonl"


def map(name: str, request: dict[str, Any]) -> Iterator[tuple[str, dict[str, int]]]:
    yield request["path"], {"requests": 1, "bytes": request["bytes"]}


def combine(path: str, parts: list[dict[str, int]]) -> dict[str, int]:
    return {field: sum(part[field] for part in parts) for field in ("requests", "bytes")}
