"""The bytes of a memo's arguments. They make the keys of answers, which are users' data."""

import os
from collections import OrderedDict, namedtuple
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from pathlib import Path, PurePath

import numpy as np
import pytest

from mr_cli.dependencies.values import ArgumentEncoder
from mr_cli.memos.arguments import Incomparable, Parameters, encode


@dataclass
class Point:
    x: object


class Tone(Enum):
    LOW = 1


def encoder():
    return ArgumentEncoder([__name__], lambda path: b"<file>")


def encoded(value):
    return encode(encoder(), value)


def test_arguments_are_compared_by_value_and_type():
    grid = np.arange(6).reshape(2, 3)
    unlike = [
        *(1, 1.0, True, "1", b"1", bytearray(b"1"), Decimal(1), None, np.int64(1), np.float64(1)),
        *([1], (1,), {1}, frozenset({1}), {1: 1}, Point(1), Point(1.0), namedtuple("P", "x")(1)),
        *(["a", "b"], ["ab"], [["a"], "b"], OrderedDict(a=1, b=2), OrderedDict(b=2, a=1)),
        *(date(2020, 1, 1), datetime(2020, 1, 1), datetime(2020, 1, 1, tzinfo=UTC), "\ud800"),
        *(grid, grid.T, grid.reshape(3, 2), grid.astype("f4"), np.ma.array(grid, mask=grid > 3)),
        *(Point, Tone, Tone.LOW, int, "Point"),
    ]
    assert len(set(map(encoded, unlike))) == len(unlike)
    for one, other in [
        ({8, 0, 16}, {16, 8, 0}),
        ({"a": 1, "b": Point({2})}, {"b": Point({2}), "a": 1}),
        (grid.T, grid.T.copy()),
        (np.array(["x" * 9, 1], object), np.array(["".join("x" * 9), 1], object)),
    ]:
        assert encoded(one) == encoded(other)


@pytest.mark.parametrize("value", [object(), encoded, iter([]), [Point(os)]])
def test_what_cannot_be_compared_is_refused(value):
    with pytest.raises(Incomparable):
        encoded(value)


def test_the_bytes_of_a_call_never_change():
    parameters = Parameters(lambda a, b=(2.5, None): None)
    for given, named in [(("é", (2.5, None)), {}), (("é",), {}), ((), {"a": "é"})]:
        assert parameters.encode(encoder(), given, named) == (
            b"s2:\xc3\xa9o14:builtins.tuple(11:[2.5, None]"
        )


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (-255, b"i-ff;"),
        (True, b"r4:True"),
        (b"x", b"b1:x"),
        (["a", 1], b"o13:builtins.list(7:s1:ai1;"),
        ({"b": 1, "a": 2}, b"o13:builtins.dict(14:s1:ai2;s1:bi1;"),
        ({2, 1}, b"o12:builtins.set(6:i1;i2;"),
        (Point(1), b"o5:Point(7:s1:xi1;"),
        (Point, b"o13:builtins.type(8:s5:Point"),
        (Tone.LOW, b"o4:Tone(9:s3:LOWi1;"),
        (Decimal("1.0"), b"o15:decimal.Decimal(18:s14:Decimal('1.0')"),
        (date(2020, 1, 2), b"o13:datetime.date(29:s25:datetime.date(2020, 1, 2)"),
        (Path("a"), b"o4:Path(6:<file>"),
        (PurePath("a"), b"o4:Path(4:s1:a"),
        (
            np.array([1], "<i2"),
            b"o13:numpy.ndarray(45:int16o14:builtins.tuple(3:[1]Mj\xc5\xb7\xd1\xa1e\\\xab\x94\xac\n\xcerv\xc0",
        ),
    ],
)
def test_the_bytes_of_a_value_never_change(value, expected):
    assert encoded(value) == expected
