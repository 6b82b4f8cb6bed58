"""Mapping a *streak*: neighbouring splits of one record each, whose leaves are small.

There may be millions of such splits, and handling each by itself takes longer than mapping it. So
a streak is mapped as one range, and its leaves are told apart only by their numbers of pairs.
"""

import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

from mr_cli.store.keys import Key, plain
from mr_cli.store.leaves import Range, small_leaves
from mr_cli.worker.map.mapper import SMALL_LEAF, Mapper

LONGEST_STREAK = 256


class Streak(NamedTuple):
    """What `map` gave for some splits: the small leaves come first, and then any others."""

    small: Range  # A record for each of the small leaves.
    pairs: list[int]  # How many each of those has.
    others: list[Range]  # One for each split.
    error: BaseException | None  # Of the last of the others.
    seconds: list[float]  # For each split of either kind.


def map_streak(mapper: Mapper, arguments: Iterable[tuple[Any, Any]], deadline: float) -> Streak:
    """Call `map` until the deadline, or until a split proves not to belong in a streak."""
    keys: list[Key] = []
    counters, clock = mapper.counters, time.monotonic
    ends, times = [0], [clock()]

    def watched() -> Iterator[tuple[Any, Any]]:
        end = 0
        # A split that cannot be read is left to the ordinary way, which words its fault.
        with suppress(Exception):
            for some in arguments:
                yield some
                start, end = end, len(keys)
                ends.append(end)
                times.append(now := clock())
                if counters or end - start >= SMALL_LEAF or now > deadline:
                    return

    mapped, error = mapper.call(watched(), 0, keys)
    values, pairs = mapped.values, [stop - start for start, stop in pairwise(ends)]
    small = len(pairs) - bool(pairs and not error and (mapped.counters or pairs[-1] >= SMALL_LEAF))
    if not plain(keys[: ends[small]]):
        small = 0
    end = ends[small]
    others = list(small_leaves(keys[end:], values[end:], pairs[small:], mapped.frozen))
    if mapped.counters and not error:
        others[-1] = others[-1]._replace(counters=mapped.counters)
    if error:
        others.append(Range(0, 0, [], []))
        times.append(clock())
    seconds = [stop - start for start, stop in pairwise(times)]
    return Streak(Range(0, small, keys[:end], values[:end]), pairs[:small], others, error, seconds)
