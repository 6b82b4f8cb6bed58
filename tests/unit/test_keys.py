"""Tokens must agree with Python on which keys are equal, and on their order."""

from datetime import UTC, datetime, timedelta, timezone
from zoneinfo import ZoneInfo

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mr_cli.outputs.json_text import line, number_lines
from mr_cli.store.keys import HASH_BITS, hash_bits, hashes, token

zones = st.sampled_from([UTC, timezone(timedelta(hours=2))])
numbers = (
    st.integers()
    | st.booleans()
    | st.floats(allow_nan=False)
    | st.integers(-200, 200).map(float)
    | st.decimals(allow_nan=False, places=2)
    | st.fractions(max_denominator=8)
)
texts = st.text("\0\x01\x02 aB\U0001f600", max_size=4)
moments = st.datetimes().filter(lambda moment: 1 < moment.year < 9999)
aware = st.builds(lambda moment, zone: moment.replace(tzinfo=zone), moments, zones)
comparable = [numbers, texts, st.binary(max_size=3), st.dates(), moments, aware]
comparable += [st.lists(kind, max_size=3).map(tuple) for kind in comparable[:3]]
comparable += [st.tuples(texts, numbers), st.tuples(st.lists(texts, max_size=2).map(tuple), texts)]


@settings(max_examples=600, derandomize=True, database=None, deadline=None)
@given(st.one_of(st.tuples(kind, kind) for kind in comparable))
def test_tokens_compare_as_their_keys_do(pair):
    one, other = pair
    assert (token(one) == token(other)) == (one == other)
    assert (token(one) < token(other)) == (one < other)
    if one == other:
        assert next(hashes([one])) == next(hashes([other]))


def test_times_in_the_hour_that_comes_twice():
    first = datetime(2024, 10, 27, 2, 30, tzinfo=ZoneInfo("Europe/Berlin"))
    for other in (first.replace(fold=1), first.astimezone(UTC)):
        assert (token(first) == token(other)) == (first == other)


def test_a_keys_hash_does_not_depend_on_its_neighbours():
    keys = ["a", "", "\udcff", 1, ("a", 1.0), None]
    assert list(hashes(keys)) == [next(hashes([key])) for key in keys]


@pytest.mark.parametrize(("skip", "depth"), [(0, 0), (0, 5), (3, 5), (5, 4), (0, 10)])
def test_the_bits_of_a_hash_are_those_of_its_unsigned_form(skip, depth):
    codes = list(hashes(list(range(500))))
    texts = (f"{code % 2**HASH_BITS:0{HASH_BITS}b}"[skip : skip + depth] for code in codes)
    assert list(hash_bits(codes, skip, depth)) == [int(text or "0", 2) for text in texts]


@settings(max_examples=300, derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.tuples(
            st.one_of(*comparable, st.sampled_from([',{"key":', '"value":null', "\r", None])),
            st.integers() | st.floats(),
        ),
        min_size=1,
        max_size=3,
    )
)
def test_lines_that_are_made_at_once_are_those_made_singly(rows):
    if lines := number_lines(*map(list, zip(*rows))):
        assert lines == [line(key, number, False) for key, number in rows]
    else:
        assert not all(type(key) is str and key.isalpha() and abs(n) < 9 for key, n in rows)
