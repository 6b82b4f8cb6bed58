"""A stored block, which is searched, answers as the same block in memory does."""

import random

import pytest

from mr_cli.store.blocks import Block
from mr_cli.store.groups import ShuffleBuffer

ODD_KEYS = [[], [], [], ["", "\\", "]", "é" * 255, "\udcff", "😀"], ["a\x1eb"], ["x" * 256], [1]]
VALUES = [[0, 255], [70_000], [-1, 1 << 70], [0.0, -0.0], [1, 1.0, True], ["a", None, b"."]]


def exactly(block):
    return list(map(repr, zip(block.keys, block.entries)))


@pytest.mark.parametrize("seed", range(40))
def test_a_stored_block_is_searched_and_patched_exactly(seed):
    chance = random.Random(seed)
    odd, values = chance.choice(ODD_KEYS), chance.choice(VALUES)
    # So many keys that some share a code.
    keys = [f"key {chance.randrange(9000)}" for _ in range(3000)] + odd
    chance.shuffle(keys)
    block = Block(keys, chance.choices(values, k=len(keys)))
    stored = Block.decode(block.encode())
    wanted = {keys[0], keys[-1], None, *odd, *(f"key {n}" for n in chance.sample(range(9999), 300))}
    new = Block(["new", keys[0]], [1.5, 2])

    assert exactly(stored) == exactly(block)
    assert exactly(stored.select(wanted)) == exactly(block.select(wanted))
    patched = Block.decode((stored.without(wanted) + new).encode())
    assert exactly(patched) == exactly(block.without(wanted) + new)
    assert exactly(patched.select(wanted)) == exactly(Block([keys[0]], [2]))


@pytest.mark.parametrize("at", [0, 63, 64, 500, 935, 936, 999])
@pytest.mark.parametrize("was, now", [(1, 2), (1, 1.0), (1, True), (0.0, -0.0)])
def test_one_changed_value_among_many_pairs_is_found(at, was, now):
    keys, values = [str(number % 70) for number in range(1000)], [was] * 1000
    changed = Block(keys, [*values[:at], now, *values[at + 1 :]])
    assert Block(keys, values).differing(changed) == {keys[at]}


@pytest.mark.parametrize(
    "values", [[1, 2], [0.0, -0.0, 1.5, float("nan")], [1, 1.0, True], [None, "", b"", (1,), (2,)]]
)
@pytest.mark.parametrize("keys", [list("abcdefgh"), [0, 1, 1.0, (1,), (True,), None, "a", "b"]])
def test_keys_differ_if_their_values_or_spellings_do(keys, values):
    chance = random.Random(1)

    def spelt(block):
        groups = {}
        for key, value in zip(block.keys, block.entries):
            groups.setdefault(key, [repr(key)]).append(repr(value))
        return groups

    for _ in range(200):
        some = (chance.choices(keys, k=chance.randrange(5)) for _ in range(2))
        old, new = (Block(own, chance.choices(values, k=len(own))) for own in some)
        was, now = spelt(old), spelt(new)
        assert old.differing(new) == {key for key in was | now if was.get(key) != now.get(key)}


@pytest.mark.parametrize("seed", range(20))
def test_many_keys_are_grouped_by_range_with_their_values_in_order(seed):
    chance, buffer, expected = random.Random(seed), ShuffleBuffer(3, folds=True), {}
    counted = chance.randrange(9)  # So many leaves have nothing but ones.
    for number in range(8):
        keys = [f"key {chance.randrange(30_000)}" for _ in range(4000)]
        keys += chance.choice(ODD_KEYS) if number > 4 else []
        values = [1] if number < counted else chance.choice(VALUES)
        leaf = Block(keys, chance.choices(values, k=len(keys)))
        leaf.text, leaf.uniform = 1 not in keys, len(values) == 1
        for key, value in zip(keys, leaf.entries):
            expected.setdefault(key, []).append(value)
        buffer.add(leaf)
    sizes = []

    def spelt(groups):
        sizes.append(len(groups.keys()))
        return Block.of({key: repr(values) for key, values in groups.items()})

    parts = buffer.parts(4, spelt)
    assert len(sizes) == 8
    assert Block.joined(parts).as_dict() == {key: repr(some) for key, some in expected.items()}
    assert [exactly(part.within(4, at)) for at, part in enumerate(parts)] == list(
        map(exactly, parts)
    )
