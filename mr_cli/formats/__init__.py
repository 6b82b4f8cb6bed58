"""Turns an input's bytes into records."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, BinaryIO, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.errors import UsageError

FORMATS = ("bytes", "text", "json", "path", "lines", "jsonl", "csv", "parquet")


class Reading(NamedTuple):
    format: str
    encoding: str
    columns: Mapping[str, Callable[[str], object]] | None


class Piece(NamedTuple):
    offset: int
    length: int
    first_line: int
    digest: bytes
    context: tuple[Any, ...]
    spooled: bool


def check(reading: Reading) -> None:
    if reading.format not in FORMATS:
        raise UsageError(f"FORMAT must be one of {', '.join(FORMATS)}.")


def needs_cutting(name: str, size: int, format: str, piece_size: int) -> bool:
    return format in ("lines", "jsonl", "csv") and size > piece_size


def cut(
    name: str, file: BinaryIO, size: int, reading: Reading, piece_size: int, known: Sequence[Piece]
) -> Iterator[tuple[Piece, bytes | None]]:
    yield Piece(0, size, 1, xxh3_128_digest(file.read(size)), (), False), None


def check_size(name: str, size: int, format: str) -> None:
    pass


class Reader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        self._count = 0

    def records(
        self, name: str, data: bytes, piece: Piece | None, bad: Callable[[int | None, str], None]
    ) -> Iterable[object]:
        import csv
        import io
        import json

        format, encoding, _ = self._reading
        text = "" if format == "bytes" else data.decode(encoding)
        found: list[Any] = [data if format == "bytes" else text]
        if format == "csv":
            found = list(csv.DictReader(io.StringIO(text, newline="")))
        elif format in ("lines", "jsonl"):
            found = text.splitlines()
        if format in ("json", "jsonl"):
            found = list(map(json.loads, found))
        self._count = len(found)
        return found

    def line(self) -> int | None:
        return None

    def count(self) -> int:
        return self._count
