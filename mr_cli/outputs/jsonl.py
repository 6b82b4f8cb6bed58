"""`OUTPUT = "jsonl"`: the lines that pages hold anyway, one page after another."""

from xxhash import xxh3_128_digest

from mr_cli.outputs.base import CommittedResults, FileSet, Output
from mr_cli.store.pages import digest_of


class JsonLinesOutput(Output):
    ending, lenient = ".jsonl", False

    def files(self, source: CommittedResults) -> FileSet:
        results = source.results
        digest = xxh3_128_digest(digest_of(results.pages).encode())
        return FileSet({f"{results.job}.jsonl": digest}, lambda path: results.texts())
