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


@cache
def output_named(name: str) -> Output:
    module, kind = OUTPUTS[name]
    output: Output = getattr(import_module(f"mr_cli.outputs.{module}"), kind)()
    return output
