"""The files in which each word occurs."""

from collections.abc import Iterator

INPUT = "index/*.txt"
FORMAT = "text"
OUTPUT = "jsonl"


def map(name: str, text: str) -> Iterator[tuple[str, str]]:
    for word in set(text.split()):
        yield word, name


def reduce(word: str, names: list[str]) -> list[str]:
    return names
