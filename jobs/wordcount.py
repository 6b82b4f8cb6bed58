"""How often each word occurs."""

import re
from collections.abc import Iterator

from mr_cli import param

INPUT = "texts/*.txt"
FORMAT = "lines"
ENCODING = param("encoding", "utf-8")
OUTPUT = "jsonl"

WORD = re.compile(r"\w+(?:'\w+)*")


def map(name: str, line: str) -> Iterator[tuple[str, int]]:
    for word in WORD.findall(line.lower()):
        yield word, 1


def combine(word: str, counts: list[int]) -> int:
    return sum(counts)
