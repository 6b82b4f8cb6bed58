"""The formats as a user meets them: through the command, on files large enough to be split."""

import csv
import gzip
import io
import json
import os
import re
import resource
import shutil
import sys

import openpyxl
import pytest
from format_helpers import PACKERS, reading, records


def test_text_in_any_locale(project):
    text = "é\r\nb\rc\u2028\fd\nlast"
    for encoding in ("utf-8", "utf-8-sig", "utf-16"):
        project.input(encoding, text.encode(encoding))
    project.env |= {"LC_ALL": "C", "PYTHONCOERCECLOCALE": "0", "PYTHONUTF8": "0"}
    assert list(records(project, "lines").values()) == [["é", "b", "c\u2028\fd", "last"]] * 3


@pytest.mark.parametrize(
    ("format", "name", "text", "order"),
    [
        ("text", "f", "no line end", "le"),
        ("lines", "f", "шли\r\nдни\r\n", "le"),
        ("lines", "f.gz", "шли\r\nдни\r\n", "be"),
    ],
)
def test_utf16_without_a_mark(project, format, name, text, order):
    data = text.encode(f"utf-16-{order}")
    project.input(name, gzip.compress(data) if name.endswith(".gz") else data)
    reading(project, format)
    setting = f'ENCODING = "utf-16-{order}"'
    assert setting in project.fail()
    assert records(project, format, setting) == {name: text.splitlines()}


def test_stray_nuls_are_text(project):
    texts = {"hole": "\0" * 99 + "a\n", "crash": "ab\n" + "\0" * 99 + "c\n", "padded": "ab\0\nc\n"}
    for name, text in texts.items():
        project.input(name, text)
    assert records(project, "lines") == {name: text.splitlines() for name, text in texts.items()}


@pytest.mark.parametrize(
    ("format", "settings", "content", "words"),
    [
        ("lines", "", b"a\ncaf\xe9\n", "f:2: byte 0xE9 is not valid utf-8. Set ENCODING"),
        ("text", "", "a".encode("utf-32"), "UTF-32"),
        ("jsonl", "", '[\n {"a": 1}\n]', 'FORMAT = "json"'),
        ("json", "", '{"a":1}\n{"a":2}\n', 'FORMAT = "jsonl"'),
        ("json", "", "[" * 99_999, "nested too deep"),
        ("csv", "", 'a,b\n1,2\n"3,4\n5,6\n', "f:3: a quote in this row is never closed"),
        ("csv", "", "a,b\n1,2\n3\n", "f:3: this row has 1 cell"),
        ("csv", "COLUMNS = {'c': int}", "a,b\n1,2\n", "The columns are 'a', 'b'"),
        ("csv", "COLUMNS = {'a': date}", "a\n03/04/2026\n", "f:2: '03/04/2026' in column 'a'"),
    ],
    ids=range(9),
)
def test_refusals(project, format, settings, content, words):
    project.input("f", content)
    reading(project, format, settings)
    message = project.fail()
    assert words in message and "Traceback" not in message


@pytest.mark.parametrize("title", ["Made,today\n\n", "Made,today\n,\n", ",Stock\n", "Stock, May\n"])
def test_a_title_as_wide_as_the_table(project, title):
    project.input("f", title + "name,qty\nAnn,1\n")
    reading(project, "csv")
    assert "f:1: this could be the header, or a title" in project.fail()
    rows = records(project, "csv", "COLUMNS = {'name': str, 'qty': int}")
    assert rows == {"f": [{"name": "Ann", "qty": 1}]}


def test_json_integers_keep_every_digit(project):
    project.input("f", f"{2**64 + 1}\n\n{'7' * 5000}\n")
    project.job('FORMAT = "jsonl"\ndef map(name, number): yield len(str(number)), number % 1000')
    project.run()
    assert project.results() == {"20": 617, "5000": 777}


def test_a_spreadsheets_csv(project):
    text = "Umsatz;;\r\n;;\r\nDAY;Unit Price;Qty;\r\n31.01.2026;1.234,50;17850,0;\r\n;;\r\n"
    project.input("f", text.encode("utf-16"))
    columns = "COLUMNS = {'day': date, 'unit_price': Decimal, 'qty': int}"
    row = {"day": "2026-01-31", "unit_price": "1234.50", "qty": 17850}
    assert records(project, "csv", columns) == {"f": [row]}


ROWS = {
    "lines": lambda n: f"{n} {'x' * 999}\r\n",
    "jsonl": lambda n: f'{{"n": {n}, "pad": "{"x" * 999}"}}\n',
    "csv": lambda n: f'{n},"24"" {"x" * 999}\n1,x"\n',
}
NUMBERS = """
FORMAT = {!r}
MAX_BAD_RECORDS = 1
def map(name, record):
    n = int(record.split()[0] if FORMAT == "lines" else record["n"])
    assert n != 5500
    if n == 0:
        print("from the top")
    yield "numbers", n
def reduce(key, values): return values
"""


@pytest.mark.parametrize("format", ROWS)
def test_a_large_file_keeps_order_and_lines_and_an_append_maps_the_tail(project, format):
    project.job(NUMBERS.format(format))
    path = project.input(
        "f", "n,pad\n" * (format == "csv") + "".join(map(ROWS[format], range(6000)))
    )
    message = project.mrun("jobs/job.py", "-j2").stderr
    assert f"f:{11002 if format == 'csv' else 5501}: AssertionError" in message
    assert "from the top" in message
    with path.open("a", newline="") as file:
        file.write(ROWS[format](6000))
    assert "from the top" not in project.mrun("jobs/job.py").stderr
    assert project.results() == {"numbers": [n for n in range(6001) if n != 5500]}


def test_workers_share_a_large_file(project):
    project.job("""
        import os, posix, time
        FORMAT = "lines"
        TIMEOUT = 30
        def map(name, line):
            open(f"begun-{line[0]}", "w").close()
            while not (posix.access("begun-a", os.F_OK) and posix.access("begun-b", os.F_OK)):
                time.sleep(0.01)
        """)
    project.input("f", "a" * (3 << 20) + "\nb\n")
    project.run("-j2")


def test_compressed_files_with_members_and_then_cut(project):
    for extension, pack in PACKERS.items():
        path = project.input(f"f.{extension}", pack(b"a\nb") + pack(b"c\n"))
    before = records(project, "lines", "MAX_BAD_RECORDS = 9")
    assert list(before.values()) == [["a", "bc"]] * 4
    path.write_bytes(path.read_bytes()[:-1])
    assert f"{path.name}: the .zst data is cut short" in project.fail()


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces the cap")
@pytest.mark.parametrize(
    ("format", "name", "words"),
    [
        ("lines", "f", "f:1: this line is over the limit of 256 MiB"),
        ("bytes", "f", 'FORMAT = "path"'),
        ("text", "f.zst", 'FORMAT = "path"'),
    ],
)
def test_limits_under_a_cap_on_memory(project, format, name, words):
    path = project.input(name, PACKERS["zst"](b"x" * (1 << 24)) * 200 if "." in name else "")
    if "." not in name:
        os.truncate(path, 3 << 30)
    reading(project, format)
    done = project.mrun(
        "jobs/job.py",
        status=1,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (2_000_000_000,) * 2),
    )
    path.unlink()
    assert words in done.stderr


def test_public_data(project, data):
    shutil.copytree(data / "json-test-suite", project.root / "fs_map/json")
    found = records(project, "json", "INPUT = 'json/y_*'")
    assert len(found) == 95
    for name, (value,) in found.items():
        assert value == json.loads((project.root / "fs_map" / name).read_bytes()), name

    shutil.copytree(data / "csv-spectrum/csvs", project.root / "fs_map/csv")
    tate = shutil.copy(data / "tate/artist_data.csv", project.root / "fs_map/csv")
    found = records(project, "csv", "INPUT = 'csv/*'")
    with open(tate, encoding="utf-8-sig", newline="") as file:
        assert found.pop("csv/artist_data.csv") == list(csv.DictReader(file))
    del found["csv/location_coordinates.csv"]  # Its answer is wrong upstream.
    assert len(found) == 11
    for name, rows in found.items():
        assert rows == json.loads((data / f"csv-spectrum/json/{name[4:-4]}.json").read_bytes())

    shutil.copytree(data / "books", project.root / "fs_map/books")
    for pattern, encoding in [("*.[ez][nh].txt", "utf-8-sig"), ("*.latin1.txt", "latin-1")]:
        found = records(project, "text", f"INPUT = 'books/{pattern}'; ENCODING = '{encoding}'")
        assert found == {name: [(data / name).read_text(encoding)] for name in found}


def test_a_new_sheet_is_refused_until_the_job_asks_for_it(project):
    made = openpyxl.Workbook()

    def add(title, *rows):
        sheet = made.create_sheet(title)
        for row in rows:
            sheet.append(row)
        made.save(file := io.BytesIO())
        project.input("a.xlsx", file.getvalue())

    add("May", ["k", "v"], ["a", 1])
    assert records(project, "xlsx", "COLUMNS = {'v': int}") == {"a.xlsx": [{"v": 1}]}
    add("June", ["v", "k"], [2, "b"])
    offer = re.search(r"DIALECT = \{.*?\}", project.fail())[0]
    found = records(project, "xlsx", f"COLUMNS = {{'v': int}}\n{offer}")
    assert found == {"a.xlsx": [{"v": 1}, {"v": 2}]}
    add("July", ["v"], [3])
    project.run()
    assert json.loads(project.results()["a.xlsx"]) == [{"v": 1}, {"v": 2}, {"v": 3}]
