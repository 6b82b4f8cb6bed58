"""Logs: records of several lines, streams of JSON, and files that are still being written."""

import json
import os
import random
import time
from datetime import date, datetime
from decimal import Decimal

import pytest
from format_helpers import events, pieces, read, reading, records, refusal

from mr_cli.formats import Reading

SIZES = (None, 1, 2, 5, 17, 60, 10_000)


def in_any_splits(data, format, **options):
    first, *others = (events(data, format, size, **options) for size in SIZES)
    assert [repr(other) for other in others] == [repr(first)] * len(others), data
    return first


def test_record_start():
    data = b"banner\n\n1 ok\r\n2 boom\n  at a\n\n  at b\n3 caf\n \xe9\n4 last\n  at c"
    *found, (line, _, reason), last = in_any_splits(data, "lines", record_start=r"\d ")
    assert found == [(1, "banner\n"), (3, "1 ok"), (4, "2 boom\n  at a\n\n  at b")]
    assert (line, last) == (9, (10, "4 last\n  at c")) and "0xE9" in reason
    assert read("é\n x\né\n", "lines", record_start=r"\w$") == ["é\n x", "é"]


def test_a_record_start_that_matches_nothing_is_refused():
    for count in (2, 20_000):
        message = refusal("[1] ERROR\n" * count, "lines", record_start=r"\d")
        assert "matches the start of no line" in message and "'[1] ERROR'" in message
    for text in ("", "banner\n\n", "1 a\n b\n", "a\nb\n1 with no end", "a\n" * 50_000 + "1\n"):
        assert "\n".join(read(text, "lines", record_start=r"\d")) == text.removesuffix("\n")


def test_a_byte_order_mark_does_not_hide_a_record_start():
    found = in_any_splits("\ufeff1 a\r\n b\r\n" * 3, "lines", record_start=r"\d ")
    assert found == [(line, "1 a\n b") for line in (1, 3, 5)]


def test_stack_traces_across_batches_splits_and_appends():
    rng = random.Random(0)
    expected = [f"{n} fault" + "\n  at frame" * rng.choice([0, 3, 900]) for n in range(150)]
    data, how = "\n".join(expected).encode(), Reading("lines", record_start=r"\d")
    assert read(data, "lines", record_start=r"\d") == expected
    before, after = (pieces(part, how, 1 << 15) for part in (data, data + b"\n  at more\n9 x\n"))
    assert len(before) > 8 and after[: len(before) - 1] == before[:-1]


def test_json_values_back_to_back_or_over_lines():
    rng = random.Random(0)
    pool = [{}, [], 1, "a", None, {"k": '}{"', "l": [{"m": 1}, [2]]}, {"n": float("inf")}]
    for _ in range(150):
        text, expected = "0\n", [(1, 0)]
        for value in rng.choices(pool, k=8):
            expected.append((len((text + "x").splitlines()), value))
            text += json.dumps(value, indent=rng.choice([None, 0, 2]))
            text += rng.choice(["\n", "\r\n", "\n\n ", " ", "" if text[-1] in "]}" else "\t"])
        assert in_any_splits(text, "jsonl") == expected


def test_json_without_line_ends_is_still_cut():
    data = b"".join(b'{"n":%d}' % n for n in range(5000))
    assert len(pieces(data, Reading("jsonl"), 4000)) > 12
    assert read(data, "jsonl") == [{"n": n} for n in range(5000)]


@pytest.mark.parametrize(
    ("fault", "words"),
    [
        ('{"a":', """cut short, in '{"a":'"""),
        ('{"a": 1,', "invalid JSON"),
        ('{"a": "b', """in '{"a": "b'"""),
        ('{"a": 1},', """column 9: Extra data, in '{"a": 1},'"""),
        ('{"a": 1} oops', "oops"),
        ("555-1234", "555-1234"),
        ("]", "in ']'"),
        (
            '{\n "a": [\n  {"b": oops},\n  {"c": 1}\n ]\n}',
            """2 lines further on: Expecting value, in '{"b": oops},'""",
        ),
    ],
)
def test_a_fault_in_json_costs_one_record(fault, words):
    first, bad, *rest = in_any_splits(f'{{"n":1}}\n{fault}\n{{"n":2}}\n{{"n":3}}\n', "jsonl")
    assert [first[1], *(value for _, value in rest)] == [{"n": 1}, {"n": 2}, {"n": 3}]
    assert bad[:2] == (2, "bad") and words in bad[2]


def test_columns_for_json():
    columns = {"n": int, "unit price": Decimal | None, "ms": float | None, "day": date}
    columns |= {"id": str, "tags": len}
    rest = '"day":"2026-01-02","tags":[1,2],"other":{"deep":[]}'
    same = {"day": date(2026, 1, 2), "id": "7", "tags": 2}
    for fields, n, price, ms in [
        ('"id":"7","ms":2,"unit price":1.10,"n":1', 1, Decimal("1.10"), 2.0),
        ('"id":7,"ms":2,"unit price":1.10,"n":1.0', 1, Decimal("1.10"), 2.0),
        ('"id":"7","n":"12","x":NaN', 12, None, None),
        ('"id":"7","n":null,"ms":"NaN"', None, None, None),
        ('"id":"7","n":1,"unit price":"NaN"', 1, None, None),
        ('"id":"7","n":1,"ms":"-","unit price":"N/A"', 1, None, None),
    ]:
        text, row = f"{{{fields},{rest}}}", {"n": n, "unit price": price, "ms": ms, **same}
        for format in ("json", "jsonl"):
            assert repr(read(text, format, columns=columns)) == repr([row])
        assert repr(read(f"[{text}]", "json", columns=columns)) == repr([[row]])
    text = '{"n":1}\n{"m":1}\n{"n":1.5}\n[1]\n{"n":true}\n{"n":2}'
    first, *faults, last = in_any_splits(text, "jsonl", columns={"n": int})
    assert (first, last) == ((1, {"n": 1}), (6, {"n": 2}))
    for fault, words in zip(
        faults, ["only 'm'", "'1.5' in field 'n'", "object", "int"], strict=True
    ):
        assert words in fault[2]
    assert read('{"t":"2026-01-02 03:04"}', "jsonl", columns={"t": datetime}) == [
        {"t": datetime(2026, 1, 2, 3, 4)}
    ]


def test_half_a_line_waits_until_the_file_is_at_rest(project):
    padding = f'{{"pad": "{"x" * 999}"}}\n' * 2200
    small, large = (
        project.input("small", '1\n{"é'.encode()[:-1]),
        project.input("large", padding + "[2"),
    )
    project.job(
        'FORMAT = "jsonl"\ndef map(name, value): return name, 1\ndef combine(k, v): return sum(v)'
    )
    assert "small is still being written" in project.mrun("job").stderr
    assert project.results() == {"small": 1, "large": 2200}
    with large.open("a") as file:
        file.write("]")
    assert project.run()["mapped"] == 1
    assert project.results() == {"small": 1, "large": 2201}
    os.utime(small, (time.time() - 3600,) * 2)
    assert "small:2: " in project.fail()
    small.write_text('1\n{"a": oops')
    assert "small:2: invalid JSON" in project.fail()


def test_following_the_advice_on_encoding_garbles_no_other_file(project):
    project.input("new.csv", "town,n\nMálaga,2\n")
    project.input("2019/old [1].csv", "town,n\nMálaga,1\n".encode("cp1252"))
    reading(project, "csv")
    setting = 'ENCODING = {"2019/old [[]1].csv": "cp1252"}'
    assert setting in project.fail()
    assert [rows[0]["town"] for rows in records(project, "csv", setting).values()] == ["Málaga"] * 2


def test_a_list_of_a_stated_type_is_checked():
    found = events('{"a": ["x"]}\n{"a": "xy"}\n', "jsonl", columns={"a": list[str]})
    assert found[0] == (1, {"a": ["x"]})
    assert "Expected `array`" in found[1][2]
