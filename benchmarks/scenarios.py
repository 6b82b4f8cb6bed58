"""For the `growth` suite: projects that can grow in one way each, and what is done to them."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple

Files = Iterator[tuple[str, str]]
Step = tuple[str, str, str]  # Its title, a shell command that is not timed, and mrun's arguments.


class Scenario(NamedTuple):
    size: int
    files: Callable[[int], Files]
    steps: list[Step]


SUM = """FORMAT, OUTPUT = "lines", {output!r}
def map(name, line):
    key, number = line.split()
    yield key, int(number)
def reduce(key, values): return sum(values)
"""
COMBINE = "def combine(key, values): return sum(values)\n"
BAD = "MAX_BAD_RECORDS = 10**9\n"
MEMO = """from mr_cli import memo
FORMAT, OUTPUT = "lines", "jsonl"
@memo
def answer(line): return len(line)
def map(name, line): yield line, answer(line)
"""
SIDE = """FORMAT, OUTPUT = "lines", "jsonl"
def map(name, line):
    with open(f"side/{line.split()[1]}") as file: yield line, file.read()
"""
PARTS = """FORMAT, COLUMNS, KEY_COLUMNS = "csv", {"k": str, "n": int}, ["k"]
def reduce_table(key, rows): return rows.unique("n", maintain_order=True)
"""
TABLE = """import polars as pl
FORMAT, COLUMNS, KEY_COLUMNS, OUTPUT = "csv", {"k": str, "n": int}, ["k"], "jsonl"
def map_table(name, rows): return rows
combine = pl.sum("n")
"""
WIDE = 'FORMAT, OUTPUT = "csv", "csv"\ndef map(name, row): yield row["c0"], dict(row)\n'
LATER = 'AFTER, OUTPUT = {!r}, "jsonl"\ndef map(key, value): yield key, value\n'


def each(command: str) -> str:
    """Run it on every input."""
    return f"find fs_map -type f -print0 | xargs -0 {command}"


FIRST: Step = ("first run", "", "job")
NO_CHANGE: Step = ("no change", "", "job")
COMMANDS: list[Step] = [
    ("status", "", "status job"),
    ("show", "", "show job"),
    ("show --top", "", "show job --top 5"),
    ("show KEY --mapped", "", "show job k1 --mapped"),
    ("show KEY --raw", "", "show job k1 --raw"),
    ("try", "", "try job"),
    ("verify", "", "verify job"),
]
EDITS: list[Step] = [
    ("all touched", each("touch"), "job"),
    ("all edited", each("sed -i 's/$/0/'"), "job --changes"),
    ("edit undone", each("sed -i 's/0$//'"), "job"),
    ("folder renamed", "mv fs_map/a fs_map/b", "job"),
    ("status, with a copy", "cp -r fs_map/b fs_map/c", "status job"),
    ("folder copied", "", "job"),
    ("copy removed", "rm -r fs_map/c", "job"),
    ("reduce edited", "sed -i '/def reduce/s/$/ + 1/' jobs/job.py", "job"),
    ("--full", "", "job --full"),
]
NEW: Step = ("new", "", "new other")
CLEAN: Step = ("clean", "", "clean job")
EVERYTHING = [FIRST, NO_CHANGE, *COMMANDS, *EDITS, NEW, CLEAN]
KEY_EDITS: list[Step] = [
    FIRST,
    NO_CHANGE,
    *COMMANDS,
    ("one changed", "echo k1 1 >> fs_map/a/log", "job"),
    ("all changed", "sed -i 's/$/0/' fs_map/a/log", "job --changes"),
    ("all replaced", "sed -i 's/^k/j/' fs_map/a/log", "job"),
    ("results removed", "rm -r fs/result", "job"),
    CLEAN,
]
CSV_EDITS: list[Step] = [
    FIRST,
    NO_CHANGE,
    ("one changed", "sed -i '2s/$/0/' fs_map/a/*", "job"),
    ("all changed", "sed -i '2,$s/$/0/' fs_map/a/*", "job --changes"),
    ("show", "", "show job"),
    ("verify", "", "verify job"),
    NEW,
    CLEAN,
]


def lines(numbers: Iterable[int], keys: int) -> str:
    return "".join(f"k{number % keys} {number}\n" for number in numbers)


def spread(path: str, job: str, size: int) -> Files:
    """One line in each file."""
    yield "jobs/job.py", job
    yield from ((path.format(number), lines([number], 100)) for number in range(size))


def log(job: str, keys: int | None, size: int) -> Files:
    """One file. Without a number of `keys`, each line has its own."""
    yield "jobs/job.py", job
    yield "fs_map/a/log", lines(range(size), keys or size)


def sides(size: int) -> Files:
    yield from log(SIDE, None, size)
    yield from ((f"side/{number}", "text") for number in range(size))


def rows(job: str, size: int) -> Files:
    yield "jobs/job.py", job
    yield "fs_map/a/rows.csv", "k,n\n" + lines(range(2 * size), size).replace(" ", ",")


def columns(size: int) -> Files:
    yield "jobs/job.py", WIDE
    cells = [[f"{row or 'c'}{at}" for at in range(size)] for row in range(50)]
    yield "fs_map/a/wide.csv", "".join(",".join(row) + "\n" for row in cells)


def chain(size: int) -> Files:
    yield from log(TO_JSONL, 100, 100)
    for number in range(size):
        yield f"jobs/j{number}.py", LATER.format(f"j{number - 1}.py" if number else "job.py")


def changes(size: int) -> Files:
    yield "jobs/job.py", ""
    yield "feed", "".join(f'{{"key":"k{number}","value":1}}\n' for number in range(size))


TO_JSONL = SUM.format(output="jsonl")
PACK = "cd fs_map && python3 -m {} -c all.{} a && rm -r a"
ARCHIVE_EDITS: list[Step] = [
    ("first run on a tar", PACK.format("tarfile", "tar.gz"), "job"),
    NO_CHANGE,
    ("renamed", "mv fs_map/all.tar.gz fs_map/old.tar.gz", "job"),
    ("unpacked", "cd fs_map && tar -xf old.tar.gz && rm old.tar.gz", "job"),
    ("packed as a zip", PACK.format("zipfile", "zip"), "job"),
    *COMMANDS,
]
COLLECT = "collect logs 'var/*'"

SCENARIOS = {
    "files": Scenario(4000, partial(spread, "fs_map/a/{}", TO_JSONL + COMBINE), EVERYTHING),
    "folders": Scenario(1000, partial(spread, "fs_map/a/{}/log", TO_JSONL), EVERYTHING),
    "lines": Scenario(
        400_000,
        partial(log, TO_JSONL + COMBINE, 1000),
        [
            *EVERYTHING,
            FIRST,
            ("a line appended", "echo k1 1 >> fs_map/b/log", "job"),
            ("a line inserted", "sed -i '1i k1 1' fs_map/b/log", "job"),
            ("compressed", "gzip -1 fs_map/b/log", "job"),
        ],
    ),
    "values of one key": Scenario(
        300_000, partial(log, TO_JSONL.replace("key, int", '"k1", int'), 9), KEY_EDITS
    ),
    "result files": Scenario(1000, partial(log, SUM.format(output="files"), None), KEY_EDITS),
    **{
        f"{output} results": Scenario(
            30_000, partial(log, SUM.format(output=output), None), KEY_EDITS
        )
        for output in ("jsonl", "csv", "parquet", "sqlite")
    },
    "bad records": Scenario(
        10_000,
        partial(log, TO_JSONL + BAD, 100),
        [
            ("first run", "sed -i '/1$/!s/$/x/' fs_map/a/log", "job"),
            *[NO_CHANGE, COMMANDS[0]],
            ("--retry-skipped", "", "job --retry-skipped"),
            ("all mended", "sed -i 's/x$//' fs_map/a/log", "job"),
        ],
    ),
    "compressed files": Scenario(
        500,
        partial(spread, "fs_map/a/{}", TO_JSONL),
        [("first run", each("gzip"), "job"), NO_CHANGE, *COMMANDS, EDITS[0], *EDITS[3:]],
    ),
    "members": Scenario(1000, partial(spread, "fs_map/a/{}", TO_JSONL), ARCHIVE_EDITS),
    "concurrent calls": Scenario(
        5000, partial(log, f"{TO_JSONL}CONCURRENCY = 16\n", 100), [FIRST, *EDITS[1:3]]
    ),
    "answers": Scenario(
        5000,
        partial(log, MEMO, None),
        [
            FIRST,
            ("all reused", "", "job --full"),
            ("status, after an edit", "sed -i 's/len(line)/-len(line)/' jobs/job.py", "status job"),
            ("memo edited", "", "job"),
            ("--old-answers", "", "clean job --old-answers"),
        ],
    ),
    "side files": Scenario(
        1000,
        sides,
        [FIRST, NO_CHANGE, COMMANDS[0], ("all edited", "sed -i s/t/T/ side/*", "job")],
    ),
    "table keys": Scenario(50_000, partial(rows, TABLE), CSV_EDITS),
    "parts": Scenario(200, partial(rows, PARTS), CSV_EDITS),
    "columns": Scenario(500, columns, CSV_EDITS),
    "jobs": Scenario(
        4,
        chain,
        [
            ("first run", "", "--all"),
            ("no change", "", "--all"),
            ("status", "", "status"),
            ("one changed", "echo k1 1 >> fs_map/a/log", "--all"),
        ],
    ),
    "logs": Scenario(
        300,
        partial(spread, "var/{}.log", ""),
        [
            ("collect", "", COLLECT),
            ("no change", "", COLLECT),
            ("all grown", "for f in var/*; do echo $f >> $f; done", COLLECT),
            ("all rotated", "for f in var/*; do mv $f $f.1; echo $f > $f; done", COLLECT),
            ("all compressed", "gzip var/*.1", COLLECT),
        ],
    ),
    "changes": Scenario(
        1000,
        changes,
        [
            ("feed", "", "feed in < feed"),
            ("all replaced", "sed -i 's/}/0}/' feed", "feed in < feed"),
        ],
    ),
}
