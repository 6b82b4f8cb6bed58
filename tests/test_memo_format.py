"""The keys and the files of memos, which are users' data."""

import os
import random
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import numpy as np
import pytest

from mr_cli.memos import log as logs
from mr_cli.memos.arguments import Incomparable, Parameters, Spelling
from mr_cli.memos.log import Log, Record


@dataclass
class Point:
    x: object


def spelt(value):
    return Spelling(lambda path: b"").of(value)


def test_arguments_are_compared_by_value_and_type():
    grid = np.arange(6).reshape(2, 3)
    unlike = [
        *(1, 1.0, True, "1", b"1", bytearray(b"1"), Decimal(1), None, np.int64(1), np.float64(1)),
        *([1], (1,), {1}, frozenset({1}), {1: 1}, Point(1), Point(1.0), namedtuple("P", "x")(1)),
        *(["a", "b"], ["ab"], [["a"], "b"], OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
        *(date(2020, 1, 1), datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC), "\ud800"),
        *(grid, grid.T, grid.reshape(3, 2), grid.astype("f4"), np.ma.array(grid, mask=grid > 3)),
    ]
    assert len(set(map(spelt, unlike))) == len(unlike)
    for one, other in [
        ({8, 0, 16}, {16, 8, 0}),
        ({"a": 1, "b": Point({2})}, {"b": Point({2}), "a": 1}),
        (grid.T, grid.T.copy()),
        (np.array(["x" * 9, 1], object), np.array(["".join("x" * 9), 1], object)),
    ]:
        assert spelt(one) == spelt(other)
    for value in (object(), spelt, iter([]), [Point(os)], Point):
        with pytest.raises(Incomparable):
            spelt(value)


def test_the_spelling_of_a_call_never_changes():
    parameters = Parameters(lambda a, b=(2.5, None): None)
    for given, named in [(("é", (2.5, None)), {}), (("é",), {}), ((), {"a": "é"})]:
        spelling = parameters.spell(Spelling(bytes), given, named)
        assert spelling == b"s2:\xc3\xa9o5:tuple(13:r3:2.5r4:None"


def test_damage_costs_only_the_damaged_answers(tmp_path, monkeypatch):
    monkeypatch.setattr(logs, "_MOST_UNINDEXED", 7)
    chance = random.Random(1)
    records = [Record(chance.randbytes(16), b"{}", b"\xffmr1" * n * 20) for n in range(50)]
    log = Log(str(tmp_path))
    log.append(records), log.catch_up()
    files = {path: path.read_bytes() for path in tmp_path.iterdir()}
    assert sorted(path.name for path in files) == ["answers", "index"]
    assert files[tmp_path / "answers"][:42].hex() == (
        "ff6d7231535fd6a802663ccaf5b165224a58b791df6af1d8303e61cd0200000000000000000000007b7d"
    )
    for _ in range(40):
        for path, data in files.items():
            path.write_bytes(data)
        path = chance.choice(sorted(files))
        data = bytearray(files[path])
        at = chance.choice([0, chance.randrange(len(data) // 2)])
        data[at : at + 1] = chance.choice([b"", bytes([data[at] ^ 1]), b"more"])
        path.write_bytes(data)
        log = Log(str(tmp_path))
        lost = [record for record in records if log.find(record.key) != [record]]
        assert len(lost) <= (path.name == "answers") and not any(log.find(r.key) for r in lost)
        log.append(lost), log.catch_up()
        assert all(log.find(record.key) == [record] for record in records)
