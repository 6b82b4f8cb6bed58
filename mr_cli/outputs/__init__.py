"""Encoding, naming and publishing results."""

from functools import cache
from importlib import import_module

from mr_cli.outputs.base import Output

# The module and class of each OUTPUT. A run imports only the one that its job uses.
OUTPUTS = {
    "files": ("key_files", "KeyFilesOutput"),
    "jsonl": ("jsonl", "JsonLinesOutput"),
    "csv": ("csv", "CsvOutput"),
    "parquet": ("parquet", "ParquetOutput"),
    "sqlite": ("sqlite", "SqliteOutput"),
    "none": ("base", "Output"),
}
# The same for a job with `reduce_table`.
PART_OUTPUTS = {
    "parquet": ("part_files", "ParquetParts"),
    "csv": ("part_files", "CsvParts"),
    "jsonl": ("part_files", "JsonLinesParts"),
    "sqlite": ("sqlite_parts", "SqliteParts"),
    "none": ("parts", "PartsOutput"),
}


@cache
def output_named(name: str, parts: bool = False) -> Output:
    module, kind = (PART_OUTPUTS if parts else OUTPUTS)[name]
    output: Output = getattr(import_module(f"mr_cli.outputs.{module}"), kind)()
    return output
