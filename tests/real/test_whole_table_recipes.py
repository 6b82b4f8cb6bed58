"""The recipes of docs/tables.md on real data, each against DuckDB doing it all at once."""

import re
import sqlite3
from contextlib import closing

import duckdb
import polars as pl
import pytest
from harness import REPOSITORY

REQUESTS = r"""CREATE TABLE requests AS
    SELECT n, f.ip, f.path, f.status::INT AS status, try_cast(f.bytes AS BIGINT) AS bytes,
        strptime(f.t, '%d/%b/%Y:%H:%M:%S +0000') AS t, t::DATE AS day
    FROM (SELECT generate_subscripts($1, 1) AS n, regexp_extract(unnest($1),
        '^(\S+) \S+ \S+ \[(.+?)\] "\S+ (\S+).*?" (\d+) (\S+)',
        ['ip', 't', 'path', 'status', 'bytes']) AS f)
    WHERE f.ip <> ''"""
REPORTS = {
    "visitors": "SELECT day, count(DISTINCT ip) FROM requests GROUP BY day",
    "top_paths": """SELECT day, path, count(*) AS n FROM requests GROUP BY day, path
        QUALIFY row_number() OVER (PARTITION BY day ORDER BY count(*) DESC, path) <= 10""",
    "sizes": "SELECT day, round(quantile_cont(bytes, 0.95), 3) FROM requests GROUP BY day",
    "sessions": """SELECT day, count(DISTINCT (ip, t)) FROM requests AS one WHERE NOT EXISTS (
        FROM requests AS other WHERE other.ip = one.ip AND other.day = one.day
        AND other.t < one.t AND other.t >= one.t - INTERVAL 30 MINUTE) GROUP BY day""",
}


@pytest.fixture
def recipes(project):
    page = (REPOSITORY / "docs/tables.md").read_text()
    for block, path in re.findall(r"^```python\n(# (\S+).*?)^```", page, re.M | re.S):
        project.write(path, block)
    return project


@pytest.fixture
def log(recipes, data):
    """A function that runs a job on most of a log and then on all, and gives DuckDB's copy."""
    lines = (data / "apache-logs/access.log").read_text().splitlines()

    def run(job):
        recipes.input("logs/1.log", "\n".join(lines[:-500]))
        recipes.run(job=job)
        recipes.input("logs/2.log", "\n".join(lines[-500:]))
        first = next(iter(recipes.reports(job=job).values()))
        assert (first["mapped"], first["reduced"], first["results"]) == (1, 1, 4)
        return duckdb.connect().execute(REQUESTS, [lines])

    return run


def test_the_latest_row_for_each_id(recipes, data):
    artists = pl.read_csv(data / "tate/artist_data.csv")
    recipes.input("artists/1.csv", (data / "tate/artist_data.csv").read_bytes())
    renamed = artists.gather_every(3).with_columns(pl.col("name").str.to_uppercase())
    recipes.input("artists/2.jsonl", renamed.write_ndjson())
    recipes.run(job="latest")
    folder = recipes.root / "fs_map/artists"
    artists.gather_every(5).with_columns(pl.col("yearOfBirth") + 1).write_parquet(
        folder / "3.parquet"
    )
    assert recipes.run(job="latest")["mapped"] == 1
    every = " UNION ALL ".join(
        f"SELECT id, name, yearOfBirth, '{path.name}' AS file FROM '{path}'"
        for path in folder.iterdir()
    )
    wanted = f"""SELECT id, name, yearOfBirth FROM ({every})
        QUALIFY row_number() OVER (PARTITION BY id ORDER BY file DESC) = 1 ORDER BY id"""
    got = pl.read_parquet(recipes.root / "fs/result/latest").drop("shard").sort("id")
    assert len(got) == len(artists) and got.rows() == duckdb.sql(wanted).fetchall()


def test_four_reports_from_one_parse(recipes, log):
    peer = log("traffic")
    with closing(sqlite3.connect(recipes.root / "fs/result/traffic.sqlite")) as database:
        for table, query in REPORTS.items():
            columns = "day, round(p95, 3)" if table == "sizes" else "*"
            got = database.execute(f"SELECT {columns} FROM {table}").fetchall()
            wanted = [(str(day), *rest) for day, *rest in peer.execute(query).fetchall()]
            assert got and sorted(got) == sorted(wanted), table
    recipes.mrun("verify", "traffic")


def test_a_parser_and_a_step_over_the_whole_table(recipes, log):
    peer, folder = log("trend"), recipes.root / "fs/result"
    got = pl.read_parquet(folder / "requests_by_day")
    wanted = "SELECT t, ip, path, status, day FROM requests ORDER BY t, n"
    naive = got.with_columns(pl.col("at").dt.replace_time_zone(None))
    assert len(got) > 9000 and naive.rows() == peer.execute(wanted).fetchall()
    wanted = """SELECT n, n / sum(n) OVER (), avg(n) OVER (ORDER BY hour ROWS 23 PRECEDING)
        FROM (SELECT date_trunc('hour', t) AS hour, count(*) AS n FROM requests GROUP BY hour)
        ORDER BY hour"""
    got = pl.read_parquet(folder / "trend.parquet").drop("hour").cast(pl.Float64).rows()
    assert got == list(map(pytest.approx, peer.execute(wanted).fetchall()))
