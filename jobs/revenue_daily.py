"""Revenue per day, which revenue.py rolls up."""

from datetime import date, datetime
from decimal import Decimal
from typing import Any

INPUT = "sales/*.csv"
FORMAT = "csv"
COLUMNS = {"transaction_timestamp": datetime.fromisoformat, "sales_value": Decimal}
OUTPUT = "none"


def map(name: str, sale: dict[str, Any]) -> tuple[date, Decimal]:
    return sale["transaction_timestamp"].date(), sale["sales_value"]


def combine(day: date, amounts: list[Decimal]) -> Decimal:
    return sum(amounts, Decimal())
