"""`OUTPUT = "jsonl"`: the lines that pages hold anyway, one page after another."""

from xxhash import xxh3_128_digest

from mr_cli.outputs.base import Files, Output
from mr_cli.store.pages import digest_of
from mr_cli.store.results import Snapshot


class JsonLinesOutput(Output):
    ending, lenient = ".jsonl", False

    def files(self, results: Snapshot, key_columns: tuple[str, ...] | None) -> Files:
        digest = xxh3_128_digest(digest_of(results.pages).encode())
        return Files({f"{results.job}.jsonl": digest}, lambda path: map(b"".join, results.lines()))
