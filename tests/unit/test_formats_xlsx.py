"""Workbooks, which are read as CSV is."""

import io
from datetime import date, datetime, timedelta
from decimal import Decimal

import openpyxl
from format_helpers import events, read, refusal

from mr_cli.formats.csv import workbook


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


def test_the_sheet_is_the_first_with_the_columns():
    sales = [[None, "Day", "Sum"], [None, "01/02/2026", 1.125], [None, date(2026, 1, 2), "1.250"]]
    data = book(hidden=[["h"], ["x"]], cover=[["About"], ["us"]], sales=[*sales, [None, "Total"]])
    assert read(data, "xlsx") == [{"About": "us"}]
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
    monkeypatch.setattr(workbook, "MAX_UNPACKED", 1000)
    assert "unpacks to over" in refusal(data, "xlsx")
