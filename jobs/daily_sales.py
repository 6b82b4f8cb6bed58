"""Sales by day and section, as a table job. A look-up table gives each department's section."""

from datetime import date
from decimal import Decimal

import polars as pl

INPUT = "sales/*.csv"
FORMAT = OUTPUT = "csv"
COLUMNS = {
    "transaction_timestamp": date,
    "department": str,
    "quantity": int,
    "sales_value": Decimal,
}
KEY_COLUMNS = ["day", "section"]
SECTIONS = pl.read_csv("fs_map/sales/sections.tsv", separator="\t")


def map_table(name: str, rows: pl.DataFrame) -> pl.DataFrame:
    sales = rows.join(SECTIONS, on="department", how="left", maintain_order="left")
    return sales.select("section", "quantity", "sales_value", day="transaction_timestamp")


combine = pl.sum("quantity", "sales_value")
