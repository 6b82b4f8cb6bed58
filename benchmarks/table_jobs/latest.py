"""The latest version of each order, as one Parquet file for each day."""

from datetime import date

import polars as pl

INPUT = "versions/*.csv"
FORMAT = "csv"
COLUMNS = {"id": int, "day": date, "updated": int, "customer": str, "cents": int}
KEY_COLUMNS = ["day"]


def reduce_table(day: date, rows: pl.DataFrame) -> pl.DataFrame:
    latest = rows.sort("updated", maintain_order=True)
    return latest.unique("id", keep="last", maintain_order=True)
