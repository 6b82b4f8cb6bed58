"""Bytes for each client and status, from a real Apache log."""

import re
from collections.abc import Iterator

INPUT = "logs/access.log*"
FORMAT = "lines"
OUTPUT = "jsonl"

REQUEST = re.compile(r'(\S+) \S+ \S+ \[[^]]+\] "[^"]*" (\d{3}) (\d+)')


def map(name: str, line: str) -> Iterator[tuple[str, int]]:
    if request := REQUEST.match(line):
        yield f"{request[1]} {request[2]}", int(request[3])


def combine(key: str, sizes: list[int]) -> int:
    return sum(sizes)
