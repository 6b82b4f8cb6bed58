"""How many files hold each word."""

from collections.abc import Iterator

INPUT = "tiny/*.txt"
FORMAT = "text"
OUTPUT = "jsonl"


def map(name: str, text: str) -> Iterator[tuple[str, int]]:
    yield text.strip(), 1


def combine(word: str, counts: list[int]) -> int:
    return sum(counts)
