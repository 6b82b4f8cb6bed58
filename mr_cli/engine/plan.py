"""Gathering splits into batches, and changes into ranges of pages. Nothing here reads or writes."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping
from itertools import groupby, repeat
from typing import NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from mr_cli.base.stamps import Stamp
from mr_cli.engine.stage import LoadedJob, Stage
from mr_cli.engine.tree import ENDS_A_SPAN, gather
from mr_cli.formats import Split
from mr_cli.protocol.steps import (
    WHOLE,
    BatchSplits,
    Cut,
    FileSplits,
    PartSplits,
    ResultSplits,
    RowChanges,
    SortUnit,
)
from mr_cli.store.leaves import leaf_key, short_key
from mr_cli.store.pages import typed_digest_of
from mr_cli.store.pickles import stable_pickle
from mr_cli.store.records import KnownSplits, Page, SplitName

Splits = Mapping[str, Cut]  # For each input that is not mapped whole.

_BYTES_PER_ROW = 12  # The least that a row of a part counts for, since Parquet may take far less.
_PAGES_PER_SPLIT = 16  # On average, if they hold small parts.


class Planned(NamedTuple):
    """A batch that the inputs call for."""

    listing: bytes  # The digest of its splits' names and stamps.
    first: SplitName
    last: SplitName
    size: int
    length: int
    splits: BatchSplits
    keys: list[bytes]  # Of the leaves of those splits that were cut, as the catalog has them.


def batches(job: LoadedJob, inputs: Mapping[str, Stamp], splits: Splits) -> list[Planned]:
    if not job.after:
        return _file_batches(job, inputs, splits)
    named, tables = not isinstance(job.spec.settings.after, str), job.spec.settings.tables
    planned: list[Planned] = []
    for stage in sorted((earlier.stage for earlier in job.after), key=lambda stage: stage.stem):
        if stage.store.state.parts:
            planned += _part_batches(job, stage, named)
            continue
        # A table job maps a page as one split, whose columns go by the earlier job's names.
        columns = stage.store.state.key_columns if tables else None
        for page in stage.store.state.results:
            identity = xxh3_128_digest(page.typed_digest + f"{stage.stem}{columns or ''}".encode())
            first, last = (stage.stem, page.first), (stage.stem, page.last)
            results = ResultSplits(stage.stem, stage.store.segments, page, named, columns)
            length = 1 if tables else page.rows
            planned.append(Planned(identity, first, last, page.size, length, results, []))
    return planned


def _part_batches(job: LoadedJob, stage: Stage, named: bool) -> Iterator[Planned]:
    """`map` gets a batch for each page. A table job gets neighbouring pages as one split."""
    from mr_cli.outputs.parts import part_tables

    tables = job.spec.settings.tables
    for name, table in part_tables(stage.results()).items():
        by_page = [list(group) for _, group in groupby(table.entries, lambda one: one[0].first)]
        pages = [group[0][0] for group in by_page]
        sizes = [
            max(page.size, _BYTES_PER_ROW * sum(entry.rows for _, entry in group))
            for page, group in zip(pages, by_page)
        ]
        codes = [xxh3_64_intdigest(page.first.encode("utf-8", "surrogatepass")) for page in pages]
        least = 1 / _PAGES_PER_SPLIT if tables else ENDS_A_SPAN
        for span in gather(codes, [max(size / job.shape.split_bytes, least) for size in sizes]):
            some = pages[span]
            splits = PartSplits(stage.stem, stage.store.segments, some, named, name, table.schema)
            identity = xxh3_128_digest(typed_digest_of(some) + table.schema + splits.name.encode())
            first, last = (splits.name, some[0].first), (splits.name, some[-1].last)
            length = 1 if tables else len(by_page[span.start])
            yield Planned(identity, first, last, sum(sizes[span]), length, splits, [])


def _file_batches(job: LoadedJob, inputs: Mapping[str, Stamp], splits: Splits) -> list[Planned]:
    stage, shape, sample = job.stage, job.shape, job.stage.setup.sample
    names: list[SplitName] = []
    stamps: list[Stamp] = []
    for is_cut, group in groupby(sorted(inputs), splits.__contains__):
        neighbours = list(group)
        for name in neighbours if is_cut else ():
            names += [(name, number) for number in range(len(splits[name].splits))]
            stamps += [split_stamp(stored.split) for stored in splits[name].splits]
        if not is_cut:
            names += zip(neighbours, repeat(WHOLE))
            stamps += map(inputs.__getitem__, neighbours)

    codes = [xxh3_64_intdigest(name.encode("utf-8", "surrogatepass")) for name, _ in names]
    sizes = [stamp[0] for stamp in stamps]
    least, full = shape.batch_bytes / shape.batch_splits, shape.batch_bytes
    weights = [(size if size > least else least) / full for size in sizes]
    # A large file has batches of its own, which end where its content says. They then serve as
    # they are after it has been renamed or compressed, or has had a line inserted.
    # In a table job each node costs much, so a file must fill half a batch to count as large.
    cuts = splits.items() if job.spec.settings.tables else ()
    shared = {name for name, cut in cuts if 2 * sum(s.split.length for s in cut.splits) < full}
    for at, (name, number) in enumerate(names) if splits else ():
        if number != WHOLE and (count := len(splits[name].splits)) > 1:
            codes[at] = int.from_bytes(stamps[at][1][:8])
            if name in shared:
                continue
            if number == 0 and at:
                weights[at - 1] = ENDS_A_SPAN
            if number == count - 1:
                weights[at] = ENDS_A_SPAN

    planned = []
    for span in gather(codes, weights):
        some = names[span]
        cut = {n: splits[n[0]].splits[n[1]] for n in some if n[1] != WHOLE} if splits else {}
        keys = [
            short_key(
                stored.split.digest, stored.split.context, name if job.spec.sees_name else None
            )
            for (name, _), stored in cut.items()
        ]
        listing = stable_pickle((some, stamps[span]))
        files = FileSplits(stage.options.input, listing, cut, sample.records if sample else None)
        digest, size = xxh3_128_digest(listing), sum(sizes[span])
        planned.append(Planned(digest, some[0], some[-1], size, len(some), files, keys))
    return planned


def split_stamp(split: Split) -> Stamp:
    """It leaves out where the split lies in its file, since that does not change its leaf."""
    return split.length, leaf_key(split.digest, None, split.context), split.spooled


def known_splits(inputs: Mapping[str, Stamp], splits: Splits) -> dict[str, KnownSplits]:
    """What the next run needs in order not to cut an unchanged input again."""
    return {
        name: KnownSplits(inputs[name], [stored.split for stored in cut.splits], cut.digest)
        for name, cut in splits.items()
    }


def sort_units(
    of_groups: bool, old: list[Page], parts: list[RowChanges], most: int
) -> list[SortUnit]:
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
        within = ends[bisect_right(ends, after) : bisect_right(ends, last) if last else None]
        units.append(SortUnit(of_groups, after, last, pages, spills, within))
    return units
