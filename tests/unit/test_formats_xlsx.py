"""Workbooks, which are read as CSV is."""

import io
import re
import zipfile
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
import pytest
from format_helpers import events, read, refusal, zipped

from mr_cli.formats.xlsx import mending, package


def book(**sheets):
    made = openpyxl.Workbook()
    made.remove(made.active)
    for title, rows in sheets.items():
        sheet = made.create_sheet(title)
        sheet.sheet_state = "hidden" if title == "hidden" else "visible"
        for row in rows:
            sheet.append(row)
    made.save(file := io.BytesIO())
    return file.getvalue()


def test_cells_become_the_text_that_csv_would_hold():
    values = [3, 1.25, True, date(2026, 3, 1), datetime(2026, 3, 1, 9, 5), timedelta(hours=30)]
    values += ['"a,\nb', "#N/A", "=1+1", None]
    data = book(s=[["Stock"], [], ["k", "v"], *(["k", value] for value in values)])
    found = events(data, "xlsx", 50)
    assert [line for line, _ in found] == list(range(4, 14))
    assert [row["v"] for _, row in found] == [
        *("3", "1.25", "TRUE", "2026-03-01", "2026-03-01 09:05:00", "30:00:00"),
        *('"a,\nb', "#N/A", "=1+1", ""),
    ]


def test_the_sheet_is_the_one_with_the_columns():
    sales = [[None, "Day", "Sum"], [None, "01/02/2026", 1.125], [None, date(2026, 1, 2), "1.250"]]
    data = book(hidden=[["h"], ["x"]], cover=[["About"], ["us"]], sales=[*sales, [None, "Total"]])
    assert read(data, "xlsx", dialect={"sheet": "cover"}) == [{"About": "us"}]
    dialect = {"decimal": ",", "day_first": True, "skip": lambda cells: "Total" in cells}
    assert read(data, "xlsx", columns={"day": date, "sum": Decimal}, dialect=dialect) == [
        {"day": date(2026, 2, 1), "sum": Decimal("1.125")},
        {"day": date(2026, 1, 2), "sum": 1250},
    ]
    assert "no sheet has all of COLUMNS. In 'cover'" in refusal(data, "xlsx", columns={"y": int})
    assert read(book(empty=[]), "xlsx") == []


def test_refusals(monkeypatch):
    data = book(s=[[date(2026, 3, 1), 2.5]])
    assert "no header" in refusal(data, "xlsx")
    assert "not a sound" in refusal(
        data.replace(b"workbook.xml.rels", b"workbook.xml.lost"), "xlsx"
    )
    assert 'FORMAT = "csv"' in refusal(b"a,b\n1,2\n", "xlsx")
    stray = openpyxl.Workbook()
    stray.active["A1"] = stray.active["XFD1048576"] = "x"
    stray.save(file := io.BytesIO())
    assert "over the limit of 30,000,000 cells" in refusal(file.getvalue(), "xlsx")
    monkeypatch.setattr(package, "MAX_UNPACKED", 1000)
    assert "unpacks to over" in refusal(data, "xlsx")


def edited(data, *changes, rename=str):
    """The workbook with each pattern replaced in all its parts."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    parts = {rename(name): archive.read(name).decode() for name in archive.namelist()}
    for old, new in changes:
        assert any(re.search(old, text) for text in parts.values()), old
        parts = {name: re.sub(old, new, text) for name, text in parts.items()}
    return zipped(parts)


def column(data, kind=str, **dialect):
    return [row["v"] for row in read(data, "xlsx", columns={"v": kind}, dialect=dialect)]


def offers(data, **options):
    return list(map(eval, re.findall(r"DIALECT = (\{.*?\})", refusal(data, "xlsx", **options))))


MAY, JUNE = [["k", "v"], ["a", 1], ["bbbb", 2]], [["June"], [], ["V", "K"], [3, "c"]]
COVER = [["About"], ["us"]]


def test_several_sheets_are_read_only_as_stated():
    data = book(cover=COVER, may=MAY, hidden=[["k", "v"], ["h", 9]], june=JUNE, empty=[])
    assert offers(data, columns={"v": int}) == [{"sheet": "*"}, {"sheet": "june"}]
    assert offers(data) == [{"sheet": ["may", "june"]}, {"sheet": "june"}]
    assert column(data, int, sheet="*") == column(data, int, sheet=["may", "june"]) == [1, 2, 3]
    assert column(data, int, sheet="june") == [3]
    assert column(data, int, sheet=["hidden", "may"]) == [9, 1, 2]
    assert offers(book(cover=COVER, may=MAY)) == [{"sheet": "may"}]
    assert "Did you mean may?" in refusal(data, "xlsx", dialect={"sheet": "May"})
    assert "f:1: in the sheet 'cover', there is no column" in refusal(
        data, "xlsx", columns={"v": int}, dialect={"sheet": ["may", "cover"]}
    )


def test_notes_and_hidden_sheets_and_those_without_rows_are_no_rivals():
    assert [row["v"] for row in read(book(may=MAY, notes=COVER), "xlsx")] == ["1", "2"]
    assert column(book(template=MAY[:1], may=MAY, hidden=JUNE), int) == [1, 2]
    assert column(book(cover=COVER, hidden=JUNE), int) == [3]


def test_a_fault_names_its_sheet():
    options = {"columns": {"v": int}, "dialect": {"sheet": "*"}}
    *_, (line, _, reason) = events(book(may=MAY, june=[*JUNE, ["x", "d"]]), "xlsx", **options)
    assert line == 5 and reason.startswith("in the sheet 'june', 'x' in column")
    data = book(may=MAY, june=[*JUNE, ["=A4", "d"]])
    assert "f:5: in the sheet 'june', '=A4'" in refusal(data, "xlsx", **options)


FORMULAS = [["k", "v"], ["a", 0], ["=A2", '=IF(B2<1,"&",2)'], ["b", 3], ["=A4", "=B4"]]
UNSAVED = "<v></v>|<v ?/>"
PREFIXED = [(r"<(/?)(worksheet|sheetData|row|c|f|v|is|t)\b(?=(?s:.*)worksheet>)", r"<\1x:\2"),
            ("</worksheet>", "</x:worksheet>"),
            ('<x:worksheet xmlns="([^"]*)"', r'<x:worksheet xmlns="\1" xmlns:x="\1"')]  # fmt: skip


@pytest.mark.parametrize(
    "changes",
    [
        [],
        [(UNSAVED, "")],
        [(UNSAVED, "<v>0</v>")],
        [(UNSAVED, "<v>0</v>"), ('fullCalcOnLoad="1"', 'calcMode="manual" calcOnSave="0"')],
        [(UNSAVED, ""), ("><f>", ' t="str"><f>')],
        [(r' r="\w+"', "")],
        [("<(f|v)>", r"\n <\1>"), ("</c>", "\n</c>")],
        PREFIXED,
    ],
)
def test_formulas_that_were_never_calculated(changes, monkeypatch):
    monkeypatch.setattr(mending, "_CHUNK", 100)
    data = edited(book(s=FORMULAS), *changes)
    assert column(data) == ["0", '=IF(B2<1,"&",2)', "3", "=B4"]
    message = refusal(data, "xlsx", columns={"v": int})
    assert message.startswith("f:3: ") and "never calculated" in message


def test_an_array_formula_that_was_never_calculated_covers_its_range():
    data = book(s=[["k", "v", "w"], ["=X1:Y2", 0, 0], [0, 0, 0], [0, 0, 0]])
    data = edited(data, ("<f>", '<f t="array" ref="A2:B3">'), (UNSAVED, "<v>0</v>"))
    rows = read(data, "xlsx", dialect={"header": True})
    assert [list(row.values()) for row in rows] == [["=X1:Y2", "=X1:Y2", "0"]] * 2 + [["0"] * 3]


def test_formulas_that_were_calculated():
    data = book(s=[["k", "v"], ["a", "=1"]])
    assert column(edited(data, (UNSAVED, "<v>0</v>"), ('fullCalcOnLoad="1"', "")), int) == [0]
    assert column(edited(data, (UNSAVED, "<v>-5</v>")), int) == [-5]
    assert column(edited(data, ("><f>", ' t="str"><f>'))) == [""]


@pytest.mark.parametrize("epoch", [datetime(1899, 12, 30), datetime(1904, 1, 1)])
def test_negative_times_and_dates(epoch):
    made = openpyxl.Workbook()
    made.epoch = epoch
    made.active.append(["v"])
    cells = [
        (-2 / 24, "[h]:mm", "-2:00:00"),
        (-2 / 24, "h:mm", "-2:00:00"),
        (-1.25, '[Red]hh:mm" today"', "-30:00:00"),
        (-1 / 86400, "mm:ss", "-0:00:01"),
        (-2.5, '0.0" days";[Red]0.0', "-2.5"),
        (0.25, "h:mm", "06:00:00"),
        (100, "yyyy-mm-dd", str((epoch + timedelta(100)).date())),
        (-400, "yyyy-mm-dd", "#DATE!"),
    ]
    for row, (value, format, _) in enumerate(cells, 2):
        made.active.cell(row, 1, value).number_format = format
    made.save(file := io.BytesIO())
    assert column(file.getvalue()) == [text for *_, text in cells]
    assert "calendar begins" in refusal(file.getvalue(), "xlsx", columns={"v": date})


def test_other_writers():
    data = book(s=[["k", "v"], ["a", date(2026, 3, 1)]])
    other_times = bytearray(data)
    for member in zipfile.ZipFile(io.BytesIO(data)).infolist():
        other_times[member.header_offset + 10] ^= 1
    for other in (
        bytes(other_times),
        edited(data, ('="(/?)xl/', r'="\1'), rename=lambda name: name.removeprefix("xl/")),
        edited(data, (r"workbook\.xml", "w2.xml"), rename=lambda n: n.replace("workbook.", "w2.")),
        edited(data, rename=lambda name: name.replace("sheet1", "Sheet1").replace("/", "\\")),
    ):
        assert column(other) == ["2026-03-01"]
