"""The product that sold the most units in each section of a shop."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

INPUT = "sales/*.csv"
FORMAT = "csv"
COLUMNS = {"department": str, "product_id": int, "product_type": str, "quantity": int}
OUTPUT = "csv"
KEY_COLUMNS = ["section"]

Product = tuple[int, str]


def map(name: str, sale: dict[str, Any]) -> Iterator[tuple[str, tuple[Product, int]]]:
    if sale["department"]:
        yield sale["department"], ((sale["product_id"], sale["product_type"]), sale["quantity"])


def reduce(section: str, sales: list[tuple[Product, int]]) -> dict[str, object]:
    sold: Counter[Product] = Counter()
    for product, quantity in sales:
        sold[product] += quantity
    (product_id, product_type), units = sold.most_common(1)[0]
    return {"product_id": product_id, "product_type": product_type, "units": units}
