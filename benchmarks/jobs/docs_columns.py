"""The heaviest of each type, from just the fields that it needs."""

from collections.abc import Iterator
from typing import Any

INPUT = "docs/*.json"
FORMAT = "json"
COLUMNS = {"name": str, "height": int, "weight": int, "types": list}


def map(name: str, doc: dict[str, Any]) -> Iterator[tuple[str, dict[str, Any]]]:
    for slot in doc["types"]:
        yield slot["type"]["name"], {k: doc[k] for k in ("name", "height", "weight")}


def reduce(key: str, docs: list[dict[str, Any]]) -> dict[str, Any]:
    return max(docs, key=lambda doc: doc["weight"])
