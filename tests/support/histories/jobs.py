"""The chain that histories run: `job` reads files, `later` reads `job`, and `both` reads both."""

from typing import NamedTuple

from histories.table_jobs import TABLE_JOB, TABLE_STRATEGIES

OUTPUTS = ["files", "jsonl", "csv", "sqlite", "none"]
TABLE_OUTPUTS = ["csv", "parquet", "sqlite"]  # For `later`, whose columns each have one type.

JOB = """
from decimal import Decimal
from mr_cli import count

FORMAT = "{format}"
OUTPUT = "{output}"
MAX_BAD_RECORDS = {bad_records}
KEYS = ["a", "A", "b/c", "", 1, 1.0, True, Decimal("1.00"), 2.5, None, (1, "x"), (1.0, "x")]

def map(name, record):  # {comment}
    at, number = record[:2] if FORMAT == "jsonl" else (int(record["k"]), int(record["n"]))
    at += 12 * {map_salt}
    key = KEYS[at] if at < len(KEYS) else f"k{{at}}"
    count("records")
    if MAX_BAD_RECORDS and number % 10 == 9:
        raise ValueError(number)
    number += {map_salt}
{body}
"""

# Each has the rest of `map`, then the other functions.
STRATEGIES = {
    "naive, mutating": """
    value = [name, number]
    yield key, value
    value.append("too late")

def reduce(key, values):
    count("values", len(values))
    values[0].append({reduce_salt})
    return None if len(values) == 3 else [repr(key), *values]
""",
    "naive, yielding": """
    yield key, number

def reduce(key, values):
    if len(values) % 4:
        yield ("size", repr(key), len(values)), values[-1] + {reduce_salt}
        # Only a later job can tell these types apart: their JSON is the same.
        yield ("first", repr(key)), (tuple if len(values) % 2 else list)(values[:1])
""",
    "tree, in order": """
    yield key, f"{{name}}={{number}};"

def combine(key, values):
    if loader.current and loader.current.checking:
        return "".join(values)
    return "<" + "".join(values) + ">"  # Shows any grouping that differs from a first run's.

from mr_cli.job import loader

def reduce(key, values):
    return values[0] + "{reduce_salt}"
""",
    "tree, floats": """
    yield key, number / 7 * 10 ** (number % 9)

def combine(key, values):
    return sum(values)
""",
    "tree, sets": """
    yield key, {{number % 11, name[0]}}

def combine(key, values):
    values[0].update(*values[1:])
    return values[0]

def reduce(key, values):
    values[0].add({reduce_salt})
    return values[0]
""",
    "memo": """
    yield key, priced(number % 23)

from mr_cli import memo

@memo
def priced(number):
    count("priced", number)
    return number * 2 + {memo_salt}

def reduce(key, values):
    return sum(values) + {reduce_salt}
""",
    "unreduce": """
    yield key, number / 3 if number % 17 == 0 else number

def combine(key, values):
    return sum(values)

def unreduce(key, total, value):
    return total - value
""",
}
STRATEGIES |= {name: twin for name, (_, twin) in TABLE_STRATEGIES.items()}

LATER = """
AFTER = "job.py"
OUTPUT = "{}"
KEY_COLUMNS = {{"sums": ["rest"], "sizes": ["name"]}}

def map(key, value):
    size = len(value) if hasattr(value, "__len__") else value
    yield ("sums", len(repr(key)) % 3), size / 3
    yield ("sizes", repr(key)), size

def combine(key, values):
    return sum(values)
"""

BOTH = """
AFTER = ["later.py", "job.py"]
OUTPUT = "jsonl"

def map(key, value):
    job, inner = key
    yield inner, (job, repr(inner), type(value).__name__)

def reduce(key, values):
    return values
"""

# What each job's AFTER names, the earlier jobs first.
CHAIN = {"job": [], "later": ["job"], "both": ["job", "later"]}


class Code(NamedTuple):
    """All that varies in the text of `job`."""

    strategy: str
    format: str
    output: str
    bad_records: int
    table_output: str
    comment: int = 0
    map_salt: int = 0
    reduce_salt: int = 0
    memo_salt: int = 0

    def sources(self, for_model=False):
        """The text of each job, by name."""
        fields = self._asdict()
        job = JOB.format(body=STRATEGIES[self.strategy].format(**fields), **fields)
        if self.strategy in TABLE_STRATEGIES and not for_model:
            body = TABLE_STRATEGIES[self.strategy][0].format(**fields)
            job = TABLE_JOB.format(body=body, **fields)
            job = job.replace('"files"', '"parquet"') if "reduce_table" in body else job
        return {"job": job, "later": LATER.format(self.table_output), "both": BOTH}
