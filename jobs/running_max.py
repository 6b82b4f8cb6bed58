"""The record with the highest value. Lower it, and the runner-up takes its place."""

from typing import Any

INPUT = "scores/*.json"
FORMAT = "json"

Record = dict[str, Any]


def map(name: str, record: Record) -> tuple[str, Record]:
    return "max", record


def combine(key: str, records: list[Record]) -> Record:
    return max(records, key=lambda record: record["value"])
