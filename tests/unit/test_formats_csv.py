"""CSV as people save it, with and without COLUMNS."""

import copy
import csv
import io
import json
import pickle
import random
from datetime import UTC, date, datetime, time, timedelta, timezone
from decimal import Decimal

import pytest
from format_helpers import events, pieces, read, refusal

from mr_cli.base.errors import UnreadableError
from mr_cli.formats import Reading

TABLE = [{"name": "Ann", "qty": "1"}, {"name": "Bob", "qty": "2"}]


@pytest.mark.parametrize("columns", [None, {"name": str, "qty": str}])
@pytest.mark.parametrize(
    "text",
    [
        "name,qty\nAnn,1\nBob,2",
        "name;qty\r\nAnn;1\r\nBob;2\r\n",
        "name\tqty\rAnn\t1\rBob\t2\r",
        "\ufeffname|qty\nAnn|1\nBob|2\n",
        "sep=;\nname;qty\nAnn;1\nBob;2\n",
        "sep=:\nname:qty\nAnn:1\nBob:2\n",
        "Stock\nname,qty\nAnn,1\nBob,2\n",
        "Stock,\n,\nname,qty\nAnn,1\nBob,2\n",
        "Stock, all of it\nname;qty\nAnn;1\nBob;2\n",
        "# Exported: today\n# Source: till\nname,qty\nAnn,1\nBob,2\n",
        "\n\nname,qty\n\nAnn,1\n  \n,\nBob,2\n,,,\n\n",
        "name,qty,\nAnn,1,\nBob,2,\n",
        "name,qty\nAnn,1,\nBob,2,\n",
        "name,qty,,\nAnn,1\nBob,2\n",
        'name, qty\nAnn, "1"\nBob, 2\n',
        'name ,qty \n"Ann" ,"1" \nBob,2\n',
        '"name","qty"\n"Ann","1"\n"Bob","2"\n',
    ],
)
def test_forms_of_one_table(text, columns):
    assert read(text, "csv", columns=columns) == TABLE


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("", []),
        ("\n \n", []),
        ("a,b\n", []),
        ("Title\n\na,b\n", []),
        ('a,b\n24" monitor,"x\r\ny"\n', [{"a": '24" monitor', "b": "x\r\ny"}]),
        ("a;b\n1,5;2,5\n", [{"a": "1,5", "b": "2,5"}]),
        ("a,b\n, x\n", [{"a": "", "b": " x"}]),
        (",v\nx,y\n", [{"": "x", "v": "y"}]),
        ("a\n1,5\n2,5\n", [{"a": "1,5"}, {"a": "2,5"}]),
        ("a\nSmith, J\nDoe, J\n", [{"a": "Smith, J"}, {"a": "Doe, J"}]),
        ('a\n"x,y"\nz\n', [{"a": "x,y"}, {"a": "z"}]),
        ("a,\nx,\n", [{"a": "x"}]),
        ("Title\nland,2025\nX,1\n", [{"land": "X", "2025": "1"}]),
        ("Sales, May\na,b,c\nx,1,2\n", [{"a": "x", "b": "1", "c": "2"}]),
        ('"a\nb",c\n1,2\n', [{"a\nb": "1", "c": "2"}]),
        pytest.param(f'a,b\n"{"x" * 200_000}",1\n', [{"a": "x" * 200_000, "b": "1"}], id="long"),
    ],
)
def test_shapes(text, rows):
    assert read(text, "csv") == rows


def test_agrees_with_the_csv_module():
    rng = random.Random(1)
    for _ in range(300):
        names, separator = ["a", "b", "c"][: rng.choice([2, 3])], rng.choice(",;\t|")
        alphabet = rng.choice(['x,;\t|"\n ', "xy1 ", "x,;"])
        rows = [
            {name: "".join(rng.choices(alphabet, k=rng.randrange(4))) for name in names}
            for _ in range(rng.randrange(8))
        ]
        quoting = rng.choice([csv.QUOTE_ALL, csv.QUOTE_MINIMAL])
        writer = csv.DictWriter(file := io.StringIO(), names, delimiter=separator, quoting=quoting)
        writer.writeheader()
        writer.writerows(rows)
        expected = [row for row in rows if "".join(row.values()).strip()]
        for columns in (None, dict.fromkeys(names, str)):
            found = read(file.getvalue(), "csv", columns=columns, dialect={"quote": '"'})
            assert found == expected, file.getvalue()


def test_rows_are_dicts_that_match_names_loosely():
    (row,) = read("Unit Price,x,X\n3,4,5\n", "csv")
    for same in (row, pickle.loads(pickle.dumps(row)), copy.deepcopy(row), row.copy()):
        assert isinstance(same, dict) and same == {"Unit Price": "3", "x": "4", "X": "5"}
        assert same["unit_price"] == same.get("UNITPRICE") == "3" and "unit price" in same
    assert row.get("cost", 0) == 0 and "cost" not in row and 1 not in row
    with pytest.raises(KeyError, match=r"no column 'cost'\. The columns are 'Unit Price', 'x'"):
        row["cost"]
    with pytest.raises(KeyError, match="any of the columns 'x', 'X'"):
        row["_x"]


def test_columns_pick_and_name():
    text = "Made,today\nNote,Note,Unit Price,QTY\na,b,1.5,2\n"
    rows = read(text, "csv", columns={"qty": int, "unit_price": float})
    assert repr(rows) == "[{'qty': 2, 'unit_price': 1.5}]"
    assert read("price\n1,5\n", "csv", columns={"price": float}) == [{"price": 1.5}]
    assert read("Sales\nday;sales\nx;1\n", "csv", columns={"sales": int}) == [{"sales": 1}]


@pytest.mark.parametrize(
    ("text", "columns", "start"),
    [
        ("a,b,a\n1,2,3\n", {"a": int}, "f:1: more than one column is named 'a'"),
        ("T\na,A \n1,2\n", {"_a": int}, "f:2: more than one column is named"),
        ("a;prize\n1;2\n", {"a": int, "price": int}, "f:1: there is no column 'price'. The col"),
        ('a,b\n1,2\n"3,4\n5,6\n', None, "f:3: a quote in this row is never closed"),
        ('a,b\n1,"2\n3,"4"\n5,6\n', None, "f:2: a quote in this row is never closed"),
        ('a,"b\n1,2\n', None, "f:1: a quote in this row is never closed"),
        ("a,b;c\n1,2;3\n", None, "f:1: the separator could be"),
        ("a,b\n1,2\n".encode("utf-16-le"), None, "f:1: the header holds NUL"),
        ('a\n"1,234"\n', {"a": float}, "f:2: '1,234' in column 'a' could have a decimal point or"),
        ("a;b\n1;1.234\n", {"b": int}, "f:2: '1.234' in column 'b' could have"),
        ("a\n03/04/2026\n", {"a": date}, "f:2: '03/04/2026' in column 'a' could have the day"),
    ],
)
def test_what_is_never_skipped(text, columns, start):
    assert refusal(text, "csv", columns=columns).startswith(start)


def test_bad_rows_are_reported_in_order():
    text = 'a,b\n"x\ny",1\nshort\nx,y,\nx,one\n"x"y,1\nx,2,3\nz,2\n'
    for size in (None, 1):
        found = events(text, "csv", size, columns={"a": str, "b": int})
        assert [event[0] for event in found] == [2, 4, 5, 6, 7, 8, 9]
        assert [event[1] for event in found] == [{"a": "x\ny", "b": 1}, *["bad"] * 5, found[-1][1]]
    assert "'one' in column 'b' is not a number" in found[3][2]
    assert [event[1] for event in events("a,b\n1,2,3\n4,5,6\n", "csv")] == ["bad", "bad"]


def column(kind, cells, separator=","):
    text = f"k{separator}v\n" + "".join(f'k{separator}"{cell}"\n' for cell in cells)
    found = events(text, "csv", columns={"v": kind})
    assert repr(events(text, "csv", 1, columns={"v": kind})) == repr(found)
    return [event[1] if len(event) == 3 else event[1]["v"] for event in found]


NOON = datetime(2026, 1, 31, 12, 5)
EAST = timezone(timedelta(hours=5, minutes=30))


@pytest.mark.parametrize(
    ("kind", "value", "cells"),
    [
        (int, 17850, ["17850.0", " 17850 ", "17,850", "17 850", "1.785E+04", "17.850,00"]),
        (int, 10**25 + 1, [f"{10**25 + 1}.0"]),
        (int, "bad", ["1.5", "1_0", "nan", "1e999999", "n/a", "1,2,3", "--1", "(-1)"]),
        (float, -1234.5, ["-1,234.5", "\u22121234,5", "(1.234,50)", "1'234.5-", "-$1,234.50"]),
        (float, 1.234, ["1.234"]),
        (float, 0.125, ["0,125", ",125", "1,25e-1", "0,125 €"]),
        (float, "bad", ["12%", "1.2.3", "12 kg", "1 2", "#DIV/0!", "-", "."]),
        (Decimal, Decimal("1234567.10"), ["1234567.10", "1.234.567,10", "12,34,567.10"]),
        (bool, True, ["TRUE", "yes", " Y", "1"]),
        (bool, False, ["False", "no", "0"]),
        (bool, "bad", ["maybe"]),
        (date, NOON.date(), ["2026-01-31", "31/01/2026", "1/31/26", "31.1.2026", "2026/1/31"]),
        (date, NOON.date(), ["31 Jan 2026", "31-JAN-26", "Saturday, January 31st, 2026"]),
        (date, NOON.date(), ["20260131", "2026-01-31 00:00:00", "31-01-2026", "31. 1. 2026"]),
        (date, date(2026, 4, 3), ["03.04.2026"]),
        (date, date(2026, 4, 4), ["04/04/2026"]),
        (date, "bad", ["2026-02-30", "Jan 2026", "46053", "26-01-31", "13/13/2026", "5"]),
        (datetime, NOON, ["2026-01-31T12:05", "1/31/2026 12:05 PM", "20260131T120500"]),
        (datetime, NOON.replace(tzinfo=UTC), ["2026-01-31 12:05Z", "31/Jan/2026:12:05:00 +0000"]),
        (datetime, NOON.replace(tzinfo=UTC), ["Sat, 31 Jan 2026 12:05:00 GMT"]),
        (datetime, NOON.replace(tzinfo=EAST), ["2026-01-31 12:05:00 +05:30"]),
        (datetime, "bad", ["1701011201200", "2026-01-31 12:05 EST", "2026-01-31 25:00"]),
        (time, time(0, 5), ["00:05", "12:05 am", "0:05:00"]),
        (str.upper, " A", [" a"]),
        (json.loads, "bad", ["{"]),
        (str, "", [""]),
        *[(kind, None, ["", " "]) for kind in (int, float, Decimal, date, datetime, bool, len)],
    ],
)
def test_spellings(kind, value, cells):
    for cell in cells:
        assert repr(column(kind, [cell])) == repr([value]), cell


def test_the_file_settles_conventions():
    assert column(float, ["1,234", "1.234", "2,5"], ";") == [1.234, 1234, 2.5]
    assert column(float, ["1,234", "1.234", "2.5"], ";") == [1234, 1.234, 2.5]
    assert column(date, ["03/04/2026", "13/04/2026"])[0] == date(2026, 4, 3)
    assert column(date, ["03/04/2026", "04/13/2026"])[0] == date(2026, 3, 4)
    assert column(float, ["1.5", "2,5"]) == [1.5, "bad"]
    assert column(date, ["13/04/2026", "04/13/2026"])[1] == "bad"
    assert column(float, ["12,5", "1.234,50", "7"]) == [12.5, 1234.5, 7]


def test_splitting_never_changes_a_conversion():
    def outcome(text, size):
        try:
            return repr(events(text, "csv", size, columns={"a": int, "b": float, "c": datetime}))
        except UnreadableError as error:
            assert "DIALECT" in str(error)
            return None

    rng = random.Random(2)
    numbers = ["1", "", "1.234", "1,234", "2,0", "2.0", "1.234,0", "x"]
    days = ["", "2026-04-03", "03/04/2026 9:05", "13/04/2026 09:05:00", "4/13/2026", "3.4.2026"]
    for _ in range(200):
        rows = [[*rng.choices(numbers, k=2), rng.choice(days)] for _ in range(6)]
        writer = csv.writer(file := io.StringIO(), delimiter=rng.choice(",;\t"))
        writer.writerows(["abc", *rows])
        assert len({outcome(file.getvalue(), size) for size in (None, 1, 40)}) == 1


def test_the_last_row_of_a_large_file_settles_the_first():
    text = "day,note\n" + f"03/04/2026,{'x' * 1000}\n" * 1500
    assert "could have" in refusal(text, "csv", columns={"day": date})
    rows = read(text + "04/13/2026,x\n", "csv", columns={"day": date})
    assert rows[0] == {"day": date(2026, 3, 4)}


def test_a_late_decimal_comma_is_not_mixed_with_assumed_points():
    text = "v\tnote\n" + f"1.234\t{'x' * 1000}\n" * 1500 + "2,5\tx\n"
    assert refusal(text, "csv", columns={"v": float}).startswith("f:1502: '2,5'")


def test_own_converter_sees_each_cell_once():
    seen = []
    events("a,b\n1,1\n1,x\n1,2\n", "csv", columns={"a": seen.append, "b": int})
    assert seen == ["1"] * 3


def test_context_follows_the_header_and_survives_an_append():
    reading = Reading("csv", "utf-8", {"a": float})
    old = pieces(b"a,b\n1.5,2\n3,4\n", reading, 1)
    assert pieces(b"a,b\n1.5,2\n3,4\n5,6\n", reading, 1)[:2] == old
    assert pieces(b"b,a\n1.5,2\n3,4\n", reading, 1)[0][0].context != old[0][0].context


def test_csv_spectrum(data):
    files = list((data / "csv-spectrum").rglob("*.csv"))
    assert len(files) == 12
    for path in files:
        if path.stem != "location_coordinates":  # Its answer is wrong upstream.
            expected = json.loads((data / f"csv-spectrum/json/{path.stem}.json").read_bytes())
            assert read(path.read_bytes(), "csv") == expected


def test_tate(data):
    path = data / "tate/artist_data.csv"
    with path.open(encoding="utf-8-sig", newline="") as file:
        expected = list(csv.DictReader(file))
    assert read(path.read_bytes(), "csv") == expected
    years = read(path.read_bytes(), "csv", columns={"year_of_birth": int})
    assert [str(row["year_of_birth"] or "") for row in years] == [
        r["yearOfBirth"] for r in expected
    ]
