"""A costly `map` over tiny inputs."""

from collections.abc import Iterator
from hashlib import pbkdf2_hmac

INPUT = "tiny/*.txt"
FORMAT = "text"
OUTPUT = "jsonl"


def map(name: str, text: str) -> Iterator[tuple[str, str]]:
    yield name, pbkdf2_hmac("sha256", text.encode(), b"salt", 1_000_000).hex()


def reduce(name: str, digests: list[str]) -> str:
    return digests[0]
