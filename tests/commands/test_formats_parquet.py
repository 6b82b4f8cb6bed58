"""Parquet files as Spark, pandas and Arrow write them."""

import gzip
import json
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal

import pyarrow
import pyarrow.parquet
from format_helpers import events, pieces, read, reading, records, refusal, saved

from mr_cli.formats import Reading


def test_rows_whole_in_splits_and_packed():
    rows = [{"n": n, "d": date(2026, 1, n), "p": Decimal(n), "l": [n, None]} for n in range(1, 31)]
    table = pyarrow.Table.from_pylist(rows)
    data = saved(table, row_group_size=20)
    for size in (1, 200, 10_000):
        assert events(data, "parquet", size) == list(enumerate(rows, 1))
    assert read(gzip.compress(data), "parquet", name="f.gz") == rows
    assert read(data, "parquet", name="f.gz") == rows
    assert read(saved(table[:0]), "parquet") == []
    for damaged in (b"", data[:-9], data[:5] + bytes(200) + data[205:]):
        assert "not a sound Parquet file" in refusal(damaged, "parquet")


def test_times_and_maps():
    far = [datetime(9999, 12, 31), datetime(1, 1, 1)]
    data = saved({"t": far}, use_deprecated_int96_timestamps=True, store_schema=False)
    assert read(data, "parquet") == [{"t": moment} for moment in far]
    nanos = pyarrow.timestamp("ns")
    columns = {
        "t": pyarrow.array([1_234_567], pyarrow.timestamp("ns", "UTC")),
        "h": pyarrow.array([1_234_567], pyarrow.time64("ns")),
        "s": pyarrow.array(
            [{"l": [1_234_567]}], pyarrow.struct({"l": pyarrow.list_(pyarrow.duration("ns"))})
        ),
        "m": pyarrow.array([[("a", 1_234_567)]], pyarrow.map_(pyarrow.string(), nanos)),
    }
    moment = datetime(1970, 1, 1, microsecond=1234)
    (row,) = read(saved(columns), "parquet")
    assert row == {
        "t": moment.replace(tzinfo=UTC),
        "h": time(microsecond=1234),
        "s": {"l": [timedelta(microseconds=1234)]},
        "m": {"a": moment},
    }
    assert type(row["t"]) is type(row["m"]["a"]) is datetime
    assert read(saved(columns), "parquet", columns={"t": int}) == [{"t": 1_234_567}]


def test_columns_and_folders():
    data = saved({"a": ["1", "x", "NA"], "b.c": [1.5, 2, 3], "b": [{"c": 1}] * 3, "year": [1] * 3})
    name = "year=2025/n=07/city=San%20Jose/shop=__HIVE_DEFAULT_PARTITION__/k=v.parquet"
    assert read(data, "parquet", name=name)[0] == {
        "a": "1",
        "b.c": 1.5,
        "b": {"c": 1},
        "year": 1,
        "n": "07",
        "city": "San Jose",
        "shop": None,
    }
    columns = {"n": int, "a": int | None, "b.c": Decimal, "gone": str | None}
    first, bad, last = events(data, "parquet", name=name, columns=columns)
    assert repr(first) == repr((1, {"n": 7, "a": 1, "b.c": Decimal("1.5"), "gone": None}))
    assert bad == (2, "bad", "'x' in field 'a' cannot be read as int.") and last[1]["a"] is None
    assert read(data, "parquet", name=name, columns={"n": int}) == [{"n": 7}] * 3
    assert "no column 'z'. The columns are 'a'" in refusal(data, "parquet", columns={"z": int})


def test_only_the_wanted_columns_of_a_row_group_decide_its_splits():
    def splits(a, b):
        data = saved({"b": b, "a": a}, row_group_size=2)
        found = pieces(data, Reading("parquet", columns={"a": int}), 1000)
        assert [held for _, held in found] == [None, None]
        return [(split.digest, split.context) for split, _ in found]

    before = splits([1, 2, 3, 4], ["x"] * 4)
    first, second = splits([1, 2, 3, 5], ["longer"] * 4)
    assert first == before[0] and second != before[1]


def test_a_dictionary_is_not_copied_into_each_split():
    words = pyarrow.array([f"{n:0100}" for n in range(2000)]).dictionary_encode()
    found = pieces(saved({"w": words}), Reading("parquet"), 5000)
    assert len(found) > 30 and sum(len(held) for _, held in found) < 400_000


def test_a_spark_folder_and_a_delta_table(project):
    data = saved({"n": range(9), "day": [date(2026, 1, 2)] * 9}, row_group_size=2)
    for name in ("t/y=1/part-0.parquet", "t/_temporary/0/y=1/part-0.parquet"):
        project.input(name, data)
    project.input("t/_SUCCESS", "")
    rows = [{"n": n, "day": "2026-01-02", "y": "1"} for n in range(9)]
    assert records(project, "parquet") == {"t/y=1/part-0.parquet": rows}
    project.input("t/_delta_log/0.json", "{}")
    reading(project, "parquet", "INPUT = 't/y=1/*.parquet'")
    assert "fs_map/t/ is a Delta table" in project.fail()


def test_an_index_that_pandas_stores_as_no_column():
    def indexed(start, stop):
        index = {"kind": "range", "name": "year", "start": start, "stop": stop, "step": 1}
        note = json.dumps({"index_columns": [index], "columns": []})
        return saved(pyarrow.table({"n": range(9)}, metadata={"pandas": note}), row_group_size=4)

    rows = [{"n": n, "year": 2000 + n} for n in range(9)]
    for size in (1, 10_000):
        assert events(indexed(2000, 2009), "parquet", size) == list(enumerate(rows, 1))
    assert read(indexed(2000, 2009), "parquet", columns={"year": int})[8] == {"year": 2008}
    assert read(indexed(2000, 2050), "parquet")[0] == {"n": 0}
    old, new = (pieces(indexed(at, at + 9), Reading("parquet"), 10_000) for at in (2000, 2001))
    assert old[0][0].digest != new[0][0].digest


def test_text_and_names_as_hive_stores_them():
    data = saved({"city": ["Málaga".encode()]})
    assert read(data, "parquet", columns={"city": str}) == [{"city": "Málaga"}]
    assert "but there is 'city'" in refusal(data, "parquet", columns={"City": str | None})


def test_a_file_that_kills_the_worker_that_cuts_it_is_named(project):
    project.input("bad.parquet", saved({"n": [1]}))
    fault = "import os, pyarrow.parquet\npyarrow.parquet.ParquetFile = lambda *a, **k: os._exit(9)"
    reading(project, "parquet", fault)
    assert "reading bad.parquet killed its worker" in project.fail()


def test_rows_that_take_no_room_in_the_file_still_fill_a_batch():
    data = saved(pyarrow.table({"n": pyarrow.repeat(1, 100_000)}))
    splits = [split for split, _ in pieces(data, Reading("parquet"), 1 << 20)]
    assert len(data) < 10_000
    assert sum(split.length for split in splits) >= 8 * 100_000  # Their size in memory.
