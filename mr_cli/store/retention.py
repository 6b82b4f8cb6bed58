"""Choosing which *retired* batches to keep: those that no commit uses now, but a later one may.

Their bytes are bounded by twice the most that the batches in use have ever taken. Within that, the
choice follows GreedyDual-Size: a batch's priority is the seconds that it saves for each byte, plus
the priority of the last one evicted, so that work which is dear but long unused goes in the end.
"""

from collections.abc import Collection, Mapping
from typing import NamedTuple

from mr_cli.store.leaves import short_keys
from mr_cli.store.records import Batch

_TIMES_THE_PEAK = 2
_LEAST_BYTES = 1 << 18
_LEAST_BATCHES = 16
# Mapping is quick if it takes less than this for a batch, plus this for each byte that it stores.
_QUICK_SECONDS = 0.1
_QUICK_SECONDS_PER_BYTE = 1 / 3e6


class Retired(NamedTuple):
    priorities: dict[bytes, float]  # By the batch's id.
    floor: float = 0
    peak_bytes: int = 0
    peak_batches: int = 0

    @property
    def most_bytes(self) -> int:
        return max(_TIMES_THE_PEAK * self.peak_bytes, _LEAST_BYTES)


def retire(
    retired: Retired,
    batches: Mapping[bytes, Batch],
    used: Collection[bytes],
    leaving: list[Batch],
    arrived: list[Batch],
    generation: str,
    quick_too: bool,
) -> Retired:
    """Take in the `leaving` batches, for the leaves that the `arrived` ones lack, and evict.

    Without `quick_too`, one of the generation in use is kept only if it was slow.
    """
    live = {key for batch in arrived for key in short_keys(batch.keys)} if leaving else set()
    newcomers = {}
    for batch in leaving:
        seconds, keys = batch.seconds, short_keys(batch.keys)
        if batch.generation == generation:
            seconds *= sum(key not in live for key in keys) / len(keys) if keys else 1
            quick = seconds < _QUICK_SECONDS + _QUICK_SECONDS_PER_BYTE * batch.size()
            if not seconds or (quick and not quick_too):
                continue
        newcomers[batch.id] = retired.floor + seconds / batch.size()

    sizes = [sum(batches[name].size() for name in group) for group in (used, newcomers)]
    retired = retired._replace(
        peak_bytes=max(retired.peak_bytes, *sizes),
        peak_batches=max(retired.peak_batches, len(used), len(newcomers)),
    )
    # What has just left is the likeliest to be wanted back, so only older batches are evicted.
    older = {n: p for n, p in retired.priorities.items() if n in batches and n not in used}
    size, floor = sizes[1] + sum(batches[name].size() for name in older), retired.floor
    most_batches = _LEAST_BATCHES + _TIMES_THE_PEAK * retired.peak_batches
    for name in sorted(older, key=older.__getitem__):
        if size <= retired.most_bytes and len(older) + len(newcomers) <= most_batches:
            break
        size -= batches[name].size()
        floor = older.pop(name)
    return retired._replace(priorities=older | newcomers, floor=floor)
