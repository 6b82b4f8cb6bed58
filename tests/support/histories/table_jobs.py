"""Table jobs for histories. Each has an ordinary twin, from which the model knows its results."""

TABLE_JOB = """
import polars as pl
from mr_cli import count

FORMAT = "{format}"
OUTPUT = "{output}"
MAX_BAD_RECORDS = {bad_records}
KEY_COLUMNS = ["word", "odd"]

def map_table(name, rows):  # {comment}
    if FORMAT == "jsonl":
        rows = rows.select(k=pl.col("value").list.get(0), n=pl.col("value").list.get(1))
    rows = rows.select(pl.col("k", "n").cast(int))
    count("records", len(rows))
    if MAX_BAD_RECORDS and (rows["n"] % 10 == 9).any():
        raise ValueError("a nine")
    at, number = pl.col("k") + 12 * {map_salt}, pl.col("n") + {map_salt}
    keys = dict(word=pl.when(at > 1).then(pl.format("k{{}}", at // 2)), odd=at % 2)
{body}
"""

# For each strategy: the rest of the table job, and the rest of its twin.
TABLE_STRATEGIES = {
    "table, floats": (
        """
    return rows.lazy().select(**keys, x=number / 7 * 10 ** (number % 9))

combine = pl.sum("x")
reduce = pl.first("x") + {reduce_salt}
""",
        """
    yield (f"k{{at // 2}}" if at > 1 else None, at % 2), number / 7 * 10 ** (number % 9)

def combine(key, values):
    return sum(values)

def reduce(key, values):
    return dict(x=values[0] + {reduce_salt})
""",
    ),
    "table, in order": (
        """
    return rows.select(**keys, n=number, source=pl.lit(name))

reduce = [pl.col("n") + {reduce_salt}, pl.last("source"), (pl.col("n") / 7).sum().alias("x")]
""",
        """
    yield (f"k{{at // 2}}" if at > 1 else None, at % 2), (number, name)

def reduce(key, values):
    numbers = [number for number, _ in values]
    salted = [number + {reduce_salt} for number in numbers]
    return dict(n=salted, source=values[-1][1], x=sum(numbers) / 7)
""",
    ),
    "table, in parts": (
        """
    return rows.select(**keys, n=number, source=pl.lit(name))

def reduce_table(key, rows):
    count("values", len(rows))
    if len(rows) % 4:
        return rows.reverse().with_columns(pl.col("n").cum_sum() + {reduce_salt})
""",
        """
    yield (f"k{{at // 2}}" if at > 1 else None, at % 2), (number, name)

def reduce(key, values):
    if len(values) % 4:
        return [
            dict(word=key[0], odd=key[1], source=s)
            | dict(n=sum(n for n, _ in values[at:]) + {reduce_salt})
            for at, (_, s) in reversed(list(enumerate(values)))
        ]
""",
    ),
    "table, yielding": (
        """
    return rows.select(**keys, n=number)

def reduce(key, values):
    count("values", len(values))
    if len(values) % 4:
        yield (repr(key), len(values)), values[-1]["n"] + {reduce_salt}
""",
        """
    yield (f"k{{at // 2}}" if at > 1 else None, at % 2), number

def reduce(key, values):
    if len(values) % 4:
        yield (repr(key), len(values)), values[-1] + {reduce_salt}
""",
    ),
}
