"""Jobs with `reduce_table`, mostly through a session in this process."""

import json
import sqlite3
from contextlib import closing
from datetime import date
from decimal import Decimal

import duckdb
import pandas as pd
import polars as pl
import pytest
from harness import eventually, visible_files
from polars.testing import assert_frame_equal
from terminal import screen

from mr_cli import MrunError, results
from mr_cli.engine.report import Listener
from mr_cli.engine.session import Session
from mr_cli.engine.stage import Setup
from mr_cli.executors.inline import Inline
from mr_cli.protocol.shape import Shape
from mr_cli.store.segments import Segments

ORDERS = """import polars as pl
from datetime import date
from mr_cli import count
INPUT = "*.csv"
FORMAT = "csv"
COLUMNS = {{"id": int, "day": date, "cents": int}}
KEY_COLUMNS = {keys}
OUTPUT = "{output}"
{above}
def reduce_table(day, rows):
    count("rows", len(rows))
    return {returned}
"""
LATEST = 'rows.unique("id", keep="last", maintain_order=True)'
FIRST, SECOND = date(2026, 1, 1), date(2026, 1, 2)


def job(project, returned=LATEST, output="parquet", keys='["day"]', above=""):
    project.job(ORDERS.format(returned=returned, output=output, keys=keys, above=above))


@pytest.fixture
def orders(project):
    project.input("1.csv", "id,day,cents\n1,2026-01-01,10\n2,2026-01-01,20\n")
    project.input("2.csv", "id,day,cents\n3,2026-01-02,30\n1,2026-01-01,11\n")
    job(project)
    return project


def run(project, name="job", shape=Shape(batch_splits=2), **flags):  # noqa: B008
    """In this process, which spares each run the import of Polars."""
    with closing(Session(flags, Setup(Listener(), shape=shape))) as session:
        session.executor = lambda stage: Inline()
        return session.run(str(project.root / f"jobs/{name}.py"))


def failure(project, **flags):
    with pytest.raises(MrunError) as caught:
        run(project, **flags)
    return str(caught.value)


def kept(project, name="job"):
    return results(project.root / f"jobs/{name}.py")


def files(project):
    return visible_files(project.root / "fs/result")


def query(project, sql):
    with closing(sqlite3.connect(project.root / "fs/result/job.sqlite")) as database, database:
        return database.execute(sql).fetchall()


def test_three_libraries_read_the_folder_as_one_table(orders):
    orders.job((orders.root / "jobs/job.py").read_text().replace('OUTPUT = "parquet"', ""))
    report = orders.run()
    assert (report["results"], report["counters"]) == (2, {"rows": 4})
    assert sorted(files(orders)) == [f"job/day=2026-01-0{n}/data.parquet" for n in (1, 2)]
    folder, rows = orders.root / "fs/result/job", [(FIRST, 2, 20), (FIRST, 1, 11), (SECOND, 3, 30)]
    assert pl.read_parquet(folder).select("day", "id", "cents").rows() == rows
    assert duckdb.sql(f"SELECT day, id, cents FROM '{folder}/*/*.parquet'").fetchall() == rows
    assert pd.read_parquet(folder)["day"].tolist() == [str(day) for day, _, _ in rows]
    assert kept(orders).frame().rows() == rows
    assert kept(orders)[SECOND].rows() == rows[2:]


def test_only_changed_keys_are_reduced_and_written(orders):
    run(orders)
    first = orders.root / "fs/result/job/day=2026-01-01/data.parquet"
    stamp = first.stat().st_mtime_ns
    orders.input("2.csv", "id,day,cents\n3,2026-01-02,31\n1,2026-01-01,11\n")
    report = run(orders)
    assert (report.mapped, report.reduced, report.changed) == (1, 1, 1)
    assert first.stat().st_mtime_ns == stamp
    (orders.root / "fs_map/2.csv").unlink()
    assert run(orders).counters == {"rows": 2}
    assert list(files(orders)) == ["job/day=2026-01-01/data.parquet"]
    job(orders, "rows.head(1)")
    assert (run(orders).mapped, kept(orders).frame().rows()) == (0, [(FIRST, 1, 10)])


def test_a_night_reads_no_more_after_many_days_than_after_few(project, monkeypatch):
    def add(day):
        days = [date.fromordinal(739000 + day - (n % 4 == 0)) for n in range(12000)]
        rows = pl.DataFrame({"id": pl.int_range(12000, eager=True).hash(day) // 2, "day": days})
        project.input(f"{day:03}.csv", rows.with_columns(cents=1).write_csv())

    def night(day):
        add(day)
        read.clear()
        assert run(project, shape=Shape(batch_splits=0.5, page_bytes=1 << 16)).reduced == 2
        return sum(read)

    read, fetch = [], Segments.fetch
    monkeypatch.setattr(Segments, "fetch", lambda *a: read.append(a[-1]) or fetch(*a))
    job(project)
    costs = []
    for days in (range(4), range(5, 40)):
        for day in days:
            add(day)
        run(project, shape=Shape(batch_splits=0.5, page_bytes=1 << 16))
        costs.append(night(days.stop))
    assert costs[1] < 1.1 * costs[0]


def test_the_store_holds_the_rows_once_and_the_parts_once(project):
    noise = pl.int_range(200_000, eager=True).hash() // 2  # Eight bytes that nothing compresses.
    project.input("a.csv", pl.DataFrame({"id": noise, "day": FIRST, "cents": 1}).write_csv())
    job(project, "rows")
    run(project)
    stored = sum(path.stat().st_size for path in project.root.glob("fs/reduce/**/*.seg"))
    assert 2 * 8 * len(noise) < stored < 2.2 * 8 * len(noise)


def test_rows_may_come_from_map(project):
    project.input("a.txt", "x 1\ny 2\nx 3\n")
    project.job("""
        from dataclasses import dataclass
        FORMAT = "lines"
        KEY_COLUMNS = ["word", "odd"]

        @dataclass
        class Row:
            n: int

        def map(name, line):
            word, n = line.split()
            yield (word, int(n) % 2), Row(int(n)) if word == "x" else {"n": int(n), "note": "y"}

        def reduce_table(key, rows):
            return rows.select("n", "note").reverse()
    """)
    run(project)
    assert kept(project).frame().rows() == [("x", 1, 3, None), ("x", 1, 1, None), ("y", 0, 2, "y")]
    assert "job/word=y/odd=0/data.parquet" in files(project)


@pytest.mark.parametrize(
    ("pair", "message"),
    [
        ('"k", 1', "needs a dict or a dataclass, not 1"),
        ('"k", {"day": "other"}', "the key 'k' has a value whose 'day' is 'other'"),
        ('("k", "j"), {}', "cannot be a key"),
    ],
)
def test_what_map_gives_must_be_rows(orders, pair, message):
    job(orders, above=f"def map(name, row): return {pair}")
    assert message in failure(orders)


def test_map_table_may_read_the_file_itself(project):
    project.input("a.ipc", pl.DataFrame({"k": ["a", "b"], "n": [1, 2]}).write_ipc(None).getvalue())
    project.input("b.ipc", "no table")
    project.job("""
        import polars as pl
        FORMAT = "path"
        KEY_COLUMNS = []
        MAX_BAD_RECORDS = 1
        OUTPUT = "csv"

        def map_table(name, path):
            return pl.read_ipc(path.read_bytes()).lazy().select("n")

        combine = pl.sum("n")
    """)
    assert run(project).skipped == 1
    assert files(project) == {"job.csv": b"n\n3\n"}
    assert dict(kept(project)) == {(): {"n": 3}}


@pytest.mark.parametrize("output", ["csv", "jsonl", "parquet"])
def test_several_tables_with_and_without_keys(orders, output):
    tables = '{"all": rows, "sums": rows.lazy().select(pl.sum("cents")), "none": None}'
    job(orders, tables, output)
    assert run(orders).output.endswith("job/")
    days = [f"day=2026-01-0{n}/data.{output}" for n in (1, 2)]
    assert sorted(files(orders)) == [f"job/{t}/{day}" for t in ("all", "sums") for day in days]
    assert kept(orders).frame("sums").rows() == [(FIRST, 41), (SECOND, 30)]
    assert kept(orders)[SECOND]["sums"].rows() == [(SECOND, 30)]
    with pytest.raises(MrunError, match="name one of the tables of job: all"):
        kept(orders).frame()
    job(orders, tables, output, keys="[]")
    run(orders)
    assert sorted(files(orders)) == [f"job/all.{output}", f"job/sums.{output}"]
    job(orders, 'rows.select(pl.sum("cents"))', output, keys="[]")
    assert run(orders).output.endswith(f"job.{output}")
    read = {"csv": pl.read_csv, "jsonl": pl.read_ndjson, "parquet": pl.read_parquet}[output]
    assert read(files(orders)[f"job.{output}"]).rows() == [(71,)]


CELLS = """
from datetime import datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo
ROWS = [
    dict(text="=1+1", n=-1, x=1.5, d=Decimal("1.50"), yes=True, tags=["a,b"], t=time(1, 2),
         at=datetime(2026, 1, 1, 1, 2, 3, 500, ZoneInfo("Asia/Tokyo")), span=timedelta(1)),
    dict(text='a "b",\\né', n=None, x=float("nan"), d=None, yes=None, tags=None, t=None,
         at=datetime(2026, 1, 1, tzinfo=ZoneInfo("Asia/Tokyo")), span=None),
    dict(text="-5", n=2**62, x=1e-3, d=Decimal("-2.25"), yes=False, tags=[], t=None, at=None,
         span=None),
]
"""


def test_cells_are_spelt_as_any_job_spells_them(orders):
    rest = f'{CELLS}\nKEY_COLUMNS = ["i"]\nOUTPUT = "{{}}"\ndef map(n, d): return enumerate(ROWS)'
    (orders.root / "fs_map/2.csv").unlink()
    for output in ("csv", "jsonl"):
        job(orders, 'pl.DataFrame(ROWS).with_row_index("i")', output, "[]", CELLS)
        orders.job(rest.replace("{}", output), "plain")
        run(orders), run(orders, "plain")
        ours, theirs = (files(orders)[f"{name}.{output}"] for name in ("job", "plain"))
        if output == "jsonl":
            theirs = [{"i": r["key"], **r["value"]} for r in map(json.loads, theirs.splitlines())]
            ours = list(map(json.loads, ours.splitlines()))
        assert ours == theirs


def test_any_text_is_a_safe_folder_that_readers_decode(project):
    keys = ["../up", "a=b/c", "a", "A", "é", "100%", "NULL", None]
    project.input("a.jsonl", "".join(json.dumps({"k": key, "n": 1}) + "\n" for key in keys))
    project.job('FORMAT = "jsonl"\nKEY_COLUMNS = ["k"]\ndef reduce_table(k, rows): return rows')
    run(project)
    assert len({name.lower() for name in files(project) if name.count("/") == 2}) == len(keys)
    folder = project.root / "fs/result/job"
    assert set(pl.read_parquet(folder)["k"]) == set(keys)
    assert {k for (k,) in duckdb.sql(f"SELECT k FROM '{folder}/*/*.parquet'").fetchall()} == set(
        keys
    )
    project.input("b.jsonl", json.dumps({"k": "x" * 300}))
    assert "too long for the name of a folder" in failure(project)


def test_parts_get_one_schema(orders):
    job(orders, 'rows.pivot("id", index="day", values="cents", aggregate_function="sum")')
    run(orders)
    folder = orders.root / "fs/result/job"
    assert pl.read_parquet(folder).rows() == [(21, 20, None, FIRST), (None, None, 30, SECOND)]
    assert kept(orders)[SECOND].columns == ["day", "1", "2", "3"]
    (orders.root / "fs_map/2.csv").unlink()
    run(orders)
    assert pl.read_parquet(folder).columns == ["1", "2", "day"]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ('rows.select(x=1 if day.day == 1 else pl.lit("a"))', "the column 'x' as String for the"),
        ("rows.with_columns(day=date(2020, 1, 1))", "it changed the key column 'day'"),
        ("[1]", "it returned [1]. Return a frame, or None"),
        ('rows if day.day == 1 else {"a": rows}', "one frame for the key"),
        ("{1: rows}", "Name each with text"),
        ('rows.lazy().select("nothing")', "reduce_table failed on the key datetime.date(2026, 1,"),
        ("1 / 0", "ZeroDivisionError"),
    ],
)
def test_a_part_that_does_not_fit_changes_nothing(orders, returned, message):
    run(orders)
    before = files(orders)
    job(orders, returned)
    assert message in failure(orders)
    assert files(orders) == before


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"above": "def reduce(k, v): pass"}, "so it takes no reduce"),
        ({"above": 'combine = pl.sum("cents")'}, "so it takes no combine"),
        ({"output": "files"}, "needs OUTPUT to be one of parquet"),
        ({"keys": '["dya"]'}, ".csv: KEY_COLUMNS has 'dya', but the rows have only"),
        ({"keys": "None"}, "reduce_table needs KEY_COLUMNS"),
        ({"above": 'FORMAT = "path"; del COLUMNS'}, "without map or map_table needs FORMAT"),
    ],
)
def test_settings_that_do_not_go_with_it(orders, change, message):
    job(orders, **change)
    assert message in failure(orders)


@pytest.mark.parametrize("how", ["no input rows", "no output rows"])
def test_a_table_without_rows_has_its_columns(orders, how):
    above = "def map_table(name, rows): return rows.clear()" * (how == "no input rows")
    returned = 'rows.clear().select("id", half=pl.col("cents") / 2)'
    job(orders, returned, above=above)
    run(orders)
    empty = pl.DataFrame(schema={"day": pl.Date, "id": pl.Int64, "half": pl.Float64})
    assert_frame_equal(pl.read_parquet(orders.root / "fs/result/job"), empty)
    assert_frame_equal(kept(orders).frame(), empty)
    job(orders, returned, "sqlite", above=above)
    run(orders)
    columns = query(orders, "SELECT name, type FROM pragma_table_info('job')")
    assert columns == [("day", "TEXT"), ("id", "INTEGER"), ("half", "REAL")]


def test_sqlite_replaces_only_the_changed_keys_and_mends_edits(orders):
    job(orders, output="sqlite")
    run(orders)
    plan = query(orders, "EXPLAIN QUERY PLAN SELECT * FROM job WHERE day = '2026-01-01'")
    assert "USING INDEX" in plan[0][-1]
    query(orders, "CREATE TABLE log (id)")
    query(orders, "CREATE TRIGGER t AFTER DELETE ON job BEGIN INSERT INTO log VALUES (old.id); END")
    for cents in (31, 32):  # The first run finds the file edited, and the second does not.
        orders.input("3.csv", f"id,day,cents\n3,2026-01-02,{cents}\n")
        run(orders)
    assert query(orders, "SELECT * FROM log") == [(3,), (3,)]
    rows = [("2026-01-01", 1, 11), ("2026-01-01", 2, 20), ("2026-01-02", 3, 32)]
    assert query(orders, "SELECT * FROM job ORDER BY id") == rows
    query(orders, "UPDATE job SET day = 'never' WHERE id = 1")
    assert "job.sqlite" in orders.mrun("verify", "job", status=1).stderr
    run(orders)
    assert query(orders, "SELECT * FROM job ORDER BY id") == rows
    query(orders, "ALTER TABLE job ADD note")
    assert "your column note in job would be lost" in failure(orders)
    query(orders, "ALTER TABLE job DROP note")
    query(orders, "DROP TRIGGER t"), query(orders, "DROP TABLE log")
    job(orders)
    run(orders)
    assert "job.sqlite" not in files(orders)


def test_sqlite_fires_no_trigger_for_a_change_of_type_alone(orders):
    job(orders, "rows", "sqlite")
    run(orders)
    query(orders, "CREATE TABLE log (id)")
    query(orders, "CREATE TRIGGER t AFTER INSERT ON job BEGIN INSERT INTO log VALUES (new.id); END")
    rows = query(orders, "SELECT rowid, * FROM job")
    job(orders, "rows.cast({'cents': float})", "sqlite")
    run(orders)
    assert query(orders, "SELECT DISTINCT typeof(cents) FROM job") == [("real",)]
    assert query(orders, "SELECT rowid, * FROM job") == rows
    assert query(orders, "SELECT * FROM log") == []


def test_later_jobs_get_frames_or_dicts(orders):
    head = 'import polars as pl\nAFTER = "job.py"\nOUTPUT = "csv"\nKEY_COLUMNS = ["day"]\n'
    rest = 'def map_table(name, rows): return rows.drop("id")\ncombine = pl.sum("cents")'
    orders.job(head + rest, "frames")
    rest = 'def map(day, row): return day, row["cents"]\ndef reduce(k, v): return {"cents": sum(v)}'
    orders.job(head + rest, "dicts")
    orders.job(f'{head}def reduce_table(k, rows): return rows.select(pl.sum("cents"))', "parts")
    for cents in (30, 35):
        orders.input("3.csv", f"id,day,cents\n3,2026-01-02,{cents}\n")
        reports = [run(orders, name) for name in ("frames", "dicts", "parts")]
        text = f"day,cents\n2026-01-01,31\n2026-01-02,{cents}\n".encode()
        assert files(orders)["frames.csv"] == files(orders)["dicts.csv"] == text
        for name in ("dicts", "parts"):
            assert kept(orders, name).frame().rows() == [(FIRST, 31), (SECOND, cents)]
    assert [report.reduced for report in reports] == [1, 1, 1]


def test_later_jobs_can_tell_several_tables_apart(orders):
    job(orders, '{"a": rows, "b": rows.select(n=1)}')
    head = 'import polars as pl\nAFTER = "job.py"\nKEY_COLUMNS = ["name"]\ncombine = pl.sum("n")\n'
    rest = (
        "def map_table(name, rows): return rows.select(name=pl.lit(name), n=pl.first().is_null())"
    )
    orders.job(head + rest, "frames")
    orders.job(
        'AFTER = "job.py"\ndef map(k, row): return k, 1\ndef reduce(k, v): return len(v)', "d"
    )
    run(orders, "frames"), run(orders, "d")
    assert list(kept(orders, "frames")) == ["job/a", "job/b"]
    assert kept(orders, "d")["a", FIRST] == 3


def test_a_side_input_is_a_frame_too(orders):
    orders.job(
        """
        from mr_cli import results
        TOTAL = results("job.py").frame()["cents"].sum()
        def map(name, data): return "total", TOTAL
        def reduce(key, values): return values[0]
        """,
        "side",
    )
    run(orders, "side")
    orders.input("3.csv", "id,day,cents\n4,2026-01-02,9\n")
    run(orders, "side")
    assert kept(orders, "side")["total"] == 70


def test_any_job_gives_the_frame_of_its_parquet_file(project):
    project.input("a", "")
    project.job(f"""{CELLS}
OUTPUT = "parquet"
KEY_COLUMNS = {{"rows": ["i"], "total": []}}
def map(name, data):
    yield ("total",), Decimal("2.5")
    yield from ((("rows", at), row) for at, row in enumerate(ROWS))
""")
    run(project)
    for table in ("rows", "total"):
        written = pl.read_parquet(files(project)[f"job/{table}.parquet"])
        assert_frame_equal(kept(project).frame(table), written)
    assert kept(project).frame("total").item() == Decimal("2.5")


def test_the_commands_show_rows(orders):
    def lines(*arguments):
        return list(map(json.loads, orders.mrun(*arguments).stdout.splitlines()))

    part = {"key": "2026-01-02", "value": [{"day": "2026-01-02", "id": 3, "cents": 30}]}
    assert '"2026-01-02" -> {"id":3,"cents":30}' in orders.mrun("try", "job").stdout
    assert lines("job", "--changes")[2] == part
    assert "job: up to date" in orders.mrun("run", "--all").stderr
    assert lines("show", "job")[1:] == lines("show", "job", "2026-01-02") == [part]
    assert lines("show", "job", "--top", 1, "--by", "cents")[0]["value"] == {"id": 3, "cents": 30}
    mapped = lines("show", "job", "2026-01-01", "--mapped")
    assert [(row["input"], row["value"]["cents"]) for row in mapped] == [
        *(("1.csv", 10), ("1.csv", 20), ("2.csv", 11))
    ]
    assert lines("show", "job", "2026-01-02", "--raw")[0]["line"] == 2
    orders.input("2.csv", "id,day,cents\n1,2026-01-01,11\n")
    assert lines("job", "--changes") == [{"key": "2026-01-02", "deleted": True}, {"done": True}]
    orders.mrun("verify", "job")


def test_verify_tells_another_order_from_other_rows(orders):
    for returned, message in [
        ("rows.sample(fraction=1, shuffle=True)", "same rows as in a first run, but in another"),
        ('rows.with_columns(pl.col("id").shuffle())', "but a first run gives {"),
    ]:
        orders.input(
            "3.csv", "id,day,cents\n" + "".join(f"{n},2026-01-03,{n}\n" for n in range(50))
        )
        job(orders, returned)
        orders.run()
        assert message in orders.mrun("verify", "job", status=1).stderr


def test_a_key_too_large_for_memory_advises_a_finer_one(project):
    rows = pl.DataFrame({"id": range(1_000_000), "day": FIRST, "cents": 1})
    project.input("a.csv", rows.write_csv())
    job(project)
    assert "Choose a finer key" in failure(project, memory="10MB")
    assert run(project).mapped == 0


def test_a_terminal_shows_rows_as_tables(orders):
    job(orders, '{"all": rows, "sums": rows.select(pl.sum("cents"))}')
    run(orders)
    words = screen(orders, "mrun show job").split()
    assert {"all", "sums", "day", "cents", "41"} <= set(words)
    assert "41" not in screen(orders, "mrun show job 2026-01-02").split()
    assert "41" in screen(orders, "mrun show job --top 1 --by cents").split()


def test_watch_keeps_the_parts_current(orders):
    orders.start("watch", "job")
    part = orders.root / "fs/result/job/day=2026-01-03/data.parquet"
    eventually(lambda: len(files(orders)) == 2)
    orders.input("3.csv", "id,day,cents\n4,2026-01-03,40\n")
    eventually(part.exists)
    assert pl.read_parquet(part).rows() == [(4, 40)]


def test_slow_calls_of_map_are_kept_when_their_file_grows(project, calls):
    project.job("""
        import time
        from till import paid
        FORMAT = "lines"
        KEY_COLUMNS = []
        CONCURRENCY = 4

        def map(name, line):
            paid(line)
            time.sleep(0.01)
            return (), {"n": int(line)}

        def reduce_table(key, rows):
            return rows
    """)
    for count, new in [(9, 9), (11, 2)]:
        project.input("a", "".join(f"{n}\n" for n in range(count)))
        project.run()
        assert len(calls()) == new
        assert kept(project).frame()["n"].to_list() == list(range(count))


def test_map_table_may_drop_only_what_reduce_table_would(orders):
    above = "def map_table(name, rows): return rows.unique()"
    job(orders, "rows.unique()", above=above)
    run(orders)
    job(orders, "rows.select(pl.len())", above=above)
    assert "map_table changes the answer" in failure(orders)


def test_a_part_cannot_hide_a_secret(orders):
    orders.env["TOKEN"] = "hunter2-hunter2-hunter2"
    above = 'from mr_cli import secret\nKEY = secret("TOKEN")'
    job(orders, 'rows.with_columns(note=pl.lit("it is " + KEY))', above=above)
    assert "holds the secret TOKEN" in orders.fail()
    assert files(orders) == {}
