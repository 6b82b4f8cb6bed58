"""Results as tables: CSV, Parquet, and several tables from one pass."""

import csv
import random
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest
from harness import database_rows
from in_process import publish
from terminal import screen

from mr_cli import MrunError
from mr_cli.outputs.lines import cell, parse

TYPED = """[
    (("a", 1), Sale(Decimal("1.50"), date(2024, 2, 29), [1, 2], {"city": "Oslo"}, b"\\xff")),
    (("b", 2), {
        "price": 3, "place": {"zip": 7}, "big": 2**70, "hash": 2**63, "ratio": float("inf"),
        "at": datetime(2024, 7, 1, 12, tzinfo=ZoneInfo("Europe/Oslo")), "colour": Colour.RED,
        "vector": numpy.array([0.5, 1], "float32"), "sizes": {3}, "counts": {4: 1},
    }),
    (("c", 3), {"ratio": 1, "time": time(1, 2), "span": timedelta(1), "none": {}, "t": "\\udce9"}),
]"""
CLASSES = """
import dataclasses, enum, numpy
Sale = dataclasses.make_dataclass("Sale", ["price", "day", "sizes", "place", "raw"])
Sale.__module__ = __name__
class Colour(enum.Enum): RED = "red"
"""
TABLES = 'KEY_COLUMNS = {"days": ["day"], "shops": ["shop", "month"], "all": [], "../no": "x"}'
SALES = '[(("days", 1), 5), (("days", 2), 6), (("shops", "a", 7), {"n": 1}), (("all",), 11)]'


def test_parquet_keeps_types_for_pandas_polars_and_duckdb(project):
    import duckdb
    import pandas
    import polars

    # Through the command, whose coordinator cannot import the job's classes.
    publish(project, TYPED, "parquet", CLASSES, run=False)
    project.run()
    path = project.root / "fs/result/job.parquet"
    frame = polars.read_parquet(path)
    a, b, c = ({k: v for k, v in row.items() if v is not None} for row in frame.to_dicts())
    assert a == {
        **{"key_1": "a", "key_2": 1, "price": Decimal("1.50"), "day": date(2024, 2, 29)},
        **{"sizes": [1, 2], "place": {"city": "Oslo", "zip": None}, "raw": b"\xff"},
    }
    assert (b["big"], b["hash"], b["ratio"], b["colour"]) == (2**70, 2**63, float("inf"), "red")
    assert (b["at"].tzinfo, b["at"].hour) == (ZoneInfo("Europe/Oslo"), 12)
    assert (b["vector"], frame.schema["vector"]) == ([0.5, 1], polars.List(polars.Float32))
    assert (c["time"], c["span"], c["t"]) == (time(1, 2), timedelta(1), "\\udce9")
    read = pandas.read_parquet(path)
    assert read["at"][1] == datetime(2024, 7, 1, 10, tzinfo=UTC) and read["price"][1] == 3
    query = "SELECT sum(price), max(place.zip), max(counts[4]), max(big) FROM read_parquet(?)"
    assert duckdb.execute(query, [str(path)]).fetchall() == [(Decimal("4.5"), 7, 1, 2**70)]
    project.mrun("verify", "job")


def test_parquet_pages_agree_on_one_type_and_are_written_in_row_groups(project, monkeypatch):
    from pyarrow import parquet

    monkeypatch.setattr("mr_cli.outputs.parquet._ROW_GROUP_BYTES", 2000)
    pairs = '[(n, {"x": n if n < 290 else 0.5, "words": {f"w{n}": n}}) for n in range(300)]'
    publish(project, pairs, "parquet")
    file = parquet.ParquetFile(project.root / "fs/result/job.parquet")
    assert file.num_row_groups > 2
    assert file.read().to_pylist()[7] == {"key": 7, "x": 7.0, "words": [("w7", 7)]}


@pytest.mark.parametrize("gap", [1, 50])  # In one page, and in two.
@pytest.mark.parametrize(
    ("one", "other", "why"),
    [
        ("1", "'1'", "int and str"),
        ("True", "1", "bool and int"),
        ("[{'x': b''}]", "[{'x': ''}]", "bytes and str"),
        ("date.min", "datetime.min", "date and datetime"),
        ("datetime(2024, 1, 1)", "datetime(2024, 1, 1, tzinfo=UTC)", "with a zone"),
        ("0.5", "2**60 + 1", "no float equals"),
        ("Decimal('1e-20')", "10**20", "38 digits"),
    ],
)
def test_values_that_no_column_holds_name_two_keys(project, gap, one, other, why):
    pairs = f"[(n, {{'c': {{0: {one}, {gap}: {other}}}.get(n)}}) for n in range(60)]"
    with pytest.raises(MrunError, match=f"column 'c' .* keys 0 and {gap}: .*{why}"):
        publish(project, pairs, "parquet")
    assert project.published() == {}


@pytest.mark.parametrize("output", ["parquet", "sqlite"])
def test_a_value_that_no_table_holds_names_its_key(project, output):
    with pytest.raises(MrunError, match=r"column 'c' of the key 2 .* a complex value"):
        publish(project, "[(1, {'c': 1}), (2, {'c': 1j})]", output)


def test_several_tables(project):
    from pyarrow import parquet

    assert publish(project, SALES, "csv", TABLES).output.endswith("/job/")
    assert project.published() == {
        "result/job/days.csv": b"day,value\n1,5\n2,6\n",
        "result/job/shops.csv": b"shop,month,n\na,7,1\n",
        "result/job/all.csv": b"value\n11\n",
        "result/job/%2E.%2Fno.csv": b"x,value\n",
    }
    shown = [line.split() for line in screen(project, "mrun show job").splitlines()]
    assert ["shops"] in shown and ["shop", "month", "n"] in shown and ["a", "7", "1"] in shown

    publish(project, SALES, "parquet", TABLES)
    shops = project.root / "fs/result/job/shops.parquet"
    assert parquet.read_table(shops).to_pylist() == [{"shop": "a", "month": 7, "n": 1}]
    before = shops.stat()
    publish(project, SALES.replace("5", "9"), "parquet", TABLES)
    assert shops.stat().st_ctime_ns == before.st_ctime_ns and len(project.published()) == 4

    for total in ("11", "12"):
        publish(project, SALES.replace("11", total), "sqlite", TABLES)
    assert list(project.published()) == ["result/job.sqlite"]
    assert database_rows(project.root / "fs/result/job.sqlite") == {
        **{"days": ["(1, 5)", "(2, 6)"], "shops": ["('a', 7, 1)"], "all": ["(12,)"], "../no": []}
    }


@pytest.mark.parametrize(
    ("key", "message"),
    [
        ("('day', 1)", r'\["day",1\] does not begin .* Did you mean days'),
        ("7", "7 does not begin"),
        ("'all'", "must be a tuple of 'all'"),
        ("('shops', 1)", "and 2 more items"),
    ],
)
def test_a_key_must_fit_its_table(project, key, message):
    with pytest.raises(MrunError, match=message):
        publish(project, f"[({key}, 1)]", "csv", TABLES)


CELLS = [
    *("None", "True", "-7", "2**70", "0.1", "-0.0", "1e-5", "1.5e-7", "1e15", "1e16", "1e300"),
    *("float('nan')", "Decimal('1.50')", "Decimal('-0')", "Decimal('1E+3')", "Colour.RED"),
    *("'a,\\n\"b'", "''", "'é'", "date(2024, 2, 29)", "timedelta(1)", "numpy.float64(1e20)"),
    *("datetime(2024, 1, 1, tzinfo=UTC)", "[1e16, (None, 'x')]", "{1: {1e-7}, 'b': time(1)}"),
]


@pytest.mark.parametrize("seed", range(4))
def test_csv_cells_are_spelt_as_a_reader_of_the_json_sees_them(project, seed):
    chance, pairs = random.Random(seed), []
    for key in range(0, 120, 6):  # Neighbours share their fields, and often their values.
        fields = {name: chance.choices(CELLS, k=2) for name in chance.sample("abcd", 2)}
        for at in range(6):
            cells = (f"{name!r}: {values[at // 5]}" for name, values in fields.items())
            pairs.append(f"({key + at}, {{{', '.join(cells)}}})")
    publish(project, f"[{', '.join(pairs)}]", "jsonl", CLASSES)
    rows = parse((project.root / "fs/result/job.jsonl").read_bytes().splitlines())
    publish(project, f"[{', '.join(pairs)}]", "csv", CLASSES)
    with open(project.root / "fs/result/job.csv", newline="") as file:
        assert list(csv.DictReader(file)) == [
            {"key": str(row["key"])} | {name: cell(row["value"].get(name)) for name in "abcd"}
            for row in rows
        ]


def test_csv_marks_only_what_a_spreadsheet_would_evaluate(project):
    exact = ["-", "+", "=", "@", "-5", "+4712345678", "-1.5e3", " -.5", "a=b", "\ta", "'x"]
    marked = ["=1+1", "-1+1", "+A1", "@SUM(A1)", " =1", "\t=1", "\r=1", "--", "-5\n=1", "-x"]
    publish(project, repr(list(enumerate(exact + marked))), "csv")
    with open(project.root / "fs/result/job.csv", newline="") as file:
        cells = [row["value"] for row in csv.DictReader(file)]
    assert cells == exact + [f"'{text}" for text in marked]


@pytest.mark.parametrize("output", ["csv", "parquet"])
@pytest.mark.parametrize("keys", ["'a', ('a', None)", "('a',), 'a'", "('a', None), ('a',)"])
def test_a_short_key_must_not_look_like_a_longer_one(project, output, keys):
    others = "dict.fromkeys([*'bcdefghij', *zip('bcdefghij', 'bcdefghij')], 1)"
    publish(project, f"{others} | {{[{keys}][0]: 1}}", output)
    before = project.published()
    with pytest.raises(MrunError, match=r"the keys .*a.* and .*a.* fill a table's cells alike"):
        publish(project, f"{others} | dict.fromkeys([{keys}], 1)", output)
    assert project.published() == before


MODELS = {
    "attrs": "@attrs.define\nclass Ticket:\n    topic: str\n    more: object",
    "msgspec": """class Ticket(msgspec.Struct):
    topic: str
    more: object
    unknown: object = msgspec.UNSET""",
    "pydantic": """class Ticket(pydantic.BaseModel):
    topic: pydantic.AnyUrl
    more: object
    private: int = pydantic.Field(0, exclude=True)""",
}


@pytest.mark.parametrize("library", MODELS)
def test_models_are_results_as_dataclasses_are(project, library):
    pytest.importorskip(library)
    project.input("a", "")
    pairs = "name, Ticket(topic='x:y', more=[Ticket(topic='x:z', more=1)])"
    job = f"import {library}\n{MODELS[library]}\ndef map(name, data): return {pairs}\nOUTPUT = "
    row = {"topic": "x:y", "more": [{"topic": "x:z", "more": 1}]}
    project.job(f"{job}'jsonl'")
    project.run()
    assert project.results() == {"a": row}
    project.job(f"{job}'sqlite'")
    project.run()
    more = '[{"topic":"x:z","more":1}]'
    assert project.published()["result/job.sqlite"] == {"job": [repr(("a", "x:y", more))]}
    project.job(f"{job}'none'".replace("[Ticket(topic='x:z', more=1)]", "2"))
    later = "AFTER, KEY_COLUMNS = 'job.py', ['more']\ndef map_table(name, rows): return rows"
    project.job(later, "later")
    project.run(job="later")
    assert project.results("later") == {"2": {"key": "a", "topic": "x:y"}}
