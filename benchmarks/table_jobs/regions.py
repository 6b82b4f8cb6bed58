"""What the latest orders come to in each region, which a look-up table gives."""

import polars as pl

AFTER = "latest.py"
KEY_COLUMNS = ["region"]
OUTPUT = "csv"
REGIONS = pl.read_parquet("regions.parquet")


def map_table(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    return rows.select("customer", "cents").join(REGIONS, "customer").drop("customer")


combine = pl.sum("cents")
