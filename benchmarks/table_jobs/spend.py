"""What each customer spent."""

import polars as pl

INPUT = "orders/*.csv"
FORMAT = "csv"
COLUMNS = {"customer": str, "price": float}
KEY_COLUMNS = ["customer"]
OUTPUT = "jsonl"


def map_table(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows


combine = pl.sum("price")
