"""Bytes served per path."""

import polars as pl

INPUT = "logs/*.jsonl"
FORMAT = "jsonl"
COLUMNS = {"path": str, "bytes": int}
KEY_COLUMNS = ["path"]
OUTPUT = "jsonl"


def map_table(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows


combine = pl.sum("bytes")
