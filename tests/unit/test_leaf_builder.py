"""A leaf depends on its split's records, and never on how they were divided into ranges."""

import random
from contextlib import nullcontext
from types import SimpleNamespace

import pytest

from mr_cli.store.keys import InvalidKeyError
from mr_cli.worker.map.builder import FOLD_EVERY, LeafBuilder
from mr_cli.worker.map.call import call

JOB = SimpleNamespace(
    settings=SimpleNamespace(combines=True),
    calling=lambda counters: nullcontext(),
    combine=lambda key, values: tuple(values),  # The total shows where each fold was made.
)


def pairs_of_leaf(records, lengths, anew=False):
    """With `anew`, a new builder takes over whenever it can."""
    builder, start = LeafBuilder(JOB), 0
    while start < len(records):
        stop = min(start + lengths(), (start // FOLD_EVERY + 1) * FOLD_EVERY)
        arguments = [(None, record) for record in records[start:stop]]
        builder.add(call(lambda name, pairs: pairs, arguments, start, {}, False)[0])
        start = stop
        if anew and builder.is_grouping() and not builder.folded:
            so_far, builder = builder.as_range(), LeafBuilder(JOB)
            builder.add(so_far)
    pairs = builder.leaf(None, ()).pairs
    return list(zip(pairs.keys, pairs.entries))


@pytest.mark.parametrize("values", [[1], [1, True, 2.5]])
@pytest.mark.parametrize(
    ("count", "keys", "folded"),
    [
        (300, 30, True),
        (300, 300, False),
        (3000, 2000, True),
        (3000, 9000, False),
        (15000, 9000, True),
    ],
)
def test_any_division_gives_the_same_leaf(count, keys, folded, values):
    chance = random.Random(count + keys)
    records = [
        [(f"k{chance.randrange(keys)}", chance.choice(values)) for _ in range(chance.randrange(7))]
        for _ in range(count)
    ]
    whole = pairs_of_leaf(records, lambda: FOLD_EVERY)
    assert (len(whole) < sum(map(len, records))) == folded
    for longest in (1, 300):
        assert repr(pairs_of_leaf(records, lambda n=longest: chance.randint(1, n))) == repr(whole)
    assert repr(pairs_of_leaf(records, lambda: 256, anew=True)) == repr(whole)


@pytest.mark.parametrize("before", [5, 4000, 5000])
def test_a_key_that_cannot_be_hashed_is_called_invalid(before):
    with pytest.raises(InvalidKeyError, match="cannot be a key"):
        pairs_of_leaf([[("a", 1)]] * before + [[([], 1)]] + [[("a", 1)]] * 200, lambda: 50)
