"""The most frequent words, ranked."""

from collections.abc import Iterator
from itertools import chain

from mr_cli import param

AFTER = "wordcount.py"
OUTPUT = "csv"
KEY_COLUMNS = ["rank"]

TOP = param("top", 10)

Ranking = list[tuple[str, int]]


def map(word: str, count: int) -> tuple[str, Ranking]:
    return "all", [(word, count)]


def combine(key: str, rankings: list[Ranking]) -> Ranking:
    # A word outside the top of one part is outside the top of the whole.
    return sorted(chain(*rankings), key=lambda entry: (-entry[1], entry[0]))[:TOP]


def reduce(key: str, rankings: list[Ranking]) -> Iterator[tuple[int, dict[str, object]]]:
    for rank, (word, count) in enumerate(rankings[0], start=1):
        yield rank, {"word": word, "count": count}
