"""Seeded inputs, generated once. Scale adds records over the same keys, except in `items`."""

import gzip
import os
import tempfile
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from pathlib import Path
from typing import Any

import click
import numpy as np
import orjson
from numpy.random import Generator
from numpy.typing import NDArray

# Named after this file's content, so that an edited generator never serves stale data.
CACHE = Path(
    tempfile.gettempdir(),
    f"mrun-benchmarks-{os.getuid()}",
    f"{zlib.crc32(Path(__file__).read_bytes()):08x}",
)


@cache
def vocabulary() -> NDArray[np.object_]:
    """200,000 distinct words, the most frequent first."""
    rng = np.random.default_rng(0)
    letters = rng.integers(ord("a"), ord("z") + 1, (250_000, 10), np.uint8)
    lengths = rng.integers(3, 11, len(letters))
    words = dict.fromkeys(row[:length].tobytes().decode() for row, length in zip(letters, lengths))
    return np.array(list(words)[:200_000], object)


@cache
def harmonic_sums(ranks: int) -> NDArray[np.float64]:
    return np.cumsum(1 / np.arange(1, ranks + 1))


def zipf_words(rng: Generator, count: int, ranks: int = 200_000) -> list[str]:
    sums = harmonic_sums(ranks)
    return list(vocabulary()[sums.searchsorted(rng.random(count) * sums[-1])])


def draw(rng: Generator, count: int, below: int) -> list[Any]:
    return list(rng.integers(below, size=count).tolist())


def prose(rng: Generator, number: int, count: int) -> bytes:
    words = zipf_words(rng, count * 12)
    return "".join(" ".join(words[i : i + 12]) + "\n" for i in range(0, len(words), 12)).encode()


def document(rng: Generator, number: int, count: int) -> bytes:
    kinds = rng.choice(18, 1 + number % 2, replace=False)
    height, weight = draw(rng, 2, 10_000)
    moves = [
        {"move": {"name": word, "url": f"/api/v2/move/{word}/"}, "level": level}
        for word, level in zip(zipf_words(rng, count), draw(rng, count, 100))
    ]
    types = [{"type": {"name": f"type-{kind}"}} for kind in kinds]
    figures = {"name": f"doc-{number}", "height": height, "weight": weight}
    return orjson.dumps({**figures, "types": types, "moves": moves})


def requests(rng: Generator, number: int, count: int) -> bytes:
    methods = ["GET"] * 8 + ["POST", "HEAD"]
    statuses = [200] * 7 + [304, 404, 500]
    columns = zip(zipf_words(rng, count, 5_000), draw(rng, count, 100), draw(rng, count, 50_000))
    return "".join(
        f'{{"time":{1_700_000_000 + i},"client":"192.0.2.{kind}","method":"{methods[kind % 10]}",'
        f'"path":"/{word}","status":{statuses[kind // 10]},"bytes":{size + 1}}}\n'
        for i, (word, kind, size) in enumerate(columns)
    ).encode()


def packed_requests(rng: Generator, number: int, count: int) -> bytes:
    return gzip.compress(requests(rng, number, count), compresslevel=3, mtime=0)


def orders(rng: Generator, number: int, count: int) -> bytes:
    columns = zip(draw(rng, count, 100_000), draw(rng, count, 28), draw(rng, count, 20_000))
    return "".join(
        f"{number}-{i},c{customer},2024-02-{day + 1:02},p{cents % 997},{cents / 100:.2f}\n"
        for i, (customer, day, cents) in enumerate(columns)
    ).encode()


def versions(rng: Generator, number: int, count: int) -> bytes:
    """A day's orders, of which one in ten corrects an order of the two weeks before."""
    back = np.minimum(rng.integers(1, 15, count), number) * (rng.random(count) < 0.1)
    days = (np.datetime64("2026-01-01") + number - back).astype(str)
    ids = 10**8 + (number - back) * count + np.where(back, draw(rng, count, count), range(count))
    start = 1_767_225_600_000 + number * 86_400_000
    times = start + np.arange(count) * 1000 + draw(rng, count, 1000)
    columns = (ids.tolist(), days.tolist(), times.tolist())
    return "".join(
        f"{order},{day},{time},customer-{customer:07},{cents}\n"
        for order, day, time, customer, cents in zip(
            *columns, draw(rng, count, 100_000), draw(rng, count, 100_000)
        )
    ).encode()


def items(rng: Generator, number: int, count: int) -> bytes:
    amounts = enumerate(draw(rng, count, 1_000))
    return "".join(f"item-{number}-{i} {amount}\n" for i, amount in amounts).encode()


def word(rng: Generator, number: int, count: int) -> bytes:
    return f"{zipf_words(rng, count, 1_000)[0]}\n".encode()


@dataclass(frozen=True)
class Dataset:
    """`files` files of `count` records at scale 1. Scale adds files, unless `files_grow`."""

    suffix: str
    files: int
    count: int
    write: Callable[[Generator, int, int], bytes]
    header: bytes = b""
    files_grow: bool = False

    def records(self, number: int, count: int, edition: int) -> bytes:
        return self.write(np.random.default_rng([self.files, number, edition]), number, count)

    def content(self, number: int, scale: float, edition: int = 0) -> bytes:
        """One file. Each edition of it is fresh data of the same kind."""
        count = max(1, round(self.count * scale)) if self.files_grow else self.count
        return self.header + self.records(number, count, edition)


DATASETS = {
    "words": Dataset(".txt", 1_000, 1_100, prose),
    "docs": Dataset(".json", 20_000, 58, document),
    "logs": Dataset(".jsonl", 4, 500_000, requests, files_grow=True),
    "orders": Dataset(".csv", 100, 20_000, orders, header=b"order,customer,day,product,price\n"),
    "versions": Dataset(".csv", 365, 46_600, versions, header=b"id,day,updated,customer,cents\n"),
    "index": Dataset(".txt", 500, 1_100, prose),
    "archive": Dataset(".jsonl.gz", 1, 2_000_000, packed_requests, files_grow=True),
    "items": Dataset(".txt", 1_000, 1_000, items),
    "tiny": Dataset(".txt", 200_000, 1, word),
}


def generated(name: str, scale: float) -> Path:
    """The cached folder of a data set. Each file's stem is its number."""
    folder = CACHE / f"{name}-{scale:g}"
    if folder.exists():
        return folder
    click.echo(f"Generating {folder}", err=True)
    CACHE.mkdir(parents=True, exist_ok=True)
    dataset = DATASETS[name]
    files = dataset.files if dataset.files_grow else max(1, round(dataset.files * scale))
    # Renamed when whole, so that an interrupted run leaves no half of a data set.
    with tempfile.TemporaryDirectory(dir=CACHE) as scratch:
        staged = Path(scratch, name)
        staged.mkdir()
        for number in range(files):
            (staged / f"{number:07}{dataset.suffix}").write_bytes(dataset.content(number, scale))
        staged.rename(folder)
    return folder
