"""How often each word occurs."""

from collections.abc import Iterator

INPUT = "words/*.txt"
FORMAT = "lines"
OUTPUT = "jsonl"


def map(name: str, line: str) -> Iterator[tuple[str, int]]:
    for word in line.split():
        yield word, 1


def combine(word: str, counts: list[int]) -> int:
    return sum(counts)
