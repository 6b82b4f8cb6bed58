"""The columns and types of table jobs, where values alone do not show them or Polars is odd."""

import sqlite3
from contextlib import closing
from datetime import date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import numpy as np
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from polars.testing import assert_frame_equal
from test_table_jobs import NUMBERS, failure, job, run

from mr_cli import results

NEW_YORK = ZoneInfo("America/New_York")


def parquet_input(project, table):
    pq.write_table(table, project.root / "fs_map/a.parquet")


@pytest.mark.parametrize("text", ["k,n\na,1\n", "k,n\n", "k,n\na,\n"])
def test_no_rows_or_only_nulls_keep_their_columns(project, text):
    project.input("a.csv", text)
    returned = 'rows.filter(pl.col("n").ne_missing(1)).with_columns(x=pl.col("n") / 2)'
    folder = project.root / "fs/result"
    for output in ("parquet", "csv", "sqlite"):
        above = f'COLUMNS = {{"k": str, "n": int | None}}\nOUTPUT = "{output}"'
        job(project, returned, 'combine = pl.max("n", "x")', above)
        run(project)
        schema = {"k": pl.String, "n": pl.Int64, "x": pl.Float64}
        assert results(project.root / "jobs/job.py").frame().schema == schema
        if output == "parquet":
            assert pl.read_parquet_schema(folder / "job.parquet") == schema
        elif output == "csv":
            assert (folder / "job.csv").read_text().startswith("k,n,x\n")
    with closing(sqlite3.connect(folder / "job.sqlite")) as database:
        columns = database.execute("SELECT name, type FROM pragma_table_info('job')").fetchall()
    assert columns == [("k", "TEXT"), ("n", "INTEGER"), ("x", "REAL")]


@pytest.mark.parametrize(
    "below",
    ['combine = pl.max("at")', 'def reduce_table(k, rows): return rows.select(pl.max("at"))'],
)
def test_times_that_are_all_null_are_times_until_a_cell_shows_a_zone(project, below):
    above = 'from datetime import datetime\nCOLUMNS = {"k": str, "at": datetime}'
    job(project, below=below, above=above)
    for name, cell, zone in [("a", "", None), ("b", "2026-01-01T00:00Z", "UTC"), ("c", "", "UTC")]:
        project.input(f"{name}.csv", f"k,at\nx,{cell}\n")
        run(project)
        dtype = results(project.root / "jobs/job.py").frame()["at"].dtype
        assert dtype == pl.Datetime("us", zone)


def test_a_first_cell_may_look_like_a_compressed_stream(project):
    project.input("a.csv", "k,n\nx^3,10\n")
    job(project)
    run(project)
    assert project.results() == {"x^3": {"n": 10}}


def test_integers_may_stand_among_decimals(project):
    project.input("a", "")
    values = '[("x", {"n": Decimal("-1.50"), "in": [Decimal(1)]}), ("y", {"n": 0, "in": [2]})]'
    project.job(f"from decimal import Decimal\ndef map(name, data): return {values}", "first")
    job(
        project,
        'rows.select(pl.col("n") + pl.col("in").list.sum(), k=1)',
        above='AFTER = "first.py"',
    )
    run(project)
    assert results(project.root / "jobs/job.py")[1] == {"n": Decimal("1.50")}


def test_what_128_bits_lack_is_done_in_64_without_wrapping_around(project):
    project.input("a.csv", "k,n\na,1\na,2\n")
    job(project, below='reduce = -pl.sum("n")')
    run(project)
    assert project.results() == {"a": {"n": -3}}
    project.input("b.csv", "k,n\n" + f"a,{2**62}\n" * 2)
    assert "too large to hold exactly" in failure(project)


@pytest.mark.parametrize(
    "value",
    [
        'pl.concat_arr(pl.col("k"), pl.col("n").cast(pl.String))',
        'pl.struct(f=pl.col("n") * 1.0, b=pl.col("k").cast(pl.Binary))',
        'pl.concat_arr(*[pl.col("n")] * 4).reshape((-1, 2, 2))',
        'pl.concat_list(pl.struct(zero=(3 - pl.col("n")) * 0.0))',  # Only its sign changes.
    ],
)
def test_an_update_compares_nested_values(project, value):
    job(
        project,
        f'rows.select("k", x={value})',
        'reduce = pl.col("x").last()',
        f'{NUMBERS}\nOUTPUT = "none"',
    )
    for n, reduced in [(2, 3), (5, 1)]:
        project.input("a.csv", f"k,n\na,1\nb,{n}\nc,3\n")
        assert run(project).reduced == reduced


def test_extension_columns_of_parquet_are_read_as_map_reads_them(project):
    tensors = pa.FixedShapeTensorArray.from_numpy_ndarray(np.ones((1, 2, 2)))
    texts = pa.array(['{"a":1}'], pa.json_())
    parquet_input(project, pa.table({"k": ["a"], "t": tensors, "j": texts}))
    returned = 'rows.select("k", pl.col("t").list.len(), pl.col("j").str.len_chars())'
    job(project, returned, "", 'COLUMNS = {"k": str, "t": list, "j": str}', "parquet")
    run(project)
    assert project.results() == {"a": {"t": 4, "j": 7}}


def test_a_declared_list_is_one_even_where_it_is_always_null(project):
    project.input("a.jsonl", '{"k": "x", "tags": null}\n')
    project.input("b.jsonl", '{"k": "x", "tags": ["p"]}\n')
    returned = 'rows.select("k", n=pl.col("tags").list.join("").str.len_chars())'
    job(project, returned, above='COLUMNS = {"k": str, "tags": list[str] | None}', format="jsonl")
    run(project)
    assert project.results() == {"x": {"n": 1}}


def test_a_column_may_have_no_name(project):
    project.input("a.csv", ",k\n7,bolt\n")
    above = 'COLUMNS = {"": int, "k": str}'
    job(project, below="", above=above)
    run(project)
    assert project.results() == {"bolt": {"": 7}}
    job(project, below="def reduce_table(k, rows): return rows", above=above)
    run(project)
    assert results(project.root / "jobs/job.py").frame().to_dicts() == [{"k": "bolt", "": 7}]


@pytest.mark.parametrize("zone", ["America/New_York", "-05:00"])
def test_a_time_keeps_its_zone(project, zone):
    late = pa.array([datetime(2026, 3, 1, 22, tzinfo=NEW_YORK)], pa.timestamp("ms", zone))
    parquet_input(project, pa.table({"at": late}))
    above = 'from datetime import datetime\nCOLUMNS = {"at": datetime}'
    job(project, 'rows.select(k=pl.col("at").dt.date(), n=1)', above=above, format="parquet")
    run(project)
    assert project.results() == {"2026-03-01": {"n": 1}}


def test_inputs_with_other_zones_meet_in_utc(project):
    moment = datetime(2026, 3, 1, 22, tzinfo=NEW_YORK)
    for name, zone in [("a", "America/New_York"), ("b", "Asia/Tokyo")]:
        times = pa.array([moment], pa.timestamp("us", zone))
        pq.write_table(pa.table({"k": [1], "at": times}), project.root / f"fs_map/{name}.parquet")
    for below in ('combine = pl.max("at")', "def reduce_table(k, rows): return rows.unique()"):
        job(project, below=below, above="", format="parquet")
        run(project)
        column = results(project.root / "jobs/job.py").frame()["at"]
        assert (column.dtype.time_zone, column.to_list()) == ("UTC", [moment])


@pytest.mark.parametrize("output", ["parquet", "csv", "jsonl", "sqlite"])
def test_every_type_passes_through_reduce_table_and_an_update(project, output):
    cells = {
        **{"text": "é", "bytes": b"\xff", "yes": True, "day": date(2026, 1, 1), "t": time(1)},
        **{"at": datetime(2026, 1, 1, tzinfo=NEW_YORK), "span": timedelta(1), "none": None},
        **{"d": Decimal("1.5"), "list": [[1.5]], "dict": {"a": ["b"]}},
    }
    rows = pl.DataFrame([cells]).with_columns(
        k=pl.lit(Decimal("2.5")),
        small=pl.lit(1, pl.Int8),
        x=pl.lit(0.5, pl.Float32),
        array=pl.lit([1, 2]).cast(pl.Array(pl.Int64, 2)),
    )
    below = "def reduce_table(k, rows): return rows"
    job(project, "pl.read_ipc(rows.read_bytes())", below, f'OUTPUT = "{output}"', "path")
    for x in (0.5, 1.5):
        rows = rows.with_columns(x=pl.lit(x, pl.Float32))
        project.input("a", rows.write_ipc(None).getvalue())
        assert run(project).changed == 1
    wanted = rows.select(pl.col("k").cast(pl.Decimal(38, 1)), pl.exclude("k"))
    assert_frame_equal(results(project.root / "jobs/job.py").frame(), wanted)


def test_pieces_of_other_types_give_reduce_table_one_frame(project):
    below = "def reduce_table(k, rows): return rows"
    job(project, below=below, above="", format="jsonl")
    project.input("a.jsonl", '{"k": 1, "n": 9007199254740993}\n')
    project.input("b.jsonl", '{"k": 1.0, "n": 0.5, "more": "x"}\n')
    run(project)
    frame = results(project.root / "jobs/job.py").frame
    assert frame().rows() == [(1.0, 2.0**53, None), (1.0, 0.5, "x")]
    (project.root / "fs_map/b.jsonl").unlink()
    run(project)
    assert list(project.published()) == ["result/job/k=1/data.jsonl"]
    assert results(project.root / "jobs/job.py").frame().rows() == [(1, 2**53 + 1)]
    project.input("b.jsonl", '{"k": 1, "n": "text"}\n')
    assert "the column 'n' as String" in failure(project)


def test_any_job_may_have_one_key_for_all(project):
    project.input("a.csv", "k,n\na,1\nb,2\n")
    for below in ('reduce = pl.sum("n")', 'def reduce(k, rows): return {"n": len(rows) + 1}'):
        job(project, below=below, above=f"{NUMBERS}\nKEY_COLUMNS = []")
        run(project)
        assert project.results() == {(): {"n": 3}}
    project.job(
        'KEY_COLUMNS = []\nOUTPUT = "csv"\ndef map(name, data): return (), {"n": len(data)}'
    )
    run(project)
    assert project.published() == {"result/job.csv": b"n\n12\n"}
