"""Gathering splits into batches, and changes into ranges of pages. Nothing here reads or writes."""

from bisect import bisect_right
from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from operator import attrgetter

from xxhash import xxh3_128_digest

from mr_cli.base.stamps import Stamp
from mr_cli.engine.stage import LoadedJob, Stage
from mr_cli.protocol.batches import ENDS_A_SPAN, Planned, Splits, file_batches, gather
from mr_cli.protocol.steps import (
    FileSplits,
    PartSplits,
    Planning,
    ResultSplits,
    RowChanges,
    SortUnit,
)
from mr_cli.store.keys import lasting_hashes
from mr_cli.store.pages import page_ends, typed_digest_of
from mr_cli.store.records import KnownSplits, Page

_BYTES_PER_ROW = 12  # The least that a row of a part counts for, since Parquet may take far less.
# A page's worth of changed rows is work enough for so many tasks, as each may be in another page.
_RANGES_PER_PAGE = 32
_PAGES_PER_SPLIT = 16  # On average, if they hold small parts.


def planning_of(job: LoadedJob) -> Planning:
    place, sample = job.stage.options.input, job.stage.setup.sample
    most = sample.records if sample else None
    return Planning(place, job.shape, job.spec.settings.tables, job.spec.sees_name, most)


def batches(
    job: LoadedJob, inputs: Mapping[str, Stamp], splits: Splits, surveyed: Sequence[Planned] = ()
) -> list[Planned]:
    """`surveyed` has the batches of those sections whose files are not in `inputs`."""
    if not job.after:
        if any(not cut.splits for cut in splits.values()):
            # An archive's members may sort into a section that was planned without them.
            inputs, surveyed = {**inputs, **dict(_stamps_in(surveyed))}, ()
        rest = file_batches(planning_of(job), inputs, splits)
        return sorted([*surveyed, *rest], key=attrgetter("first"))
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
        codes = lasting_hashes(page.first for page in pages)
        least = 1 / _PAGES_PER_SPLIT if tables else ENDS_A_SPAN
        for span in gather(codes, [max(size / job.shape.split_bytes, least) for size in sizes]):
            some = pages[span]
            splits = PartSplits(stage.stem, stage.store.segments, some, named, name, table.schema)
            identity = xxh3_128_digest(typed_digest_of(some) + table.schema + splits.name.encode())
            first, last = (splits.name, some[0].first), (splits.name, some[-1].last)
            length = 1 if tables else len(by_page[span.start])
            yield Planned(identity, first, last, sum(sizes[span]), length, splits, [])


def _stamps_in(planned: Sequence[Planned]) -> Iterator[tuple[str, Stamp]]:
    for batch in planned:
        assert isinstance(batch.splits, FileSplits)
        yield from ((name, stamp) for (name, _), stamp in zip(*batch.splits.listed()))


def known_splits(inputs: Mapping[str, Stamp], splits: Splits) -> dict[str, KnownSplits]:
    """What the next run needs in order not to cut an unchanged input again."""
    return {
        name: KnownSplits(inputs[name], [stored.split for stored in cut.splits], cut.digest)
        for name, cut in splits.items()
    }


def sort_units(
    of_groups: bool, old: list[Page], parts: list[RowChanges], most: int, page_rows: int
) -> list[SortUnit]:
    """The work of applying changes to pages, in at most so many ranges of about one size."""
    # Deletions come first, because a result may pass from one call of `reduce` to another.
    spills = [s for p in parts for s in p.deletions] + [s for p in parts for s in p.insertions]
    if not spills:
        return []
    ends = sorted(token for part in parts for token in part.page_ends)
    # A range must end where a page is sure to. Old pages end as before if no row is deleted.
    sure = ends
    if not any(part.deletions for part in parts):
        sure = sorted({*ends, *page_ends([page.last for page in old], page_rows)})
    worth = sum(part.inserted for part in parts) * _RANGES_PER_PAGE // page_rows
    count = max(min(most, len(sure) // 2, worth), 1)
    fences = sorted({sure[len(sure) * number // count] for number in range(1, count)})
    units = []
    for after, last in zip(["", *fences], [*fences, None]):
        pages = [page for page in old if page.last > after and (last is None or page.first <= last)]
        within = ends[bisect_right(ends, after) : bisect_right(ends, last) if last else None]
        units.append(SortUnit(of_groups, after, last, pages, spills, within))
    return units
