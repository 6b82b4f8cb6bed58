"""A costly `reduce` over tiny groups."""

from collections.abc import Iterator
from hashlib import pbkdf2_hmac

INPUT = "tiny/*.txt"
FORMAT = "text"
OUTPUT = "jsonl"


def map(name: str, text: str) -> Iterator[tuple[str, str]]:
    yield name, text


def reduce(name: str, texts: list[str]) -> str:
    return pbkdf2_hmac("sha256", texts[0].encode(), b"salt", 1_000_000).hex()
