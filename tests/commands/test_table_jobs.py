"""Table jobs, through the command or a session in this process."""

import json
import random
from contextlib import closing
from decimal import Decimal

import polars as pl
import pytest
from harness import eventually

from mr_cli import MrunError
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape

JOB = """import polars as pl
from decimal import Decimal
FORMAT = "{}"
OUTPUT = "jsonl"
KEY_COLUMNS = ["k"]
{}
def map_table(name, rows):
    return {}
{}
"""
NUMBERS = 'COLUMNS = {"k": str, "n": int}'


def job(project, returned="rows", below='combine = pl.sum("n")', above=NUMBERS, format="csv"):
    return project.job(JOB.format(format, above, returned, below))


def run(project, name="job"):
    """In this process, which spares each run the import of Polars. Each file is a batch."""
    with closing(Session({}, Setup(Listener(), shape=Shape(batch_splits=0.5)))) as session:
        session.executor = lambda stage: Inline()
        return session.run(str(project.root / f"jobs/{name}.py"))


def failure(project):
    with pytest.raises(MrunError) as caught:
        run(project)
    return str(caught.value)


def lines(done):
    return list(map(json.loads, done.stdout.splitlines()))


def test_float_sums_repeat_for_any_workers_memory_and_history(project):
    chance = random.Random(0)

    def write(day):
        cells = (
            (chance.randrange(3000), chance.gauss() * 9 ** chance.randrange(9)) for _ in range(9000)
        )
        project.input(f"{day}.csv", "k,x\n" + "".join(f"{k},{x}\n" for k, x in cells))

    job(project, below='reduce = pl.sum("x")', above='COLUMNS = {"k": int, "x": float}')
    for day in range(4):
        write(day)
    project.run("-j", "1", "--memory", "1MB")
    with open(project.root / "fs_map/1.csv", "a") as file:
        file.write("7,0.1\n9999,2\n")
    report = project.run("-j", "2")
    assert (report["mapped"], report["reduced"]) == (1, 2)
    project.mrun("verify", "jobs/job.py")


def test_sums_are_exact_or_an_error(project):
    job(
        project,
        above='COLUMNS = {"k": str, "n": int, "d": Decimal}',
        below="combine = pl.all().sum()",
    )
    for name in "ab":
        project.input(name, f"k,n,d\nbig,{2**63 - 1},0.10\nbig,{2**63 - 1},0.125\n")
    run(project)
    line = f'{{"key":"big","value":{{"n":{2**65 - 4},"d":0.45}}}}\n'
    assert project.published()["result/job.jsonl"] == line.encode()
    project.input("c", "k,n,d\n" + f"huge,1,{9 * 10**19}\n" * 4)
    assert failure(project).splitlines() == [
        "combine failed on the key 'huge'",
        '  File "jobs/job.py", line 9, in combine',
        "'d' reaches 1e+20, which is too large to hold exactly",
    ]
    project.input("c", f"k,n,d\nhuge,{2**63},1\n")
    assert failure(project).startswith("c: the column 'n' does not fit one type")


def test_all_results_have_the_types_of_all_inputs(project):
    job(project, format="jsonl", above="")
    project.input("a", '{"k": 1, "n": 2}\n')
    project.input("b", '{"k": 2, "n": null}\n')
    run(project)
    assert repr(project.results()) == "{1: {'n': 2}, 2: {'n': 0}}"
    project.input("c", '{"k": 3, "n": 0.5}\n')
    run(project)
    assert repr(project.results()) == "{1: {'n': 2.0}, 2: {'n': 0.0}, 3: {'n': 0.5}}"
    project.input("d", '{"k": "3", "n": 1}\n')
    assert "the column 'k' as String for the inputs from d on, but as Int64" in failure(project)


def test_a_piece_without_times_takes_the_zone_of_the_others(project):
    columns = 'from datetime import datetime\nCOLUMNS = {"k": float, "t": datetime}'
    job(project, above=columns, below='combine = pl.max("t")')
    project.input("a", "k,t\n-0.0,\n1,\n")
    run(project)
    project.input("b", "k,t\n0,2024-01-01T01:00+01:00\n")
    run(project)
    assert repr(project.results()) == "{0.0: {'t': '2024-01-01T00:00:00+00:00'}, 1.0: {'t': None}}"


@pytest.mark.parametrize(
    ("parts", "words"),
    [
        ({"returned": 'rows.select("m")'}, ["failed on a.csv\n", 'job.py", line 8', '"m"']),
        ({"returned": 'rows.lazy().select("m")'}, ["failed on a.csv\n", 'job.py", line 7']),
        ({"returned": 'rows.cast({"k": int})'}, ["map_table failed on a.csv:3\n", "line 8"]),
        ({"returned": 'rows.drop("k")'}, ["KEY_COLUMNS has 'k', but it returned only ['n']"]),
        ({"returned": 'rows.rename({"n": "*"})'}, ["takes the column '*' for a pattern"]),
        ({"returned": "[1]"}, ["it returned [1]. Return a frame, or None."]),
        ({"returned": "rows.with_columns(k=[1])"}, ["'k', of type List(Int64), cannot be a key"]),
        ({"returned": 'rows.with_columns(k=0 / (pl.col("n") - 1))'}, ["a.csv:2", "NaN cannot"]),
        ({"below": "combine = pl.len()"}, ["took the columns ['n'] and gave ['len']"]),
        ({"below": 'combine = pl.col("n") + 1'}, ["must give one such value"]),
        ({"below": 'reduce = pl.sum("n").cast(pl.Int8)'}, ["on the key 'x'", "line 9, in reduce"]),
        ({"below": 'reduce = pl.sum("m")'}, ["reduce failed\n", "line 9"]),
        ({"below": 'reduce = pl.sum("n") / 0'}, ["on the key", "JSON cannot hold infinity"]),
        ({"below": ""}, ["the key 'x' has 2 values, and the job has no reduce"]),
        ({"below": 'reduce = "sum"'}, ["reduce is a Polars expression such as"]),
        ({"above": "KEY_COLUMNS = None"}, ["map_table needs KEY_COLUMNS"]),
        ({"above": "", "format": "text"}, ["map_table needs FORMAT to be one of"]),
        ({"above": "CONCURRENCY = 2"}, ["CONCURRENCY is for map"]),
        (
            {"above": "def map(name, row): pass"},
            ["combine is an expression, which needs map_table"],
        ),
    ],
)
def test_errors_name_the_input_or_the_key_and_the_line(project, parts, words):
    project.input("a.csv", "k,n\n5,1\nx,100\nx,100\n")
    job(project, **parts)
    message = failure(project)
    assert [word for word in words if word not in message] == [], message


@pytest.mark.parametrize(
    ("parts", "total"),
    [
        ({"returned": "rows.to_arrow()"}, {"n": 3}),
        ({"returned": 'rows.select("n", pl.col("k").cast(pl.Categorical))'}, {"n": 3}),
        ({"below": "def reduce(key, values): return values"}, [{"n": 1}, {"n": 2}]),
        ({"below": 'combine = pl.max("n")\nreduce = lambda key, values: values'}, [{"n": 2}]),
        ({"below": "def combine(key, values): return values[-1]"}, {"n": 2}),
        ({"below": 'combine = lambda k, v: v[-1]\nreduce = pl.first("n") / 4'}, {"n": 0.5}),
        ({"returned": 'rows.select("k")', "below": "reduce = pl.len()"}, {"len": 2}),
        ({"returned": 'rows if name == "b" else None', "below": ""}, {"n": 2}),
        ({"above": "", "below": 'reduce = pl.col("n").str.join()'}, {"n": "12"}),
    ],
)
def test_functions_and_expressions_mix(project, parts, total):
    project.input("a", "k,n\nx,1\n")
    project.input("b", "n;k\n2;x\n")
    project.input("empty", "")
    job(project, **parts)
    run(project)
    assert project.results() == {"x": total}


def test_bad_rows_are_skipped_and_origins_are_shown(project):
    project.input("a.csv", "k,n\n1,1\n2,two\nx,3\n\n1,4\n")
    job(project, 'rows.cast({"k": int})', above=f"{NUMBERS}\nMAX_BAD_RECORDS = 2")
    done = project.mrun("jobs/job.py")
    assert "a.csv:3" in done.stderr and "a.csv:4: InvalidOperationError" in done.stderr
    assert project.run("--retry-skipped")["skipped"] == 2
    assert project.results() == {1: {"n": 5}}
    raw = lines(project.mrun("show", "job", "1", "--raw"))
    assert [(row["line"], row["record"]["n"]) for row in raw] == [(2, 1), (6, 4)]
    mapped = lines(project.mrun("show", "job", "1", "--mapped"))
    assert mapped == [{"input": "a.csv", "value": {"n": n}} for n in (1, 4)]


def test_try_refuses_a_job_if_pieces_change_the_answer(project):
    project.input("a.csv", "k,n\nx,1\nx,2\nx,6\n")
    job(project, 'rows.group_by("k").sum()')
    done = project.mrun("try", "jobs/job.py")
    assert "k: String, n: Int64" in done.stdout and '"x" -> {"n":9}' in done.stdout
    assert "3 records" in done.stdout and not done.stderr
    job(project, "rows.head(1)")
    message = project.mrun("try", "jobs/job.py", status=2).stderr
    assert "map_table changes the answer" in message and "in one piece: {'n': 1}" in message
    job(project, below='combine = pl.mean("n")')
    message = project.mrun("try", "jobs/job.py", status=2).stderr
    assert "combine changes the answer" in message and "reduce = pl.mean('n')" in message


def test_an_earlier_jobs_results_count_as_inputs_one_by_one(project):
    project.input("a", "")
    project.job(
        "OUTPUT = 'none'\ndef map(name, data): return dict.fromkeys(range(5000), 1)", "ones"
    )
    project.job("AFTER = 'ones.py'\nKEY_COLUMNS = []\ndef reduce_table(key, rows): return rows")
    report = project.run()
    assert report["mapped"] == report["inputs"] == 5000


def test_chains_side_inputs_and_memos(project):
    project.input("a.csv", "k,n\nx,1.5\ny,2\nx,3\n")
    job(project, above='COLUMNS = {"k": str, "n": Decimal}')
    plain = """
        import sys
        AFTER = "job.py"
        KEY_COLUMNS = ["letter", "size"]
        OUTPUT = "none"
        def map(key, value):
            assert "polars" not in sys.modules
            return (key, len(key)), value["n"] * 2
    """
    last = """
        import polars as pl
        from mr_cli import memo, results
        AFTER = "plain.py"
        KEY_COLUMNS = ["word"]
        SUMS = pl.DataFrame([{"letter": k, **v} for k, v in results("job.py").items()])
        @memo(batch=10)
        def spelt(letters):
            return [letter * 3 for letter in letters]
        def map_table(name, rows):
            rows = rows.join(SUMS, on="letter").with_columns(job=pl.lit(name))
            return rows.with_columns(word=pl.Series(spelt(rows["letter"].to_list()), dtype=str))
    """
    project.job(plain, "plain")
    project.job(last, "last")
    project.run(job="last")
    published = project.published()
    assert json.loads(published["result/last/xxx.json"], parse_float=Decimal) == {
        "letter": "x",
        "size": 1,
        "value": Decimal("9.00"),
        "n": Decimal("4.50"),
        "job": "plain",
    }
    project.input("b.csv", "k,n\nz,1\n")
    assert [(use["calls"], use["hits"]) for use in project.run(job="last")["memos"].values()] == [
        (1, 2)
    ]
    assert lines(project.mrun("show", "last", "yyy", "--raw")) == [
        {"input": "plain", "record": {"letter": "y", "size": 1, "value": 4}}
    ]


def test_watch_keeps_parquet_up_to_date(project):
    def sums():
        path = project.root / "fs/result/job.parquet"
        # Given a path, Polars opens it more than once, and could meet two versions.
        return path.exists() and pl.read_parquet(path.read_bytes()).rows()

    def write(name, **columns):
        pl.DataFrame(columns).write_parquet(project.root / "staged")
        (project.root / "staged").rename(project.root / "fs_map" / name)

    job(project, format="parquet", above='OUTPUT = "parquet"')
    write("a.parquet", k=["x", "y"], n=pl.Series([100, 100], dtype=pl.Int8))
    project.start("watch", "jobs/job.py", "-q")
    eventually(lambda: sums() == [("x", 100), ("y", 100)])
    write("b.parquet", n=[100], k=["x"])
    eventually(lambda: sums() == [("x", 200), ("y", 100)])


def test_timeout_stops_an_expression(project):
    project.input("a.csv", "k,n\nx,1\n")
    stuck = 'pl.col("n").map_batches(lambda n: time.sleep(99), pl.Int64).sum()'
    job(project, below=f"import time\nTIMEOUT = 0.5\nreduce = {stuck}")
    assert "reduce on 1 row" in project.fail()


@pytest.mark.parametrize(
    ("columns", "inputs", "words"),
    [
        ("Decimal", ["k,n\na,5.551115123125783e-17\nb,2500000.25\n"], "2500000.25 has over 38"),
        ("Decimal", ["k,n\na,5.551115123125783e-17\n", "k,n\na,2500000.25\n"], "no one type holds"),
        ("Decimal", ["k,n\n" + f"a,{9 * 10**19}\n" * 2], "too large to hold exactly"),
        ("time", ["k,n\na,10:00+02:00\n"], "a time of day with a zone"),
        (None, ['{"k": 1, "n": 1}\n', '{"k": 1, "N": 1}\n'], "column 'n' as 'N'"),
        (None, [f'{{"k": {2**53 + 1}, "n": 1}}\n', '{"k": 0.5, "n": 1}\n'], "would be rounded"),
        (None, [f'{{"k": {2**53 + 1}, "n": 1}}\n{{"k": 0.5, "n": 1}}\n'], "no float equals"),
    ],
)
def test_no_value_is_changed_to_fit_a_column(project, columns, inputs, words):
    above = f'from datetime import time\nCOLUMNS = {{"k": str, "n": {columns}}}' if columns else ""
    mean = 'reduce = pl.sum("n") / pl.len()'
    job(project, below=mean, above=above, format="csv" if columns else "jsonl")
    for name, text in zip("ab", inputs):
        project.input(name, text)
    assert words in failure(project)


def test_columns_that_differ_in_case_are_to_be_renamed(project):
    project.input("a", '{"k": 1, "Name": "a"}')
    project.input("b", '{"k": 2, "name": "b"}')
    job(project, below="", above="", format="jsonl")
    assert "differ only in letter case or punctuation. Rename one" in failure(project)
