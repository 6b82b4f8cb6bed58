"""Units in stock of each product: one side of the join in restock.py."""

from typing import Any

INPUT = "warehouse/shelves.csv"
FORMAT = "csv"
COLUMNS = {"product": str, "units": int}
OUTPUT = "none"


# With no `reduce` or `combine`, a product that is listed twice is an error.
def map(name: str, shelf: dict[str, Any]) -> tuple[str, int]:
    return shelf["product"], shelf["units"]
