"""Units on order of each product: one side of the join in restock.py."""

from typing import Any

INPUT = "warehouse/orders/*.jsonl"
FORMAT = "jsonl"
OUTPUT = "none"


def map(name: str, order: dict[str, Any]) -> tuple[str, int]:
    return order["product"], order["units"]


def combine(product: str, units: list[int]) -> int:
    return sum(units)
