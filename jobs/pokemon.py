"""The heaviest pokemon of each type."""

from collections.abc import Iterator
from typing import Any

INPUT = "pokemon/*.json"
FORMAT = "json"

Pokemon = dict[str, Any]


def map(name: str, pokemon: Pokemon) -> Iterator[tuple[str, Pokemon]]:
    for slot in pokemon["types"]:
        yield slot["type"]["name"], {k: pokemon[k] for k in ("name", "height", "weight")}


def reduce(key: str, values: list[Pokemon]) -> Pokemon:
    return max(values, key=lambda pokemon: pokemon["weight"])
