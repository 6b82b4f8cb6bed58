"""A table job's quick ways, held against the ordinary readers, encoders and sums."""

import io
import json
import random
import tempfile
from datetime import UTC, date, datetime, time
from decimal import Decimal

import polars as pl
import pyarrow
import pyarrow.parquet
import pytest

from mr_cli import formats
from mr_cli.base.errors import MrunError
from mr_cli.formats.frames.reader import FrameReader
from mr_cli.formats.model import BadFileError
from mr_cli.formats.splitting import inputs_in
from mr_cli.formats.unpacked import UnpackedFile
from mr_cli.outputs import json_text
from mr_cli.worker.reduce.table_reducer import lines_of, plain_rows
from mr_cli.worker.tables import cells
from mr_cli.worker.tables.expressions import _grouped
from mr_cli.worker.tables.frames import Frame

# For each type: plain cells, and then cells that two readers might take differently.
CELLS = {
    str: (
        ["a", "b c", "é", "", "NA"],
        [
            " x ",
            '"a,b"',
            '"a""b"',
            '"a\nb"',
            '"a\r\nb"',
            '""',
            'a"b',
            '"a"b',
            "\0",
            "x^",
            "\x1c",
            "a\rb",
            "#",
            "\\",
        ],
    ),
    int: (
        ["1", "-20", "0", ""],
        ["+1", "007", " 1", "1.0", "1e2", "1_0", '"1,000"', "NA", "9" * 19, "\u0663", '"3"'],
    ),
    float: (
        ["1.5", "-0.25", "3", "0.1"],
        ["1.234", '"1,5"', "1e3", ".5", "5.", "nan", "inf", "-", "$3", "(2)", "1e999", "-0"],
    ),
    Decimal: (
        ["1.50", "-3", ""],
        ["1.234", "1e2", "0." + "1" * 20, "+1.5", "NaN", '"1,5"', "9" * 22],
    ),
    date: (
        ["2024-02-29", "1999-12-31"],
        ["2023-02-29", "31/12/2024", "1/2/2024", "2024-1-2", "0000-01-01", "2024-01-02 03:04", ""],
    ),
    datetime: (
        ["2024-02-29 10:11:12", "2024-02-29T10:11:12.5"],
        ["2024-02-29", "2024-02-29T10:11:12Z", "2024-02-29 23:59:60", "2024-02-29 24:00:00", ""],
    ),
    bool: (["true", "False"], ["yes", "0", "", "maybe"]),
}
ODD_LINES = [
    "",
    " ",
    ",,",
    "c0,c1,c2",
    "c1,c0,c2",
    "C_0,C 1,C2",
    "c0,c1,new",
    "\ufeffc0,c1,c2",
    "a",
    "a,1,2,3",
    "# a,1,2",
    "a,1,2,",
]
DIALECTS = [
    {"quote": None},
    {"comment": "#"},
    {"ragged": True},
    {"decimal": ","},
    {"escape": "\\"},
    {"day_first": True},
    {"header": True},
]
VALUES = {
    str: (["a", "é\n", None], [1, True, [1], "\ud800"]),
    int: ([1, -5, None], [1.0, 1.5, "2", "NA", True, 2**70]),
    float: ([1.5, 2, None], ["1.5", "nan", float("nan"), 1e308]),
    Decimal: ([1.5, "2.50", 3], ["NaN", "x"]),
    date: (["2024-02-29"], ["2024-02-30", 20240229]),
    list: ([[1, 2], [], None], [[1.5], 3]),
}


def quick_splits(reading, data, split_size):
    """How many splits were read natively. Each must give the ordinary rows, with no bad record."""
    frames, reader, quick = FrameReader(reading), formats.Reader(reading), 0
    name = "region=north/input"
    splits = [(None, data)]
    try:
        if split_size < len(data) or reading.format == "parquet":
            content = UnpackedFile(name, io.BytesIO(data), len(data))
            splits = list(next(inputs_in(content, reading, split_size, (), bool))[1])
    except MrunError:
        return 0
    for split, held in splits:
        if held is None and reading.format == "parquet":
            held = reader.row_group(name, data_file(data), split)
        held = data[split.offset :][: split.length] if held is None else held
        if (table := frames.clean(name, held, split)) is not None:
            records = list(
                reader.records(name, held, split, lambda *fault: pytest.fail(str(fault)))
            )
            assert comparable(cells.values_of(table, 0)) == comparable(records), (reading, data)
            if reading.columns and records:
                assert table.schema == frames.of_records(records).schema, (reading, data)
            quick += 1
    return quick


def comparable(rows):
    return [{name: "NaN" if cell != cell else cell for name, cell in row.items()} for row in rows]


def data_file(data):
    file = tempfile.TemporaryFile()  # noqa: SIM115
    file.write(data)
    file.flush()
    return file


def pick(chance, choices, oddness):
    return chance.choice(choices[chance.random() < oddness])


def test_csv_read_natively_has_the_ordinary_rows():
    chance, quick = random.Random(1), dict.fromkeys([0, 0.1], 0)
    for _ in range(700):
        kinds, oddness = [str, *chance.choices(list(CELLS), k=2)], chance.choice([0, 0.1, 0.1])
        lines = [",".join(pick(chance, CELLS[kind], oddness) for kind in kinds) for _ in range(6)]
        if chance.random() < 3 * oddness:
            lines.insert(chance.randrange(7), chance.choice(ODD_LINES))
        end = chance.choice(["\n", "\n", "\r\n"])
        text = (
            chance.choice(["", "\ufeff"])
            + end.join(["c0,c1,c2", *lines])
            + chance.choice([end, ""])
        )
        text = text.replace(",", chance.choice(",,,;\t"))
        columns = {f"C{at}": chance.choice([k, k | None]) for at, k in enumerate(kinds)}
        columns = chance.choice(
            [None, columns, dict(list(columns.items())[:0:-1]) | {"x": int | None}]
        )
        dialect = chance.choice(DIALECTS) if chance.random() < 3 * oddness else None
        reading = formats.Reading("csv", columns=columns, dialect=dialect)
        quick[oddness] += bool(quick_splits(reading, text.encode(), chance.choice([40, 9999])))
    assert quick[0] > 180 and quick[0.1] > 150


@pytest.mark.parametrize("chunk", [1, 9999])
def test_json_lines_read_natively_have_the_ordinary_rows(monkeypatch, chunk):
    monkeypatch.setattr("mr_cli.formats.frames.reader._JSON_CHUNK", chunk)
    chance, quick = random.Random(2), 0
    for _ in range(200):
        kinds = dict(zip("abc", chance.choices(list(VALUES), k=3)))
        rows = [{n: pick(chance, VALUES[k], 0.05) for n, k in kinds.items()} for _ in range(4)]
        if chance.random() < 0.2:
            del rows[2]["b"]
        columns = {name: chance.choice([kind, kind | None]) for name, kind in kinds.items()}
        data = "".join(json.dumps(row) + chance.choice(["\n", "\r\n\n"]) for row in rows).encode()
        quick += bool(quick_splits(formats.Reading("jsonl", columns=columns), data, 9999))
    assert quick > 100


def test_lines_read_natively_are_the_ordinary_ones():
    chance, reading, quick = random.Random(3), formats.Reading("lines"), 0
    pieces = [b"a", b"b c", b"\n", b"\n", b"\n", "é\u2028\x0c\x85".encode(), b"\0\0"]
    for _ in range(200):
        odd = chance.choice([[], [], [b"\r\n", b"\r"], [b"\xff"]])
        data = chance.choice([b"", b"\xef\xbb\xbf"]) + b"".join(chance.choices(pieces + odd, k=6))
        if (table := FrameReader(reading).clean("input", data, None)) is not None:
            assert table["line"].to_list() == list(
                formats.Reader(reading).records("input", data, None, pytest.fail)
            )
            quick += 1
    assert quick > 100


def test_parquet_read_natively_has_the_ordinary_rows():
    table = {
        "small": pyarrow.array([1, None], pyarrow.int8()),
        "word": pyarrow.array(["7", "NA"]).dictionary_encode(),
        "price": [Decimal("1.50"), None],
        "when": pyarrow.array(
            [datetime(2024, 1, 2, tzinfo=UTC)] * 2, pyarrow.timestamp("ns", "CET")
        ),
        "clock": [time(1, 2), None],
        "tags": [["a"], []],
        "place": [{"x": 1.5}, None],
    }
    pyarrow.parquet.write_table(pyarrow.table(table), file := io.BytesIO())
    same = {"small": int, "price": Decimal, "when": datetime, "clock": time, "tags": list}
    other = {"small": float, "word": int | None, "price": float, "when": date, "x": str | None}
    for columns in (None, same, other | {"region": str}):
        assert quick_splits(formats.Reading("parquet", columns=columns), file.getvalue(), 9999)


def test_a_column_of_mixed_types_is_refused():
    frames = FrameReader(formats.Reading("jsonl"))
    assert frames.of_records([{"a": 1}, {"a": 2.5, "b": [{"c": 1}, {"d": "x"}]}]).rows() == [
        (1.0, None),
        (2.5, [{"c": 1, "d": None}, {"c": None, "d": "x"}]),
    ]
    with pytest.raises(BadFileError) as refusal:
        frames.of_records([{"a": [1]}, {"a": ["1"]}])
    assert "'a' does not fit one type: it would mix int and str" in refusal.value.reason


def test_results_encoded_by_column_have_the_ordinary_bytes():
    chance = random.Random(3)
    texts = [None, "", "null}", "\U0001f600\u2028", *map(chr, range(160))]
    floats = [chance.uniform(-1, 1) * 10 ** chance.randint(-6, 17) for _ in range(2000)]
    floats += [None, 0.0, -0.0, 1e-4, 1e15, 3.0, float("nan")] * 100
    pools = {
        pl.String: texts,
        pl.Int128: [None, 0, -7, 2**63, -(2**100)],
        pl.Boolean: [None, True, False],
        pl.Float64: floats,
    }
    values = [pl.Series(f'v"{t}', chance.choices(pool, k=3000), t) for t, pool in pools.items()]
    days = pl.Series("day", chance.choices([None, date(1, 1, 1), date(2024, 2, 29)], k=3000))
    for keys in ([values[0]], [values[1]], [days, *values[:3]]):
        keys = [key.alias(f"k{at}") for at, key in enumerate(keys)]
        plain, rest = plain_rows(Frame(pl.DataFrame(keys + values), len(keys)))
        assert len(plain) > 2000 and len(rest) > 100
        lines = lines_of(plain)
        assert lines == [json_text.line(*pair, False) for pair in zip(plain.keys, plain.entries)]
        assert repr([json.loads(line)["value"] for line in lines]) == repr(plain.entries)


def test_a_float_sum_does_not_depend_on_the_other_keys():
    chance = random.Random(4)
    keys = [str(chance.randrange(6000) if at % 9 else 5) for at in range(60_000)]
    numbers = [chance.gauss() * 10 ** chance.randint(-8, 8) for _ in keys]
    table = pl.DataFrame({"k": [*keys, "none"], "x": [*numbers, None]})
    for expression in (
        pl.sum("x"),
        pl.mean("x"),
        pl.std("x"),
        (pl.col("x") * 3).sum(),
        pl.sum("x") / 7,
    ):
        among_all = dict(_grouped(table, ["k"], [expression]).rows())
        for wanted in (*"12345", ["5", "none"], list("0123456789")):
            some = table.filter(pl.col("k").is_in(list(wanted)))
            ordered = some.sort("k", maintain_order=True)
            for rows in (some, ordered, pl.concat(some.iter_slices(1000))):
                assert dict(_grouped(rows, ["k"], [expression]).rows()).items() <= among_all.items()


def test_equal_keys_have_one_hash_whatever_their_types():
    kinds = [pl.Int64, pl.Int128, pl.Float64, pl.Decimal(38, 0), pl.Decimal(38, 18)]
    numbers = pl.Series([0, 3, None, 10**15 + 1])
    expected = [code % 2**64 for code in cells.hashes(numbers.to_list(), 1)]
    assert [cells.codes([numbers.cast(kind)]).to_list() for kind in kinds] == [expected] * 5
    assert cells.hashes([("a", None)], 2)[0] == cells.hashes([("a", None), ("b", "c")], 2)[0]
