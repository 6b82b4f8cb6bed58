"""Gathering splits into batches, and changes into ranges of pages. Nothing here reads or writes."""

from bisect import bisect_right
from collections.abc import Mapping
from typing import NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from mr_cli.dependencies.look import digest
from mr_cli.engine.stage import LoadedJob, Stage
from mr_cli.engine.tree import gather
from mr_cli.pickles import stable_pickle
from mr_cli.protocol.steps import WHOLE, Changes, FileSplits, ResultSplits, SortUnit, StoredSplit
from mr_cli.stamps import Stamp
from mr_cli.store.records import Batch, KnownSplits, Page, SplitName

Splits = Mapping[str, list[StoredSplit]]  # For each input that is not mapped whole.


class Planned(NamedTuple):
    """A batch that the inputs call for."""

    id: bytes
    first: SplitName
    last: SplitName
    size: int
    length: int
    splits: FileSplits | ResultSplits


def batches(job: LoadedJob, inputs: Mapping[str, Stamp], splits: Splits) -> list[Planned]:
    if not job.after:
        return _file_batches(job.stage, inputs, splits)
    named = not isinstance(job.spec.settings.after, str)
    planned = []
    for stage in sorted((earlier.stage for earlier in job.after), key=lambda stage: stage.stem):
        for page in stage.store.state.results:
            identity = xxh3_128_digest(page.typed_digest + stage.stem.encode())
            first, last = (stage.stem, page.first), (stage.stem, page.last)
            results = ResultSplits(stage.stem, stage.store.segments, page, named)
            planned.append(Planned(identity, first, last, page.size, page.rows, results))
    return planned


def _file_batches(stage: Stage, inputs: Mapping[str, Stamp], splits: Splits) -> list[Planned]:
    names: list[SplitName] = []
    stamps: list[Stamp] = []
    cut = {}
    for name in sorted(inputs):
        if name not in splits:
            names.append((name, WHOLE))
            stamps.append(inputs[name])
            continue
        for number, stored in enumerate(splits[name]):
            split = stored.split
            names.append((name, number))
            stamps.append((split.length, digest((split.digest, split.first_line, split.context))))
            cut[name, number] = stored

    shape, sample = stage.setup.shape, stage.setup.sample
    codes = [xxh3_64_intdigest(n.encode("utf-8", "surrogatepass"), part + 1) for n, part in names]
    sizes = [stamp[0] for stamp in stamps]
    least, full = shape.batch_bytes / shape.batch_splits, shape.batch_bytes
    planned = []
    for span in gather(codes, [(size if size > least else least) / full for size in sizes]):
        some = names[span]
        own = {name: cut[name] for name in some if name in cut} if cut else {}
        listing = stable_pickle((some, stamps[span]))
        files = FileSplits(stage.options.input, listing, own, sample.records if sample else None)
        identity = xxh3_128_digest(listing)
        planned.append(Planned(identity, some[0], some[-1], sum(sizes[span]), len(some), files))
    return planned


def known_splits(inputs: Mapping[str, Stamp], splits: Splits) -> dict[str, KnownSplits]:
    """What the next run needs in order not to cut an unchanged input again."""
    return {n: KnownSplits(inputs[n], [stored.split for stored in splits[n]]) for n in splits}


def bases_of(planned: list[Planned], kept: Mapping[bytes, Batch]) -> dict[bytes, list[Batch]]:
    """For each planned batch that is not kept already, the unused ones that overlap it."""
    wanted = {batch.id for batch in planned}
    missing = [batch for batch in planned if batch.id not in kept]
    bases: dict[bytes, list[Batch]] = {batch.id: [] for batch in missing}
    for old in (batch for batch in kept.values() if batch.id not in wanted):
        stop = bisect_right(missing, old.last, key=lambda batch: batch.first)
        while stop and missing[stop - 1].last >= old.first:
            stop -= 1
            bases[missing[stop].id].append(old)
    return bases


def sort_units(of_groups: bool, old: list[Page], parts: list[Changes], most: int) -> list[SortUnit]:
    """The work of applying changes to pages, in at most so many ranges of about one size."""
    # Deletions come first, because a result may pass from one call of `reduce` to another.
    spills = [s for p in parts for s in p.deletions] + [s for p in parts for s in p.insertions]
    if not spills:
        return []
    ends = sorted(token for part in parts for token in part.page_ends)
    count = max(min(most, len(ends) // 2), 1)
    fences = sorted({ends[len(ends) * number // count] for number in range(1, count)})
    units = []
    for after, last in zip(["", *fences], [*fences, None]):
        pages = [page for page in old if page.last > after and (last is None or page.first <= last)]
        units.append(SortUnit(of_groups, after, last, pages, spills))
    return units
