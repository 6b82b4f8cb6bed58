"""The products with more units on order than in stock: a join of two sources."""

AFTER = ["restock_orders.py", "restock_shelves.py"]
OUTPUT = "csv"
KEY_COLUMNS = ["product"]


def map(key: tuple[str, str], units: int) -> tuple[str, tuple[str, int]]:
    job, product = key
    return product, (job, units)


def reduce(product: str, sides: list[tuple[str, int]]) -> dict[str, int] | None:
    units = dict(sides)
    ordered, in_stock = units.get("restock_orders", 0), units.get("restock_shelves", 0)
    return {"ordered": ordered, "in_stock": in_stock} if ordered > in_stock else None
