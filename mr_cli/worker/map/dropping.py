"""What it costs to keep a leaf, which decides whether it is dropped.

That depends on the machine and on the types of the columns, so it is measured.
"""

import time

from mr_cli.store.leaves import Leaf, decode_leaf
from mr_cli.store.segments import compressed, decompressed

_SAMPLED_PAIRS = 1 << 13
_TRIALS = 2  # The first may pay for an import.

# A worker has one job, whose leaves are alike. But each has a fixed cost too, so the time for a
# pair is known by the magnitude of the sample.
_seconds_per_pair: dict[int, float] = {}


def keeping_seconds(leaf: Leaf) -> float:
    """About how long it takes to store the leaf and to load it again. Requires some pairs."""
    count = min(len(leaf.pairs), _SAMPLED_PAIRS)
    if (magnitude := count.bit_length()) not in _seconds_per_pair:
        sample = Leaf(leaf.pairs.head(count), 0)
        _seconds_per_pair[magnitude] = min(_round_trip(sample) for _ in range(_TRIALS)) / count
    return _seconds_per_pair[magnitude] * len(leaf.pairs)


def _round_trip(leaf: Leaf) -> float:
    began = time.perf_counter()
    decode_leaf(decompressed(compressed(leaf.encode())))
    return time.perf_counter() - began
