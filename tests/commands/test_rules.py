"""A job whose results would depend on how its work is divided is refused, and no other is."""

import gzip
import re
import textwrap
from contextlib import closing
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from mr_cli import MrunError, results
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline

JOB = """
import random, statistics
from collections import Counter
from decimal import Decimal
from heapq import nlargest
from itertools import chain
import numpy as np
FORMAT, OUTPUT = "lines", "jsonl"
def map(name, line):
    n = int(line)
    return "k", {}
def combine(key, v): return {}
{}
"""
TABLE_JOB = """
import polars as pl
FORMAT, OUTPUT, KEY_COLUMNS = "csv", "jsonl", ["k"]
COLUMNS = dict(k=str, id=str, n=int, x=float)
def map_table(name, rows): return {}
{}
"""
SKETCHES = """
def frequent(counters, room=3):
    total = sum(counters, Counter())
    cut = sorted(total.values())[-room - 1] if len(total) > room else 0
    return Counter({word: n - cut for word, n in total.items() if n > cut})

def digest(digests, room=20):
    points = sorted(chain(*digests))
    while len(points) > room:
        at = min(range(len(points) - 1), key=lambda at: points[at][1] + points[at + 1][1])
        (a, m), (b, n) = points[at : at + 2]
        points[at : at + 2] = [((a * m + b * n) / (m + n), m + n)]
    return points

def moments(parts):
    n = sum(part[0] for part in parts)
    mean = sum(count * own for count, own, _ in parts) / n
    return n, mean, sum(m2 + count * (own - mean) ** 2 for count, own, m2 in parts)

def rises(runs):
    return sum(one[1] < other[0] for one, other in zip(runs, runs[1:]))

class Ring:
    def __init__(self): self.next = self

class Registers:
    def __init__(self, cells): self.cells = cells
"""
PANDAS = "import pandas as pd"
NUMBERS = [3, 10, 4, 4, 250, -7, 19]
# Each layout is the lines of some files. In the last two, a key's leaf holds only its total.
LAYOUTS = [[NUMBERS], [[n] for n in NUMBERS], [NUMBERS * 4], [NUMBERS * 4, [8] * 24]]
ROWS = "k,id,n,x\n" + "".join(f"{'ab'[n % 2]},i{n},{n * 7 % 41},{n / 7 - 3}\n" for n in range(40))


def run(project):
    """In this process, which spares each run its imports."""
    with closing(Session({}, Setup(Listener()))) as session:
        session.executor = lambda stage: Inline()
        return session.run(str(project.root / "jobs/job.py"))


def refusal(project):
    before = project.published()
    with pytest.raises(MrunError) as caught:
        run(project)
    assert caught.value.exit_status == 2 and project.published() == before, caught.value
    return str(caught.value)


def each_layout(project):
    for layout in LAYOUTS:
        for old in project.root.glob("fs_map/*"):
            old.unlink()
        for at, numbers in enumerate(layout):
            project.input(str(at), "".join(f"{n}\n" for n in numbers))
        with (project.root / "jobs/job.py").open("a") as job:
            job.write(f"\nLAYOUT = {layout}\n")  # The code is new each time.
        yield


@pytest.mark.parametrize(
    ("value", "combine", "more"),
    [
        ("1", "len(v)", ""),
        ("n", "len(set(v))", ""),
        ("n", "sum(v) / len(v)", ""),
        ("n + 1.7e9", "statistics.mean(v)", ""),
        ("n", "statistics.median_low(v)", ""),
        ("n", "max(v) - min(v)", ""),
        ("n", "sum(x * x for x in v)", ""),
        ("n", "v", ""),
        ("(1, n / 2)", "(sum(p[0] for p in v), statistics.mean(p[1] for p in v))", ""),
        ("1", "sum(v)", "def reduce(key, v): return len(v)"),
        ("n", "sum(v)", "def reduce(key, v): return {'mean': sum(v) / len(v)}"),
        ("n", "sum(v)", "def unreduce(key, total, value): return total + value"),
        ("n", "sum(v)", "def unreduce(key, total, value): return total - 1"),
        ("n", "max(v)", "def unreduce(key, total, value): return total"),
    ],
)
def test_a_wrong_combine_is_refused(project, value, combine, more):
    project.job(JOB.format(value, combine, more))
    for _ in each_layout(project):
        assert "changes the answer for the key 'k'" in refusal(project)


@pytest.mark.parametrize(
    ("value", "combine"),
    [
        ("line", "statistics.mode(v)"),
        ("line", "Counter(v)"),
        ("[line]", "Counter(chain(*v))"),
        ("np.arange(50.0) * n", "np.mean(v, axis=0)"),
        ("{'n': n}", "sum(x['n'] for x in v)"),
    ],
)
def test_a_wrong_combine_of_other_values_is_refused(project, value, combine):
    project.job(JOB.format(value, combine, ""))
    project.input("a", "3\n3\n10\n")
    project.input("b", "3\n")
    assert "combine changes the answer" in refusal(project)


@pytest.mark.parametrize(
    ("value", "combine", "more"),
    [
        ("n / 7 * 10 ** (n % 17)", "sum(v)", "def reduce(key, v): return f'{v[0]:.17g}'"),
        ("0.3 if n == 3 else -0.2", "sum(v)", ""),
        ("n / 7", "round(sum(v), 2)", ""),
        ("Decimal(n) / 7", "sum(v)", ""),
        ("float('nan')", "sum(v)", ""),
        ("float('inf')", "min(v)", "def reduce(key, v): return 1"),
        ("10 ** 400 + n", "sum(v)", ""),
        ("np.arange(-2, 3, dtype='f4') / n", "np.sum(v, axis=0)", ""),
        ("[(n % 3, line)]", "nlargest(2, chain(*v), key=lambda pair: pair[0])", ""),
        ("{n, n * 8}", "set().union(*v)", ""),
        ("[n * 8, n * 64]", "list(set(chain(*v)))", ""),
        ("line", "' '.join(set(' '.join(v).split()))", ""),
        ("Counter(line)", "sum(v, Counter())", ""),
        ("line", "', '.join(v)", ""),
        ("line", "v[-1]", "def reduce(key, v): return v"),
        ("None", "None", ""),
        (
            "line",
            "'(' + ''.join(v) + ')'",
            "def reduce(key, v): return sum(c == '4' for c in v[0])",
        ),
        ("(1, n, 0)", "moments(v)", SKETCHES),
        ("Counter(str(n**9))", "frequent(v)", SKETCHES),
        ("[(n * at % 31, 1) for at in range(20)]", "digest(v)", SKETCHES),
        (
            "Registers(np.arange(64) * n % 5)",
            "Registers(np.max([r.cells for r in v], axis=0))",
            f"{SKETCHES}\ndef reduce(key, v): return v[0].cells.sum()",
        ),
        ("Decimal('Infinity')", "max(v)", "def reduce(key, v): return 1"),
        ("Ring()", "v[0]", f"{SKETCHES}\ndef reduce(key, v): return 1"),
        ("line.encode()", "b''.join(v)", "def reduce(key, v): return len(v[0])"),
        (
            "pd.DataFrame({'n': [n]})",
            "pd.concat(v)",
            f"{PANDAS}\ndef reduce(k, v): return len(v[0])",
        ),
        ("{line: n}", "{k: n for part in v for k, n in part.items()}", ""),
        ("(n, n, 0)", "(v[0][0], v[-1][1], sum(x[2] for x in v) + rises(v))", SKETCHES),
        ("abs(n)", "min(100, sum(v))", ""),
        ("n / 10", "float(np.logaddexp.reduce(v))", ""),
        ("n", "random.choice(v) + random.random()", ""),
        ("n", "sum(v)", "def reduce(key, v):\n    assert len(v) == 1\n    return v[0]"),
        ("n", "max(v)", "def reduce(key, v): return sum(v) + len(key)"),
        ("n", "sum(v)", "def reduce(key, v): return len(str(v[0]))"),
        ("n", "sum(v)", "def unreduce(key, total, value): return total - value"),
        ("n / 2", "max(v)", "def unreduce(key, total, value): return 0  # Never called."),
    ],
)
def test_a_right_combine_passes(project, value, combine, more):
    project.job(JOB.format(value, combine, more))
    for _ in each_layout(project):
        assert "check" in run(project).phases


@pytest.mark.parametrize(
    ("returned", "below"),
    [
        ("rows.select('k', 'id', n=1)", "combine = [pl.n_unique('id'), pl.sum('n')]"),
        ("rows.select('k', n=1)", "combine = pl.count('n')"),
        ("rows.select('k', n=1)", "combine = pl.mean('n')"),
        ("rows.select('k', 'x')", "combine = pl.median('x')"),
        ("rows.select('k', 'x')", "combine = pl.sum('x')\nreduce = pl.mean('x')"),
        ("rows.select('k', 'n')", "combine = pl.sum('n')\nreduce = pl.len()"),
        ("rows.select('k', 'n')", "def combine(key, v): return {'n': len(v)}"),
        ("rows.unique('id').select('k', n=1)", "combine = pl.sum('n')"),
        ("rows.select('k', pl.col('n').rank())", "combine = pl.max('n')"),
        ("rows.head(100)", "reduce = pl.len()"),
        ("rows.head(3)", "def reduce(key, v): return len(v)"),
        ("rows.sort('n')", "reduce = pl.last('n')"),
        ("rows.with_columns(pl.col('x').cum_sum())", "reduce = pl.sum('x')"),
        ("rows.group_by('k').agg(pl.mean('n'))", "reduce = pl.mean('n')"),
        ("rows.group_by('k').len()", ""),
        ("rows.unique('id')", "def reduce_table(key, rows): return rows"),
        (
            "rows.head(5)",
            "KEY_COLUMNS = []\ndef reduce_table(key, rows): return rows.select(pl.len())",
        ),
        ("rows.select('n')", "KEY_COLUMNS = []\ncombine = pl.mean('n')"),
        ("rows.select('n').unique()", "KEY_COLUMNS = []\ncombine = pl.sum('n')"),
        ("rows.filter(pl.col('n') == 27).unique()", "reduce = pl.len()"),
    ],
)
def test_a_wrong_table_job_is_refused(project, returned, below):
    project.input("a.csv", ROWS)
    project.job(TABLE_JOB.format(returned, below))
    assert "changes the answer for the key" in refusal(project)


@pytest.mark.parametrize(
    ("returned", "below"),
    [
        ("rows", "combine = [pl.sum('n', 'x'), pl.last('id')]"),
        ("rows.select('k', 'id')", "combine = pl.col('id').str.join(',')"),
        ("rows", "combine = pl.all().sort_by('n').last()\nreduce = pl.first('id')"),
        ("rows.select('k', 'n', b=pl.col('n') > 1)", "combine = pl.sum('n', 'b')"),
        (
            "rows.select('k', 'x', n=1)",
            "combine = pl.sum('x', 'n')\nreduce = pl.sum('x') / pl.sum('n')",
        ),
        (
            "rows.select('k', 'x', n=1)",
            "combine = pl.sum('x', 'n')\nreduce = pl.max('x') / pl.sum('n')",
        ),
        (
            "rows.select('k', 'x', 'n')",
            "combine = pl.max('x', 'n')\nreduce = pl.sum('x') / pl.sum('n')",
        ),
        ("rows.group_by('k').agg(pl.sum('x'), n=pl.len())", "combine = pl.sum('x', 'n')"),
        ("rows.unique('id').select('k', 'n')", "combine = pl.max('n')"),
        ("rows.select('k', 'id').unique()", "reduce = pl.col('id').unique()"),
        ("rows.select('k', 'id').unique()", "def reduce(key, v): return len({r['id'] for r in v})"),
        (
            "rows.group_by('k').agg(pl.col('n').top_k(3)).explode('n')",
            "reduce = pl.col('n').top_k(3)",
        ),
        ("rows.select('k', pl.concat_list('id'))", "combine = pl.col('id').explode().unique()"),
        ("rows.sort('x', descending=True)", "reduce = pl.median('n')"),
        ("rows.select(k='id', n='n').unique()", ""),
        ("rows.unique('id')", "def reduce_table(key, rows): return rows.unique('id')"),
        ("rows.select(pl.sum('x', 'n'))", "KEY_COLUMNS = []\ncombine = pl.sum('x', 'n')"),
        (
            "rows.select('n').unique()",
            "KEY_COLUMNS = []\ndef reduce(key, v): return min(map(str, v))",
        ),
        ("rows.with_columns(x=__import__('random').random())", "reduce = pl.sum('x')"),
        ("rows.pivot('k', index='id', values='n').select(k='id')", "reduce = pl.len()"),
    ],
)
def test_a_right_table_job_passes(project, returned, below):
    project.input("a.csv", ROWS)
    project.job(TABLE_JOB.format(returned, below))
    assert "check" in run(project).phases


def test_the_refusal_lasts_until_its_rewrite_is_pasted(project):
    project.input("a", "1\n1\n")
    project.input("b", "1\n")
    path = project.job(JOB.format("1", "sum(v)", ""))
    project.run()
    project.job(JOB.format("1", "len(v)", ""))
    message = project.fail(status=2)
    assert re.search(r"in one step: +3\n +that total combined again: 1\n", message)
    assert message.partition("error:")[2] in project.fail(status=2)
    assert message.partition("error:")[2] in project.mrun("try", "job", status=2).stderr
    assert project.results() == {"k": 3}
    rewrite = textwrap.dedent(re.search(r"(^    .*\n)+", message, re.M)[0])
    path.write_text(path.read_text().replace("def combine(key, v): return len(v)", rewrite))
    project.input("c", "1\n")
    project.run()
    assert project.results() == {"k": 4}


@pytest.mark.parametrize(
    ("job", "nothing", "telling"),
    [
        (JOB.format("n", "len(v)", ""), "", "1\n"),
        (JOB.format("line", "statistics.mode(v)", ""), "1\n", "2\n"),
        (TABLE_JOB.format("rows.unique()", "reduce = pl.len()"), "k,id,n,x\n", ROWS),
    ],
)
def test_a_job_is_checked_once_there_is_a_sample(project, job, nothing, telling):
    project.job(job)
    project.input("a", nothing)
    run(project)
    assert "check" not in run(project).phases
    project.input("b", telling)
    assert refusal(project) == refusal(project)


def test_the_rewrite_of_map_table_gives_it_each_input_whole(project):
    project.input("a.csv", ROWS + ROWS.partition("\n")[2] * 5000)  # It is cut into pieces.
    project.input("b.csv", ROWS)
    job = TABLE_JOB.format("rows.unique('id').select(n=pl.len(), k=pl.lit(name))", "")
    project.job(job)
    rewrite = textwrap.dedent(refusal(project).partition("a later job:\n")[2])
    project.job(job + rewrite)
    run(project)
    assert results(str(project.root / "jobs/job.py"), root=project.root).frame().rows() == [
        (name, 40, name) for name in ("a.csv", "b.csv")
    ]


@pytest.mark.parametrize(
    "job",
    [
        "FORMAT = 'csv'\ndef reduce_table(key, rows): return rows.unique()",
        "FORMAT = 'path'\ndef map_table(name, path): return pl.read_csv(path).head(1)",
    ],
)
def test_a_job_that_gets_no_pieces_has_no_check(project, job):
    project.input("a.csv", ROWS)
    project.job(f"import polars as pl\nKEY_COLUMNS = ['k']\n{job}")
    assert "check" not in run(project).phases


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.zip"])
def test_a_new_reduce_can_make_an_early_step_wrong(project, name):
    path = project.input(name, gzip.compress(ROWS.encode()) if name.endswith(".gz") else ROWS)
    if name.endswith(".zip"):
        with ZipFile(path, "w", ZIP_DEFLATED) as archive:
            archive.writestr("b.csv", ROWS)
            archive.writestr("a.csv", ROWS)
    project.job(TABLE_JOB.format("rows.unique()", "reduce = pl.max('n')"))
    run(project)
    project.job(TABLE_JOB.format("rows.unique()", "reduce = pl.sum('n')"))
    assert "in one piece" in refusal(project)


@pytest.mark.parametrize(
    ("label", "use"),
    [
        ("pl.Series(sizes(rows['id'].to_list()))", {"hits": 3960, "calls": 40}),
        ("total(rows['id'].to_list())", {"hits": 0, "calls": 1}),
    ],
)
def test_the_check_is_small_and_free_and_an_update_has_none(project, label, use):
    project.input("a.csv", ROWS + ROWS.partition("\n")[2] * 99)
    below = """
        combine = pl.sum("n")
        from mr_cli import count, memo
        @memo(batch=100)
        def sizes(ids): return list(map(len, ids))
        @memo
        def total(ids): return 1
        def mapped(rows):
            print("rows", len(rows))
            count("rows", len(rows))
            return rows.select("k", n=LABEL)
    """
    project.job(TABLE_JOB.format("mapped(rows)", textwrap.dedent(below).replace("LABEL", label)))
    done = project.mrun("job", "--max-calls", use["calls"])
    first, *checked = map(int, re.findall(r"^rows (\d+)", done.stderr, re.M))
    assert first == 4000 and 0 < len(checked) <= 5 and sum(checked) < 200
    assert "counted rows 4,000\n" in done.stderr
    assert f"{use['hits']:,} hits, {use['calls']} call" in done.stderr
    project.input("b.csv", ROWS)
    assert re.findall(r"^rows (\d+)", project.mrun("job").stderr, re.M) == ["40"]
