"""DIALECT, and the tables that need it: each is read rightly, or refused with the setting."""

import csv
import io
import random
import re
from datetime import date
from decimal import Decimal

import pytest
from format_helpers import events, pieces, read, records, refusal

from mr_cli import formats
from mr_cli.base.errors import UnreadableError, UsageError
from mr_cli.formats import Reading


def complaint(text, **options):
    """The first thing said against a file, whether it ends the run or is a bad record."""
    try:
        return next(event[2] for event in events(text, "csv", **options) if len(event) == 3)
    except UnreadableError:
        return refusal(text, "csv", **options)


def cells(rows):
    return [list(row.values()) for row in rows]


@pytest.mark.parametrize(
    ("text", "columns", "offered", "rows"),
    [
        ("2026-03-01,TEA,-2.50\n2026-03-02,PAY,9.00\n", None, 0,
         [["2026-03-01", "TEA", "-2.50"], ["2026-03-02", "PAY", "9.00"]]),
        ("01.03.2026;TEA;01.03.2026;-2,50\n", None, 0,
         [["01.03.2026", "TEA", "01.03.2026", "-2,50"]]),
        ("TEA,£2.50\nPAY,9\n", {"to": str, "sum": float}, 0, [["TEA", 2.5], ["PAY", 9]]),
        ("7,Ann\n8,Bob\n", None, 0, [["7", "Ann"], ["8", "Bob"]]),
        ("# by the till\n2.5\n", None, 0, [["2.5"]]),
        ("Te;35,50 kr\nLön;1 200,00 kr\n", None, 0, [["Te", "35,50 kr"], ["Lön", "1 200,00 kr"]]),
        ("5. März 2026;Tee\n", None, 0, [["5. März 2026", "Tee"]]),
        ("2026-01,a\n2026-02,b\n", None, 0, [["2026-01", "a"], ["2026-02", "b"]]),
        ("a,3.5\nb,NA\n", None, 0, [["a", "3.5"], ["b", "NA"]]),
        ("k,v,w\nk,v,x\n", None, 0, [["k", "v", "x"]]),
        ("task,2026-03-01\nx,2026-04-01\n", None, 1, [["x", "2026-04-01"]]),
        ("k\tv\na\t1.250\nb\t12,50\n", {"v": float}, 1, [[1250], [12.5]]),
        ('k,v\na,"1,25"\nb,"1,500"\n', {"v": float}, 1, [[1.25], [1.5]]),
        ("k\tv\na\t1.234,5\n", {"v": float}, 0, [[1234.5]]),
        ("a;b\n1.234;2,5\n", {"a": int, "b": float}, 1, [[1234, 2.5]]),
        ("d\n01/02/2026\n", {"d": date}, 0, [[date(2026, 2, 1)]]),
        ("d\n01/02/2026\n", {"d": date}, 1, [[date(2026, 1, 2)]]),
        ('a,b\n1,"5\\" nail"\n2,C:\\new\n', None, 0, [["1", '5" nail'], ["2", "C:\\new"]]),
        ('a,b\n1,"a \\"b\\" c"\n', None, 0, [["1", 'a "b" c']]),
        ('a,b\n1,2\n# moved\n3,4\n', None, 0, [["1", "2"], ["3", "4"]]),
        ("a,b,c\n1,2,3\n\nBalance 31 May,3\n", None, 0, [["1", "2", "3"]]),
        ("a,b,c\n1,2,3\n4,5\n", None, 0, [["1", "2", "3"], ["4", "5", ""]]),
        ("d,v\n2026-03-01,2\nTotal,2\n", {"d": date, "v": int}, 0, [[date(2026, 3, 1), 2]]),
        ("a  b\n10 x\n", {"a": int, "b": str}, 0, [[10, "x"]]),
        ('a\tb\n1\t"x\n2\ty"\n', None, 0, [["1", '"x'], ["2", 'y"']]),
        ('a\tb\n1\t"x\n2\ty"\n', None, 1, [["1", "x\n2\ty"]]),
        ("# by,me\nname,city\nAnn,Rome\n", None, 0, [["Ann", "Rome"]]),
        ("word\na\nword\n", None, 1, [["a"]]),
        ("word\na\nword\n", None, 0, [["a"], ["word"]]),
        ('a,b\n1,"5\\""\n', None, 0, [["1", '5"']]),
        ('a,b\n1,"x\n2,y\n', None, 0, [["1", '"x'], ["2", "y"]]),
        pytest.param("1.5," * 50 + "\n", None, 0, [["1.5"] * 50], id="wide"),
        ("a,b;c\n1,2;3\n", None, 0, [["1,2", "3"]]),
        ("k\tGDP (a, b, c)\nx\t2,782,905\n", None, 0, [["x", "2,782,905"]]),
        ('"h";"w"\n"ant";5;6\n"bee";7;8\n', None, 0, [["ant", "5", "6"], ["bee", "7", "8"]]),
        ("k,v\na,'b, c'\nd,'e'\n", None, 0, [["a", "b, c"], ["d", "e"]]),
        ("k,v\na,b\\, c\n", None, 0, [["a", "b, c"]]),
        ("k,v\na,1\nb,2\nc,3,,\n", None, 0, [["a", "1"], ["b", "2"], ["c", "3"]]),
        ("k,v,w\nAnn,1,2\nBob,3\n", None, 0, [["Ann", "1", "2"], ["Bob", "3", ""]]),
        ("k,v,w\nTotal Oil,1,2\nTotal,1\n", None, 1, [["Total Oil", "1", "2"]]),
        ("k,v,w\n#1,a,2\n#2,b\n", None, 0, [["#1", "a", "2"], ["#2", "b", ""]]),
        ("d,k,v\n2026-03-01,a,2\nTotal,2\n", None, 0, [["2026-03-01", "a", "2"]]),
        ("d,k\n2026-03-01,Total Oil\nTotal,\n", {"d": date}, 0, [[date(2026, 3, 1)]]),
        ("rent,2000\n", None, 0, [["rent", "2000"]]),
        ("a,12%\nb,13%\n", None, 0, [["a", "12%"], ["b", "13%"]]),
    ],
)  # fmt: skip
def test_the_setting_in_the_message_reads_the_file(text, columns, offered, rows):
    source = re.findall(r"DIALECT = (\{.*?\})", complaint(text, columns=columns))[offered]
    assert cells(read(text, "csv", columns=columns, dialect=eval(source))) == rows


@pytest.mark.parametrize(
    ("text", "rows"),
    [
        ("shop,2026-03-01,2026-03-02\nA,3,\n",
         [{"shop": "A", "2026-03-01": "3", "2026-03-02": ""}]),
        ("0,1\n5,6\n", [{"0": "5", "1": "6"}]),
        ("PM2.5,v\n1.5,2\n", [{"PM2.5": "1.5", "v": "2"}]),
        ("k,Q1 2026,0-4,2.5%\nx,1.5,2,3.5\n",
         [{"k": "x", "Q1 2026": "1.5", "0-4": "2", "2.5%": "3.5"}]),
        ("Day,Unit Price\nDAY,unit_price\nx,y\n", [{"Day": "x", "Unit Price": "y"}]),
        ("#,a,b\n#,A,B\n1,a,x\n", [{"#": "1", "a": "a", "b": "x"}]),
        ("#Fields: a b\n1 2\n#Fields: a b\n3 4\n", [{"a": "1", "b": "2"}, {"a": "3", "b": "4"}]),
        ("a,b\nx,y\na,b\nz,w\n", [{"a": "x", "b": "y"}, {"a": "z", "b": "w"}]),
        ('\ufeff"a","b"\n\ufeff"a","b"\n"z","w"\n', [{"a": "z", "b": "w"}]),
        ("# terms, and notes\n" * 5000 + "a,b\n1,2\n", [{"a": "1", "b": "2"}]),
        ("# Made,today\na,b\n1,2\n", [{"a": "1", "b": "2"}]),
        ("# x,y\n1.5,2\n", [{"# x": "1.5", "y": "2"}]),
        ("# zones\n#\n#code\tzone\nAA\tOne\n", [{"#code": "AA", "zone": "One"}]),
        ("#,name\n#1,Ann\n2,Bob\n", [{"#": "#1", "name": "Ann"}, {"#": "2", "name": "Bob"}]),
        ("#Version: 1.0\n#Fields: at code\n10:00\t200\n#End\n", [{"at": "10:00", "code": "200"}]),
        ('n\tt\ty\n1\t"A\t5\n2\tB 7"\t6\n',
         [{"n": "1", "t": '"A', "y": "5"}, {"n": "2", "t": 'B 7"', "y": "6"}]),
        ('n\tt\n1\t"Al" Y\n', [{"n": "1", "t": '"Al" Y'}]),
        ('n\tt\n1\t"x\ny"\n', [{"n": "1", "t": "x\ny"}]),
        ("a,b,a,,\n1,2,3,,CR\n",
         [{"a_1": "1", "b": "2", "a_2": "3", "column_4": "", "column_5": "CR"}]),
        ("Name:,Ann\nSum:,£2\n\na,b,c\n1,2,3\n", [{"a": "1", "b": "2", "c": "3"}]),
        ("Account,0042\nHolder,Ann\nFrom,May\na,b,c\n1,2,3\n", [{"a": "1", "b": "2", "c": "3"}]),
    ],
    ids=lambda value: str(value)[:30],
)  # fmt: skip
def test_what_needs_no_setting(text, rows):
    assert read(text, "csv") == rows


@pytest.mark.parametrize(
    "text",
    [
        "Statement\n01/03/2026,-2.50,TEA\n",
        "Compte;7\nSolde;1,50\n" + "01/03/2026;-2,50;THE\n" * 3,
        "Account,7\nCurrency,EUR\n\n2026-03-01,TEA,-2.50\n",
    ],
)
def test_a_preamble_does_not_hide_that_there_is_no_header(text):
    assert "no header" in refusal(text, "csv")


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("k,v,w\na,1,2\nb,c,3,4\n", None),
        ('k,v\na,"say "hi", then go"\n', None),
        ("k,v\ntea,2,50\njam,3,10\n", None),
        ("k,v\na,pending\nb,2\n", {"v": int}),
    ],
)
def test_no_setting_is_offered_that_would_drop_or_shift_data(text, columns):
    assert "DIALECT =" not in complaint(text, columns=columns)


@pytest.mark.parametrize(
    "title",
    [
        '-\n="01";21/11/2025;19/02/2026;36;19/02/2026;12,37 EUR\n\n',
        "Report;May;;\n",
        "Made by;Ann;;\nOffice;Works;;\n",
        "Works;;;Draft\n",
    ],
)
def test_the_columns_in_the_message_pass_over_a_title(title):
    rows = [["Ann", "May", "Oslo", "12,50" if "EUR" in title else "Talks"]] * 2
    text = title + "".join(";".join(row) + "\n" for row in [["Who", "When", "To", "For"], *rows])
    name, source = re.search(r"([A-Z]+) = (\{.*?\})", refusal(text, "csv")).groups()
    assert name == "COLUMNS" and cells(read(text, "csv", columns=eval(source))) == rows


@pytest.mark.parametrize("name", ['"Purpose, in brief"', " Purpose"])
def test_titles_that_a_spreadsheet_padded(name):
    text = f"Office,,\nTravel,,\nName,Place,{name}\nAnn,Oslo,Talks\nBob,Rome,Fair\n"
    assert [row["Name"] for row in read(text, "csv")] == ["Ann", "Bob"]


@pytest.mark.parametrize("separator", " \t")
def test_each_line_of_a_log_is_a_row(separator):
    queries = ['"x', "-", 'y"', '"a"b', '"', '""x"']
    text = "#Fields: uri query status\n" + "".join(f"/a {query} 200\n" for query in queries)
    text += '/a "say ""hi""" 200\n\ufeff#Software: IIS\n/a "x y"\n'
    rows = read(text.replace(" ", separator), "csv")
    assert [row["query"] for row in rows] == [*queries, f'say{separator}"hi"', '"x']


def test_columns_follow_the_fields_of_a_log():
    rng, text, expected = random.Random(0), "", []
    for part in range(40):
        names = rng.sample(["uri", "status", "a", "b"], k=4)
        names = [name for name in names if len(name) > 1 or rng.random() < 0.5]
        text += f"#Date: today\n#Fields: {' '.join(names)}\n"
        for status in range(rng.choice([0, 1, 5, 700])):
            row = {"uri": f"/{part}", "status": status, "a": "x" if "a" in names else None}
            text += " ".join(str(row.get(name, "-")) for name in names) + "\n"
            expected.append(row)
    columns = {"uri": str, "status": int, "a": str | None}
    assert read(text, "csv", columns=columns) == expected
    assert [row for _, row in events(text, "csv", 300, columns=columns)] == expected
    short = "#Fields: uri status\n/a 1\n#Fields: status uri\n2 /b\n"
    assert cells(read(short, "csv", columns=columns)) == [["/a", 1, None], ["/b", 2, None]]
    message = refusal(short + "#Fields: uri\n/c\n", "csv", columns=columns)
    assert message.startswith("f:5: there is no column 'status'")


def test_short_rows_at_the_top_that_begin_like_comments():
    dialect = {"header": ["n", "to", "sum"], "ragged": True}
    rows = read("#note\n#1,Ann,5\n#2,Bob\n3,Cy,4\n", "csv", dialect=dialect)
    assert cells(rows) == [["#1", "Ann", "5"], ["#2", "Bob", ""], ["3", "Cy", "4"]]


def test_columns_that_change_within_a_file():
    assert "fields change here" in refusal("#Fields: a b\n1 2\n#Fields: b a\n2 1\n", "csv")
    assert "in another order" in refusal("a,b\n1,2\nB,A\n2,1\n", "csv")
    ragged = {"dialect": {"ragged": True}}
    assert "other columns" in refusal("a,b,c\n1,2,3\na,new,b,c\n1,0,2,3\n", "csv", **ragged)
    assert cells(read("a,b,c\na,b\n1,2\n", "csv", **ragged)) == [["1", "2", ""]]


def test_a_change_to_skip_maps_again(project):
    project.input("f", "a,1\nb,2\n")
    for left_out, kept in ("ab", "ba"):
        settings = f"""
def footer(cells): return cells[0] == {left_out!r}
DIALECT = {{"header": ["k", "v"], "skip": footer}}"""
        assert [row["k"] for row in records(project, "csv", settings)["f"]] == [kept]


def test_a_bank_export():
    text = (
        "Konto;0042;\nSaldo;1.000,00;\n\nTag;Text;Betrag;Währung;Saldo;Währung;\n"
        '01-02-26;"Miete; Mai";-1.250;EUR;-;USD;\n\nEndsaldo;"1"x\n'
    )
    columns = {"tag": date, "betrag": Decimal, "saldo": float | None, "währung_2": str}
    dialect = {"decimal": ",", "day_first": True, "skip": lambda row: row[0] == "Endsaldo"}
    rows = read(text, "csv", columns=columns | {"note": str | None}, dialect=dialect)
    assert cells(rows) == [[date(2026, 2, 1), -1250, None, "USD", None]]
    assert "'Währung_1' or 'Währung_2'" in refusal(text, "csv", columns={"währung": str})
    assert "'note': str | None" in refusal(text, "csv", columns={"tag": str, "note": str})
    assert "'saldo': float | None" in complaint(text, columns={"saldo": float, "tag": str})


def test_marks_for_missing_values():
    text = "k,v\n" + "".join(f"k,{mark}\n" for mark in ["NA", "null", "\\N", " - ", "#N/A", "NaN"])
    assert cells(read(text + "k,2\n", "csv", columns={"v": float | None})) == [[None]] * 6 + [[2]]
    assert read(text, "csv", columns={"v": str | None})[0] == {"v": "NA"}


def test_credits_and_debits():
    text = 'k,v\na,"1,200.50 DR"\nb,3.00CR\n'
    source = re.search("(lambda.*) in COLUMNS", complaint(text, columns={"v": Decimal}))[1]
    assert cells(read(text, "csv", columns={"v": eval(source)})) == [[Decimal("-1200.50")], [3]]


def test_what_is_stated_is_not_guessed():
    named = {"header": ["day", "sum"]}
    assert cells(read("Day;Sum\n1;2\n", "csv", dialect=named)) == [["1", "2"]]
    assert cells(read("# note\n1;2;\n3;4;\n", "csv", dialect=named)) == [["1", "2"], ["3", "4"]]
    assert "DIALECT states" in complaint(
        "k;v\na;2.5\n", columns={"v": float}, dialect={"decimal": ","}
    )
    assert "IndexError" in complaint("a,b\n1\n", dialect={"skip": lambda row: row[1]})
    assert "seems to be the header" in complaint("#a,b\nx,y\n", dialect={"comment": "#"})
    assert "another order" in refusal("a,b\nx,y\nb,a\nz,w\n", "csv")


def test_one_bad_byte_is_one_bad_row():
    found = events(b"a,b\n1,x\n2,\xff\n3,y\n", "csv")
    assert [event[1] for event in found] == [{"a": "1", "b": "x"}, "bad", {"a": "3", "b": "y"}]
    assert "0xFF" in found[1][2]


def test_stated_marks_read_alike_whole_and_in_splits():
    rng = random.Random(3)
    for _ in range(200):
        separator, quote, escape = rng.choice(",\t¦"), rng.choice("\"'"), rng.choice([None, "\\"])
        alphabet = f"x#\n\\{quote}{separator}"
        rows = [["r", *("".join(rng.choices(alphabet, k=3)) for _ in "ab")] for _ in range(6)]
        marks = {"delimiter": separator, "quotechar": quote, "escapechar": escape}
        file = io.StringIO()
        writer = csv.writer(file, quoting=csv.QUOTE_ALL, doublequote=not escape, **marks)
        for row in rows:
            file.write(rng.choice(["", f"#{separator}{quote}\n"]))
            writer.writerow(row)
        dialect = {"separator": separator, "quote": quote, "escape": escape, "comment": "#"}
        dialect["header"] = ["k", "a", "b"]
        assert cells(read(file.getvalue(), "csv", dialect=dialect)) == rows, file.getvalue()
        assert cells(e[1] for e in events(file.getvalue(), "csv", 1, dialect=dialect)) == rows


def test_a_context_does_not_depend_on_the_preamble_or_the_name():
    reading = Reading("csv", columns={"a": float}, dialect={"decimal": ","})
    one = pieces(b"a;b\n1,5;2\n", reading, 1, "one")[0][0]
    other = pieces(b"Title\n\na;b\n1,5;2\n", reading, 1, "other")[0][0]
    assert (one.digest, one.context) == (other.digest, other.context)


@pytest.mark.parametrize(
    ("format", "dialect", "words"),
    [
        ("jsonl", {}, "DIALECT is for"),
        ("csv", "excel", "must be a dict"),
        ("csv", {"delimiter": ";"}, "Did you mean separator?"),
        ("csv", {"header": False}, "list of names"),
        ("csv", {"separator": "\\t"}, "one character"),
        ("csv", {"separator": "#", "comment": "#"}, "two meanings"),
        ("xlsx", {"quote": None}, "no use for"),
        ("csv", {"sheet": "May"}, "only a workbook"),
        ("xlsx", {"sheet": 0}, "the name of a sheet"),
        ("xlsx", {"sheet": ["May", "May"]}, "different names"),
    ],
)
def test_a_wrong_dialect(format, dialect, words):
    with pytest.raises(UsageError, match=re.escape(words)):
        formats.check(Reading(format, dialect=dialect))
