"""Each quick way of reading, held equal to the careful way that defines what is right."""

import csv
import io
import json
import random
from contextlib import suppress
from datetime import UTC, date, datetime, time
from decimal import Decimal

import openpyxl
import pyarrow
import pytest
from format_helpers import events, pieces, saved

from mr_cli.base.errors import UnreadableError
from mr_cli.formats import Reading
from mr_cli.formats.convert import Field
from mr_cli.formats.csv import parsing
from mr_cli.formats.csv.columns import cell_reader
from mr_cli.formats.csv.dialect import Dialect
from mr_cli.formats.csv.header import HeaderFinder
from mr_cli.formats.frames.reader import FrameReader
from mr_cli.formats.json_lines import JsonLines
from mr_cli.formats.model import BadFileError

BAD = "bad"
# For each type, as JSON: plain values that every format can hold, and then odd ones.
VALUES = {
    str: ('"a" "é" "NA" "1.50"', '1 1.50 1e2 true [1] {} "" null'),
    int: (
        '1 -20 "7" "007" "1.0" "1e2" 3.0 null "9007199254740993.0"',
        '1.5 "1.5" "NA" "" "1_0" "x" true 9007199254740993.0 1e30 "1e99999999" "null" "\\t1" NaN'
        ' "nan" "\\u0663" -0 18446744073709551616',
    ),
    float: (
        '1.5 2 0.1 "1.5" "-3" "1e3" null',
        '"nan" "NaN" "inf" "1_0" "" "-" true 1e999 NaN -0 -0.0 "null" 18446744073709551617 ".5"',
    ),
    Decimal: ('1.5 3 "2.50" "-0.1" null', '1.50 1e2 "NaN" "+nan" "1_0" "" "x" true -0 "\\t1" NaN'),
    bool: ('true false "true" "false" null', '1 0 2 "1" "TRUE" "yes" "" "NA" 1.0 "null"'),
    date: (
        '"2024-02-29" "1999-12-31" "2035-01-02T03:04:05" null',
        '"2023-02-29" 20240229 "20240229" "" "NaT" "0000-01-01" "2024-W09-4" "null"',
    ),
    datetime: (
        '"2026-12-31T23:59:59.9999999" "2035-01-02T03:04:05" "1970-01-01" null',
        '"2026-12-31T23:59:59.9999999Z" "2026-01-05t01:02:03z" "2026-01-05T01:02:03+05:30" 60 ""'
        ' 1700000000 2026010512 20260105 "20260105" "2026010512" "17000101001" 1.5 "-5" "NA" true',
    ),
    time: ('"01:02:03" "23:59:59.9999999" null', '"01:02" "01:02:03z" "25:00:00" "" "--" 5'),
    list: ("[] [1,2.5] null", '{} "a" "" "NA" 1'),
    dict: ('{} {"a":[1.5]} null', '[] "" "NA" 1'),
    object: ('1.5 "NA" [1] null', "NaN 1e999 18446744073709551616"),
    list[int]: ('[] [1,"2"] null', '[1.5] ["x"] "NA" 1'),
    len: ('"abc" [1] null', '1 "NA" ""'),
}
SCALARS = [str, int, float, Decimal, bool, date, datetime, time]


def converted(kind, value):
    try:
        return Field("a", kind).convert(value)
    except BadFileError:
        return BAD


def from_json(kind, text):
    keeps_digits = Field("a", kind).kind in (str, Decimal)
    return json.loads(text, parse_float=str if keeps_digits else None)


def column(data, format, columns):
    found = events(data, format, columns=columns)
    return [BAD if len(event) == 3 else event[1]["a"] for event in found]


def check_frame(data, format, columns, expected):
    """Whether a table job read the data natively. If so, it must have the expected values."""
    reading, split = Reading(format, columns=columns), None
    if format == "parquet":
        ((split, data),) = pieces(data, reading, 1 << 20, temporary=True)
    frames = FrameReader(reading)
    if (frame := frames.clean("f", data, split)) is None:
        return False
    assert BAD not in expected, (columns, data)
    ordinary = frames.of_records([{"a": value, "b": 1} for value in expected])
    assert frame.schema["a"] == ordinary.schema["a"], (columns, data)
    assert repr(frame["a"].to_list()) == repr(ordinary["a"].to_list()), (columns, data)
    return True


def workbook(rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("base", VALUES, ids=lambda kind: kind.__name__)
def test_every_reader_gives_what_convert_gives(base):
    chance, native = random.Random(str(base)), 0
    plain, odd = (texts.split() for texts in VALUES[base])
    for turn in range(80):
        kind = base if base is len else chance.choice([base, base | None])
        pool = chance.sample(plain, 2) + chance.sample(odd, is_odd := turn % 3)
        texts = chance.choices(pool, k=chance.randint(1, 4))
        values = [from_json(kind, text) for text in texts]
        expected = [converted(kind, value) for value in values]
        columns = {"a": kind, "b": int | None}

        def check(found, expected=expected, case=(kind, texts)):
            assert repr(found) == repr(expected), case

        # The other field decides which decoder reads the record: "1" and NaN need slower ones.
        others = chance.choice([["1"], ["1", '"1"', '1,"c":NaN']])
        objects = [f'{{"a":{text},"b":{chance.choice(others)}}}' for text in texts]
        check(column(lines := "\n".join(objects).encode(), "jsonl", columns))
        check([column(one, "json", columns)[0] for one in objects])
        if BAD not in expected:
            check(
                [
                    row["a"]
                    for row in events(f"[{','.join(objects)}]", "json", columns=columns)[0][1]
                ]
            )
        if base not in SCALARS:
            continue
        native += check_frame(lines, "jsonl", columns, expected)
        # A Parquet column has one type: that of the values, or that which they convert to.
        for stored in [values] + [expected] * (BAD not in expected):
            with suppress(pyarrow.ArrowException, OverflowError):
                array = pyarrow.array(stored)
                data = saved({"a": array, "b": [1] * len(stored)})
                wanted = [converted(kind, value) for value in array.to_pylist()]
                check(column(data, "parquet", columns), wanted)
                native += check_frame(data, "parquet", columns, wanted)
        if not is_odd:  # CSV has spellings of its own for what is odd in JSON.
            cells = ["" if text == "null" else text.strip('"') for text in texts]
            data = "".join(f"{cell},1\n" for cell in cells).join(["a,b\n", ""]).encode()
            check(column(data, "csv", columns))
            native += check_frame(data, "csv", columns, expected)
            if turn % 15 == 0:
                check(column(workbook([["a", "b"], *([v, 1] for v in values)]), "xlsx", columns))
    assert native > 80 or base not in SCALARS


@pytest.mark.parametrize(
    ("kind", "text", "value"),
    [
        (
            datetime,
            '"2026-12-31T23:59:59.9999999Z"',
            datetime(2026, 12, 31, 23, 59, 59, 999999, UTC),
        ),
        (datetime, '"2035-01-02t03:04:05z"', datetime(2035, 1, 2, 3, 4, 5, 0, UTC)),
        (datetime, "2000000000", datetime(2033, 5, 18, 3, 33, 20, 0, UTC)),
        (int, "9007199254740991.0", 2**53 - 1),
        (int, "9007199254740993.0", BAD),
        (list[int], "[9007199254740993.0]", BAD),
        (
            dict[str, list[int | None]],
            '{"k":["9007199254740993.0","NA"]}',
            {"k": [2**53 + 1, None]},
        ),
        (tuple[str, time], '["x","23:59:59.9999999"]', ("x", time(23, 59, 59, 999999))),
        (int, "-1.2345678901234567e18", BAD),
        (int, '"9007199254740993.0"', 2**53 + 1),
        (Decimal, "9007199254740993.0", Decimal("9007199254740993.0")),
    ],
)
def test_values_at_the_edges(kind, text, value):
    assert repr(column(f'{{"a":{text}}}', "jsonl", {"a": kind})) == repr([value])


def test_late_dates_and_numbers_in_quotes_are_read_quickly(monkeypatch):
    monkeypatch.setattr(Field, "convert", None)
    data = '{"a": "2035-01-02T03:04:05", "b": "200"}\n' * 3
    assert column(data, "jsonl", {"a": datetime, "b": int}) == [datetime(2035, 1, 2, 3, 4, 5)] * 3


def outcome(data, format, **options):
    try:
        return repr(events(data, format, **options))
    except UnreadableError as error:
        return str(error)


def test_json_lines_decoded_at_once_equal_those_read_one_by_one(monkeypatch):
    chance = random.Random(1)
    plain = ['{"a":1}', '{"a":"é","b":[1.5,null]}', '{\n  "a": 2\n}', '{"a":1,"a":2e0}']
    odd = ["[1]", "5", '"x"', "null", '{"a":NaN}', '{"a":', '{"a":1},', "555-1234", "", "}"]
    odd += ['{"a":"\\ud800"}', '{"a":1e999}', '{"a":01}', f'{{"a":{2**70}}}', '{"b":"\t","a":1}']
    odd += ['{"a":1,"c":"\udcff"}', '{"a":"\udcff"}', '{"\udcff":1}']  # These become a bad byte.
    cases = []
    for _ in range(600):
        values = chance.choices(plain + chance.sample(odd, chance.randrange(3)), k=5)
        ends = chance.choice([["\n"], ["\r\n"], ["\n", "\n\n", "\r", " \n"], ["\n", "", " "]])
        text = "".join(value + chance.choice(ends) for value in values)
        data = text.encode(errors="surrogateescape")
        cases.append((data, chance.choice([None, {"a": object}, {"a": int, "b": list | None}])))
    quick = [outcome(text, "jsonl", columns=columns) for text, columns in cases]
    monkeypatch.setattr(JsonLines, "_decoded", lambda self, data: None)
    for (text, columns), found in zip(cases, quick):
        assert found == outcome(text, "jsonl", columns=columns), (text, columns)


def test_csv_split_at_once_equals_csv_parsed_row_by_row(monkeypatch):
    chance = random.Random(2)
    plain, odd = ["a", "1", "2.5", "b c", "é"], ["", " ", "x", "Y", "a,b", 'a"b', "a\nb", "#", "\\"]
    dialects = [None, None, {"comment": "#"}, {"ragged": True}, {"quote": None}, {"escape": "\\"}]
    cases = []
    for _ in range(600):
        pool = plain + chance.sample(odd, chance.randrange(3))
        widths = chance.choice([[3], [3], [3, 3, 3, 0, 2, 4]])
        rows = [chance.choices(pool, k=chance.choice(widths)) for _ in range(5)]
        if chance.random() < 0.2:
            rows.insert(chance.randrange(6), chance.choice(["xyz", "XYZ", "yxz", ["", "", ""]]))
        form = {"delimiter": chance.choice(",;\t"), "lineterminator": chance.choice(["\n", "\r\n"])}
        csv.writer(text := io.StringIO(), **form).writerows(["xyz", *rows])
        columns = chance.choice([None, {"z": str, "X": str}])
        cases.append((text.getvalue(), {"columns": columns, "dialect": chance.choice(dialects)}))
    quick = [outcome(text, "csv", **options) for text, options in cases]
    monkeypatch.setattr(parsing, "_split", lambda *_: None)
    monkeypatch.setattr(HeaderFinder, "_quickly", lambda *_: None)
    for (text, options), found in zip(cases, quick):
        assert found == outcome(text, "csv", **options), (text, options)


NUMBERS = "1|-20|1.5|1,5|1.234|1,234|1.234,50|1,234.50|1e3|1,5e3| 7 |$3|(2)|1_0|nan|,5|5,||x"
DATES = (
    "2024-02-29|2024-02-29 10:11:12|2024-02-29T10:11:12.5Z|2024-02-29 10:11|2024-02-29 1:02 pm|"
    "31/01/2026 12:05|01/02/2026|01/02/2026 12:05:06|1.2.2026 24:00:00|26-01-31|20260131|"
    "31/01/2026  12:05|3 May 2026|"
    "3-May-26 01:02:03|2024-02-29 10|1700000000| 2024-02-29||x"
)


@pytest.mark.parametrize("kind", [int, float, Decimal, date, datetime])
def test_a_csv_cell_does_not_depend_on_the_cells_beside_it(kind):
    chance, quick = random.Random(3), 0
    is_number = kind not in (date, datetime)
    reader = cell_reader("a", kind, Dialect())
    for _ in range(3000):
        cells = chance.sample((NUMBERS if is_number else DATES).split("|"), 2)
        style = chance.choice([None, 0, 1, 2][: 3 + is_number]), chance.choice(",;")
        if values := reader.read_plain(cells, *style):
            one_by_one = [reader.read(cell, *style) if cell else None for cell in cells]
            assert repr(values) == repr(one_by_one), (cells, style)
            quick += 1
    assert quick > 50
