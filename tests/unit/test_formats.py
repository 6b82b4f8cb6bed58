"""Every format but CSV, and what all share, through the interface that the engine uses."""

import gzip
import json
import math
import random
import subprocess
import sys
from datetime import UTC, datetime
from importlib import import_module

import pytest
from format_helpers import PACKERS, events, pieces, read, refusal
from xxhash import xxh3_128_digest

from mr_cli import formats
from mr_cli.base.errors import UnreadableError, UsageError
from mr_cli.formats import Reading, compressed, cutting

if sys.version_info >= (3, 14):
    pass
else:
    pass


@pytest.mark.parametrize(
    ("reading", "words"),
    [
        (("ndjson", "utf-8", None), "Did you mean jsonl?"),
        ((["csv"], "utf-8", None), "must be one of"),
        (("text", "utf-9", None), "ENCODING"),
        (("text", "base64", None), "ENCODING"),
        (("text", None, None), "ENCODING"),
        (("text", "utf-32", None), "UTF-32"),
        (("lines", "utf-8", {"a": int}), 'FORMAT = "csv"'),
        (("csv", "utf-8", ["a"]), "must be a dict"),
        (("csv", "utf-8", {"a": "int"}), "'a': 'int'"),
    ],
)
def test_wrong_settings(reading, words):
    with pytest.raises(UsageError) as caught:
        formats.check(Reading(*reading))
    assert words in str(caught.value)


def test_missing_parquet_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    with pytest.raises(UsageError, match=r"pip install .*pyarrow"):
        formats.check(Reading("parquet", "utf-8", None))


def test_import_is_light():
    code = "import sys, mr_cli.formats; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert not {"csv", "msgspec", "decimal", "pyarrow", "webencodings"} & set(loaded)


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_a_day_without_dashes_is_not_taken_for_unix_seconds(format):
    def read(value):
        reader, faults = formats.Reader(formats.Reading(format, columns={"at": datetime})), []
        rows = reader.records(
            "input", b'{"at": %b}\n' % value, None, lambda _, why: faults.append(why)
        )
        return [row["at"] for row in rows] + faults

    assert read(b'"20260105"') == [datetime(2026, 1, 5)]
    assert read(b"60") == [datetime(1970, 1, 1, 0, 1, tzinfo=UTC)]
    assert "could be a day or Unix seconds" in read(b"20260105")[0]
    assert "could be a day or Unix seconds" in read(b'"2026010512"')[0]


def test_needs_cutting():
    assert formats.needing_cuts({"a.log": (11,)}, "lines", 10)
    assert formats.needing_cuts({"a.CSV.GZ": (1,)}, "csv", 10)
    assert formats.needing_cuts({"a": (1,)}, "parquet", 10)
    assert not formats.needing_cuts({"a.log": (10,)}, "lines", 10)
    assert not formats.needing_cuts({"a.gz": (11,)}, "json", 10)


def test_line_ends():
    text = "a\nb\r\nc\rd\u2028e\ff\x85\n\nlast"
    assert read(text, "lines") == ["a", "b", "c", "d\u2028e\ff\x85", "", "last"]
    assert read("a\r\nb\r", "text") == ["a\nb\n"]
    assert read("a\r\n", "bytes") == [b"a\r\n"]
    assert read("", "lines") == []


@pytest.mark.parametrize("saved", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("encoding", ["utf-8", "latin-1", "utf-16", "utf-8-sig"])
def test_byte_order_mark_overrides_encoding(saved, encoding):
    data = '\ufeff"é\u0a0d"'.encode(saved)
    assert read(data, "lines", encoding=encoding) == read(data, "text") == ['"é\u0a0d"']
    assert read(data, "json", encoding=encoding) == read(data, "jsonl") == ["é\u0a0d"]


@pytest.mark.parametrize("format", ["lines", "jsonl"])
@pytest.mark.parametrize("encoding", ["utf-8", "ascii", "cp1252"])
@pytest.mark.parametrize("size", [None, 3])
def test_a_bad_byte_spoils_only_its_line(format, encoding, size):
    data = b'"a"\r\n"b"\r\n"caf\x81"\r\n"d"'
    *_, second, (line, _, reason), last = events(data, format, size, encoding=encoding)
    assert (second[0], line, last[0]) == (2, 3, 4)
    assert reason.startswith(f"byte 0x81 is not valid {encoding}. Set ENCODING = {{")
    for errors, text in [
        ("replace", "caf\ufffd"),
        ("ignore", "caf"),
        ("surrogateescape", "caf\udc81"),
    ]:
        found = read(data, format, encoding=encoding, encoding_errors=errors)
        assert repr(text)[1:-1] in repr(found[-2])


def test_unreadable_whole_file_is_one_bad_record():
    for data, format, name, words in [
        (b"a\ncaf\xe9", "text", "f", "line 2"),
        (b'{\n"a": }', "json", "f", "line 2, column 6"),
        (b"", "json", "f", "empty"),
        (b"plain", "bytes", "f.gz", "damaged"),
    ]:
        ((line, _, reason),) = events(data, format, name=name)
        assert line is None and words in reason


def test_json_numbers():
    assert read(f"[{10**30 + 1}, -{2**63 + 1}]", "json") == [[10**30 + 1, -(2**63) - 1]]
    assert read(f"{2**64}\n \n\n1.5", "jsonl") == [2**64, 1.5]
    assert math.isnan(read('{"a": NaN}', "jsonl")[0]["a"])


def test_bad_json_lines_are_reported_in_order():
    found = events('1\n{"a"\n\n2-3\n4', "jsonl")
    assert [event[:2] for event in found] == [(1, 1), (2, "bad"), (4, "bad"), (5, 4)]


@pytest.mark.parametrize(
    "text", ['[{"a":1},{"a":2}]\n\n', '[\n {"a": 1}\n]', '[{"a":1},\n{"a":2}]']
)
def test_json_given_as_jsonl(text):
    assert 'FORMAT = "json"' in refusal(text, "jsonl")


def test_jsonl_given_as_json():
    assert 'FORMAT = "jsonl"' in refusal('{"a":1}\n{"a":2}\n', "json")
    assert read('[{"a":1}]\n[{"a":2}]\n', "jsonl") == [[{"a": 1}], [{"a": 2}]]


@pytest.mark.parametrize("format", ["json", "jsonl"])
def test_deep_json(format):
    assert "nested too deep" in refusal("[" * 100_000 + "]" * 100_000, format)


@pytest.mark.parametrize("extension", PACKERS)
def test_compressed_members(extension):
    pack, name = PACKERS[extension], f"f.{extension.upper()}"
    data = pack(b"a\n" + b"b" * 400_000) + pack(b"") + pack(b"\nc\n")
    assert read(data, "lines", name=name) == ["a", "b" * 400_000, "c"]
    assert read(pack(b"[1") + pack(b"]"), "json", name=name) == [[1]]


@pytest.mark.parametrize("extension", PACKERS)
def test_damage_is_never_a_shorter_file(extension):
    first, second = PACKERS[extension](b"a\n"), PACKERS[extension](b"b\n")
    data = first + second
    cut_short = [data[:end] for end in range(len(data)) if end != len(first)]
    for damaged in [*cut_short, first + b"?" + second[1:], data + b"junk"]:
        assert f".{extension} data is" in refusal(damaged, "lines", name=f"f.{extension}")


def test_size_limits(monkeypatch):
    import_module("mr_cli.formats.csv.layout")  # It passes the real limit on to `csv`, for good.
    monkeypatch.setattr(cutting, "MAX_ROW", 100_000)
    monkeypatch.setattr(compressed, "MAX_FILE", 1000)
    for size in (1, 7, 5000):
        assert len(events("a\n" + "x" * 100_000 + "\nb", "lines", size)) == 3
        for format, row in [("lines", "x" * 100_001), ("csv", '"' + "x\n" * 60_000 + '"')]:
            with pytest.raises(UnreadableError, match=r"f:3: this \w+ is over the limit"):
                events(f"a\nb\n{row}\nc", format, size)
    assert '"path"' in refusal(gzip.compress(bytes(1001)), "bytes", name="f.gz")
    formats.check_size("f", 1001, "path")


def random_file(rng, format):
    def text(alphabet):
        return "".join(rng.choices(alphabet, k=rng.randrange(5)))

    def cell():
        if rng.random() < 0.5:
            return '"' + text(["a", '""', ",", ";", "\n", "\r\n", "\r", " "]) + '"'
        return text(["a", "é", " ", 'b"', "1"])

    if format == "lines":
        rows = [text('aé \f"') for _ in range(12)]
    elif format == "jsonl":
        rows = [rng.choice(["", "{oops", json.dumps(text('é\n"')), "1"]) for _ in range(12)]
    else:
        join = rng.choice([",", ";", "\t", ", "]).join
        rows = [join(cell() for _ in range(rng.choice([3] * 9 + [0, 2, 4]))) for _ in range(12)]
        rows.insert(0, join("xyz"))
    text = "".join(row + rng.choice(["\n", "\r\n", "\r"]) for row in rows)
    return text.rstrip("\r\n") if rng.random() < 0.3 else text


@pytest.mark.parametrize("format", ["lines", "jsonl", "csv"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-16-be", "latin-1"])
def test_splitting_never_changes_the_records(format, encoding):
    def outcome(data, *arguments):
        try:
            return events(data, format, *arguments)
        except UnreadableError as error:
            assert "never closed" in str(error)
            return None

    rng = random.Random(format + encoding)
    for _ in range(40):
        text = random_file(rng, format)
        expected = outcome(text)
        for size in (None, 1, 2, 3, 7, rng.randrange(8, 80), 10_000):
            assert outcome(text.encode(encoding), size, "f", encoding) == expected, (text, size)
        assert outcome(gzip.compress(text.encode(encoding)), 9, "f.gz", encoding) == expected


@pytest.mark.parametrize("format", ["lines", "jsonl"])
def test_append_changes_only_the_last_piece_whatever_is_known(format):
    rng, reading = random.Random(format), Reading(format, "utf-8", None)
    for _ in range(200):
        data, size = random_file(rng, format).encode(), rng.randrange(1, 20)
        fresh = pieces(data, reading, size)
        before = pieces(data[: rng.randrange(len(data))], reading, size)
        assert before[:-1] == fresh[: len(before) - 1]
        other = pieces(data[rng.randrange(5) :], reading, rng.randrange(1, 20))
        for known in (before, other, fresh[::2]):
            assert pieces(data, reading, size, known=[piece for piece, _ in known]) == fresh


def rows_of(kind, rng, count):
    if kind == "distinct":
        return [f"{rng.random()} {'x' * rng.randrange(40)}\n" for _ in range(count)]
    if kind == "quoted":
        return [f'{rng.random()},"a\n{rng.random()},""\n"\r\n' for _ in range(count)]
    words = {"identical": ["the same line"], "few": ["GET /a 200", "GET /b 404", "PUT /c 200"]}
    return [rng.choice(words[kind]) + "\n" for _ in range(2 * count)]


@pytest.mark.parametrize("kind", ["distinct", "quoted", "identical", "few"])
def test_an_edit_moves_only_the_cuts_near_it(kind):
    rng, reading = random.Random(kind), Reading("csv" if kind == "quoted" else "lines")
    rows = ["a,b\n", *rows_of(kind, rng, 60_000)]

    def identities(rows):
        found = pieces("".join(rows).encode(), reading, 1 << 16)
        return [(split.digest, split.context) for split, _ in found]

    before = identities(rows)
    assert len(before) > 20
    for at in (1, 900, 2500):
        for edited in ([*rows[:at], "new,row\n", *rows[at:]], rows[:at] + rows[at + 1 :]):
            assert len(set(identities(edited)) - set(before)) <= 3
    assert identities([*rows, "new,row\n"])[: len(before) - 1] == before[:-1]
    assert identities([rows[0], *rows[700:]])[-3] in before


@pytest.mark.parametrize("format", ["lines", "csv"])
def test_compression_changes_no_split(format):
    data = "".join(["\ufeffa,b\n", *rows_of("quoted", random.Random(0), 200)]).encode()
    for size in (1000, len(data)):
        plain = pieces(data, Reading(format), size)
        zipped = pieces(gzip.compress(data), Reading(format), size, "f.gz")
        assert [s._replace(spooled=True) for s, _ in plain] == [s for s, _ in zipped]
    ((split, held),) = zipped
    assert (split.digest, split.context, held) == (xxh3_128_digest(data), (), data)


def test_what_a_name_decides_is_in_the_context():
    reading = Reading("lines", {"2019/*": "cp1252", "**/*.txt": "UTF8"})
    names = ["a.log", "b/c.txt", "2019/a.log", "2019/b/c.log"]
    first, second, third, fourth = (formats.name_context(name, reading) for name in names)
    assert first == second == () != third == fourth
    assert pieces(gzip.compress(b"a"), reading, 9, "2019/a.gz")[0][0].context == third
    assert formats.name_context("a.gz", Reading("bytes")) != ()
    assert formats.name_context("a.gz", Reading("path")) == ()


def test_json_test_suite(data):
    files = list((data / "json-test-suite").glob("y_*.json"))
    assert len(files) == 95
    for path in files:
        assert repr(read(path.read_bytes(), "json")) == repr([json.loads(path.read_bytes())])


def test_books(data):
    for path in (data / "books").glob("*.txt"):
        encoding = "latin-1" if "latin1" in path.name else "utf-8"
        with path.open(encoding=encoding.replace("-8", "-8-sig")) as file:
            expected = [line.removesuffix("\n") for line in file]
        assert read(path.read_bytes(), "lines", encoding=encoding) == expected
        if encoding != "utf-8":
            faults = [event for event in events(path.read_bytes(), "lines") if len(event) == 3]
            assert len(faults) == sum(not line.isascii() for line in expected) > 0
