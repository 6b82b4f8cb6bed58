"""One row of a database for each line of the inputs."""

from collections.abc import Iterator

INPUT = "items/*.txt"
FORMAT = "lines"
OUTPUT = "sqlite"


def map(name: str, line: str) -> Iterator[tuple[str, int]]:
    item, amount = line.split()
    yield item, int(amount)


def reduce(item: str, amounts: list[int]) -> int:
    return sum(amounts)
