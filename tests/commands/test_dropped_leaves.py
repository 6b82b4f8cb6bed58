"""A table job stores no leaf that is about as quick to make again."""

import gzip
import json
import random
import re
from collections import Counter
from contextlib import closing

import pytest

from mr_cli.base.errors import MrunError
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape

JOB = """
import polars as pl
from mr_cli import count
FORMAT, COLUMNS, KEY_COLUMNS, OUTPUT = "csv", {"k": str, "n": int}, ["k"], "jsonl"

def map_table(name, rows):
    count("rows", len(rows))
    return rows

"""
SUMS = [
    'combine = pl.sum("n")',
    'reduce = pl.sum("n")',
    'def combine(key, rows): return {"n": sum(row["n"] for row in rows)}',
]
ALWAYS, NEVER = float("inf"), 0


def run(project, cheap_ratio=ALWAYS):
    shape = Shape(split_bytes=40, batch_bytes=100, batch_splits=8, cheap_ratio=cheap_ratio)
    with closing(Session({}, Setup(Listener(), shape=shape))) as session:
        session.executor = lambda stage: Inline()
        return session.run(str(project.root / "jobs/job.py"))


def table(rows):
    return "".join(f"{key},{number}\n" for key, number in [("k", "n"), *rows]).encode()


@pytest.mark.parametrize("total", SUMS)
def test_any_edit_gives_the_right_totals(project, total):
    project.job(JOB + total)
    chance, files = random.Random(total), {}

    def new_rows():
        return [
            (chance.choice("abcde"), chance.randrange(999)) for _ in range(chance.choice([3, 30]))
        ]

    def put(name, rows, packed=False):
        files[name] = rows
        project.input(name, gzip.compress(table(rows)) if packed else table(rows))

    def remove(name):
        (project.root / "fs_map" / name).unlink()
        return files.pop(name)

    edits = [
        lambda old, new: put(new, new_rows()),
        lambda old, new: put(old, files[old] + new_rows(), old.endswith(".gz")),
        lambda old, new: put(new, remove(old)),
        lambda old, new: put(f"{new}.gz", files[old], packed=True),
        lambda old, new: put(old, files[old], packed=True),
        lambda old, new: remove(old),
    ]
    for name in "abcdef":
        put(f"{name}.csv", new_rows())
    for number, edit in enumerate(edits * 3):
        edit(chance.choice(sorted(files)), f"{chance.choice('abcdef')}{number}.csv")
        counters, totals = run(project).counters, Counter()
        for key, n in (row for rows in files.values() for row in rows):
            totals[key] += n
        assert project.results() == {key: {"n": n} for key, n in totals.items()}
        assert counters == {"rows": sum(map(len, files.values()))}


def test_the_store_is_smaller_and_only_what_changed_counts_as_mapped(project):
    job, sizes = project.job(JOB + SUMS[0]), {}
    for number in range(6):
        project.input(f"{number}.csv", table([("a", number)]))
    for cheap_ratio in (NEVER, ALWAYS):
        project.mrun("clean", job)
        run(project, cheap_ratio)
        sizes[cheap_ratio] = sum(p.stat().st_size for p in project.root.rglob("*.seg"))
    assert sizes[ALWAYS] < sizes[NEVER] - 6 * 200
    (project.root / "fs_map/2.csv").rename(project.root / "fs_map/2b.csv")
    project.input("3.csv", table([("a", 10)]))
    assert run(project).mapped == 1
    assert project.results() == {"a": {"n": 22}}


def test_a_leaf_that_is_slow_to_make_is_kept(project):
    slow = "__import__('time').sleep(0.2); print(name); return rows"
    project.job(JOB.replace("return rows", slow) + SUMS[0])
    for name in "abc":
        project.input(f"{name}.csv", table([("a", ord(name))]))
    project.run()
    project.input("b.csv", table([("a", 1)]))
    assert re.findall(r"^\w\.csv", project.mrun("jobs/job.py").stderr, re.MULTILINE) == ["b.csv"]


def test_a_broken_rule_is_still_found(project):
    project.job(JOB + 'combine = pl.count("n")')
    project.input("a.csv", table([("a", 5), ("a", 7), ("b", 1)]))
    with pytest.raises(MrunError, match="combine"):
        run(project)


def test_show_finds_where_a_key_came_from(project):
    project.job(JOB + SUMS[0])
    for number in range(3):
        project.input(f"{number}.csv", table([("b", 1)] * 9 + [("a", 7)] * (number == 1)))
    run(project)
    mapped, raw = (project.mrun("show", "job", "a", how).stdout for how in ("--mapped", "--raw"))
    assert json.loads(mapped) == {"input": "1.csv", "value": {"n": 7}}
    assert json.loads(raw) == {"input": "1.csv", "line": 11, "record": {"k": "a", "n": 7}}
