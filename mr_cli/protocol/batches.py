"""Gathering the splits of files into batches. Nothing here reads or writes.

Boundaries come from hashes of names, so the grouping of `combine` depends on today's inputs
alone: never on history, workers, memory or timing. That makes float sums repeat exactly.

No batch reaches across the end of a *section*, which names alone decide. So each section can be
planned by itself, and the coordinator can share out sections before any size is known.
"""

from collections.abc import Iterable, Iterator, Mapping
from itertools import groupby, repeat
from typing import NamedTuple

from xxhash import xxh3_128_digest

from mr_cli.base.stamps import Stamp
from mr_cli.formats import Split
from mr_cli.protocol.shape import Shape
from mr_cli.protocol.steps import WHOLE, BatchSplits, Cut, FileSplits, Planning
from mr_cli.store.keys import lasting_hashes
from mr_cli.store.leaves import leaf_key, short_key
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import SplitName

Splits = Mapping[str, Cut]  # For each input that is not mapped whole.

ENDS_A_SPAN = 2  # A span ends once it weighs this much, whatever the hashes say.
_HASH_RANGE = float(1 << 64)
_BATCHES_PER_SECTION = 4  # On average, if the files are small.


class Planned(NamedTuple):
    """A batch that the inputs call for."""

    listing: bytes  # The digest of its splits' names and stamps.
    first: SplitName
    last: SplitName
    size: int
    length: int
    splits: BatchSplits
    keys: list[bytes]  # Of the leaves of those splits that were cut, as the catalog has them.


def gather(codes: Iterable[int], weights: Iterable[float]) -> Iterator[slice]:
    """Gather neighbours into spans that weigh 1 on average, at least 0.5 and at most about 2.

    `codes` are the items' hashes. The heavier an item, the likelier its hash is to end a span.
    """
    start = stop = 0
    total = 0.0
    for code, weight in zip(codes, weights):
        stop += 1
        total += weight
        if total >= 0.5 and (total >= ENDS_A_SPAN or code < 2 * _HASH_RANGE * weight):
            yield slice(start, stop)
            start, total = stop, 0.0
    if start < stop:
        yield slice(start, stop)


def sections(codes: list[int], shape: Shape) -> Iterator[slice]:
    """Requires the `lasting_hashes` of the names in order."""
    every = int(_BATCHES_PER_SECTION * shape.batch_splits)
    stops = [stop for stop, code in enumerate(codes[:-1], 1) if not code % every]
    return map(slice, [0, *stops], [*stops, len(codes)] if codes else [])


def file_batches(planning: Planning, stamps: Mapping[str, Stamp], splits: Splits) -> list[Planned]:
    names = sorted(stamps)
    codes = lasting_hashes(names)
    return [
        batch
        for span in sections(codes, planning.shape)
        for batch in _of_section(planning, names[span], codes[span], stamps, splits)
    ]


def _of_section(
    planning: Planning,
    files: list[str],
    codes: list[int],
    inputs: Mapping[str, Stamp],
    splits: Splits,
) -> Iterator[Planned]:
    shape, names, stamps = planning.shape, list[SplitName](), list[Stamp]()
    for is_cut, group in groupby(files, splits.__contains__):
        neighbours = list(group)
        for name in neighbours if is_cut else ():
            names += [(name, number) for number in range(len(splits[name].splits))]
            stamps += [_split_stamp(stored.split) for stored in splits[name].splits]
        if not is_cut:
            names += zip(neighbours, repeat(WHOLE))
            stamps += map(inputs.__getitem__, neighbours)

    sizes = [stamp[0] for stamp in stamps]
    least, full = shape.batch_bytes / shape.batch_splits, shape.batch_bytes
    weights = [(size if size > least else least) / full for size in sizes]
    # A large file has batches of its own, which end where its content says. They then serve as
    # they are after it has been renamed or compressed, or has had a line inserted.
    # In a table job each node costs much, so a file must fill half a batch to count as large.
    cuts = {name: splits[name].splits for name in files if name in splits} if splits else {}
    codes = lasting_hashes(name for name, _ in names) if cuts else codes
    lengths = {name: sum(stored.split.length for stored in cut) for name, cut in cuts.items()}
    for at, (name, number) in enumerate(names) if cuts else ():
        if number != WHOLE and (count := len(cuts[name])) > 1:
            codes[at] = int.from_bytes(stamps[at][1][:8])
            if planning.tables and 2 * lengths[name] < full:
                continue
            if number == 0 and at:
                weights[at - 1] = ENDS_A_SPAN
            if number == count - 1:
                weights[at] = ENDS_A_SPAN

    for span in gather(codes, weights):
        some = names[span]
        cut = {n: cuts[n[0]][n[1]] for n in some if n[1] != WHOLE} if cuts else {}
        keys = [
            short_key(one.split.digest, one.split.context, name if planning.sees_name else None)
            for (name, _), one in cut.items()
        ]
        listing = stable_pickle((some, stamps[span]))
        batch = FileSplits(planning.place, listing, cut, planning.most_records)
        digest, size = xxh3_128_digest(listing), sum(sizes[span])
        yield Planned(digest, some[0], some[-1], size, len(some), batch, keys)


def _split_stamp(split: Split) -> Stamp:
    """It leaves out where the split lies in its file, since that does not change its leaf."""
    return split.length, leaf_key(split.digest, None, split.context), split.spooled
