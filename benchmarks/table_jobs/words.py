"""How often each word occurs."""

import polars as pl

INPUT = "words/*.txt"
FORMAT = "lines"
KEY_COLUMNS = ["word"]
OUTPUT = "jsonl"


def map_table(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select(word=pl.col("line").str.split(" ").explode(), n=1)


combine = pl.sum("n")
