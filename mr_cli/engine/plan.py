"""Deciding what to redo, and why. Running and explaining share these functions."""

from bisect import bisect_right
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from xxhash import xxh3_64_intdigest, xxh3_128_digest

from mr_cli.engine.cutting import Pieces
from mr_cli.engine.link import Link
from mr_cli.engine.shape import Shape, runs
from mr_cli.engine.splits import WHOLE, FileSplits, ResultSplits
from mr_cli.engine.steps import Changes, Collation, TokenRange
from mr_cli.job.dependencies import complete_all, describe, digest, look_again, outdated
from mr_cli.pickles import stable_pickle
from mr_cli.report import FIRST_RUN
from mr_cli.stamps import Stamp
from mr_cli.store.leaves import Entry
from mr_cli.store.records import Batch, Fingerprint, Page, Seen, SplitName
from mr_cli.store.results import Table
from mr_cli.text import listed


class Planned(NamedTuple):
    """A batch that the inputs call for."""

    id: bytes
    first: SplitName
    last: SplitName
    size: int
    length: int
    splits: FileSplits | ResultSplits


class Verdict(NamedTuple):
    """What the job's code, and all that it depends on, call for."""

    map_side: Fingerprint  # The two fingerprints to go on with.
    reduce_side: Fingerprint
    reason: str | None = None
    remap: bool = False  # Every input must be mapped again.
    refold: bool = False  # What `combine` made of the nodes must be made again.

    @property
    def rereduce(self) -> bool:
        return self.reason is not None

    @property
    def reads_clock(self) -> bool:
        return any(k == "clock" for k, _ in (*self.map_side.observed, *self.reduce_side.observed))


def judge(link: Link, full: bool, ticking: bool = True) -> Verdict:
    """Without `ticking`, a job that reads the time of day is outdated only by a new date."""
    spec, root = link.spec, link.options.root
    before, reduced = link.store.map_side, link.store.state.reduce_side
    loaded = complete_all(spec.map_side, root, before.loaded if before else {})
    loaded["mrun", "shape"] = Seen(None, digest(link.setup.shape))
    if spec.settings.format == "path":  # Such a job sees where its inputs lie.
        loaded["mrun", "input folder"] = Seen(None, digest(link.options.input))
    afresh = Fingerprint(spec.reduce_side, {})

    reason = FIRST_RUN if before is None else "--full was given, so every input is mapped"
    if before and not full:
        observed = look_again(before.observed, root)
        causes = outdated(before, loaded, observed, ticking)
        reason = _reason(causes, "every input is mapped") if causes else ""
    if reason:
        globs = {("glob", pattern): Seen(None, b"") for pattern in spec.settings.depends}
        return Verdict(Fingerprint(loaded, look_again(globs, root)), afresh, reason, True, True)

    kept = Fingerprint(loaded, observed)
    if reduced is None:
        return Verdict(kept, afresh, "an earlier run did not finish, so every key is reduced")
    observed = look_again(reduced.observed, root)
    causes = outdated(reduced, spec.reduce_side, observed, ticking)
    if not causes:
        return Verdict(kept, Fingerprint(spec.reduce_side, observed))
    # `combine` runs in the reduce phase too, so what was read there may be in its totals.
    refold = spec.settings.combines and bool(reduced.observed)
    return Verdict(kept, afresh, _reason(causes, "every key is reduced"), refold=refold)


def _reason(causes: list[tuple[str, str]], outcome: str) -> str:
    reason = f"{listed(describe(causes))} changed, so {outcome}"
    kinds = {kind for kind, _ in causes}
    if kinds & {"date", "clock"} and "mapped" in outcome:
        return f"{reason}. To stay incremental, emit the record's time and compare it in reduce"
    if "clock" in kinds:
        return f"{reason}. To stay incremental, read just the date, or pass the time with --set"
    return reason


def file_batches(
    place: str,
    inputs: Mapping[str, Stamp],
    cuts: Mapping[str, Pieces],
    shape: Shape,
    most_records: int | None,
) -> list[Planned]:
    names: list[SplitName] = []
    stamps: list[Stamp] = []
    pieces = {}
    for name in sorted(inputs):
        if name not in cuts:
            names.append((name, WHOLE))
            stamps.append(inputs[name])
            continue
        for number, (piece, spool) in enumerate(cuts[name]):
            names.append((name, number))
            stamps.append((piece.length, digest((piece.digest, piece.first_line, piece.context))))
            pieces[name, number] = (piece, spool)
    codes = [xxh3_64_intdigest(n.encode("utf-8", "surrogatepass"), part + 1) for n, part in names]
    sizes = [stamp[0] for stamp in stamps]
    least, full = shape.batch_bytes / shape.batch_splits, shape.batch_bytes
    planned = []
    for run in runs(codes, [(size if size > least else least) / full for size in sizes]):
        own = {name: pieces[name] for name in names[run] if name in pieces} if pieces else {}
        some = names[run]
        splits = FileSplits(place, stable_pickle((some, stamps[run])), own, most_records)
        identity = xxh3_128_digest(splits.listing)
        planned.append(Planned(identity, some[0], some[-1], sum(sizes[run]), len(some), splits))
    return planned


def result_batches(tables: Iterable[Table], named: bool) -> list[Planned]:
    return [
        Planned(
            xxh3_128_digest(page.typed_digest + table.job.encode()),
            (table.job, page.first),
            (table.job, page.last),
            page.size,
            page.rows,
            ResultSplits(table.job, table.segments, page, named),
        )
        for table in sorted(tables, key=lambda table: table.job)
        for page in table.pages
    ]


def bases_of(planned: list[Planned], batches: Mapping[bytes, Batch]) -> dict[bytes, list[Batch]]:
    """For each planned batch that is not there yet, the unused ones that overlap it."""
    wanted = {batch.id for batch in planned}
    missing = [batch for batch in planned if batch.id not in batches]
    bases: dict[bytes, list[Batch]] = {batch.id: [] for batch in missing}
    for old in (batch for batch in batches.values() if batch.id not in wanted):
        stop = bisect_right(missing, old.last, key=lambda batch: batch.first)
        while stop and missing[stop - 1].last >= old.first:
            stop -= 1
            bases[missing[stop].id].append(old)
    return bases


def stale_positions(batch: Planned, indexes: list[list[Entry]]) -> Sequence[int]:
    """The splits that no old leaf is known to serve. Only a worker can tell that of results."""
    if not indexes or not isinstance(batch.splits, FileSplits):
        return range(batch.length)
    known = {(entry.name, entry.stamp) for index in indexes for entry in index}
    splits = zip(*batch.splits.listed())
    return [at for at, split in enumerate(splits) if split not in known]


def collations(table: int, old: list[Page], parts: list[Changes], most: int) -> list[Collation]:
    """The work of applying changes to a table, in at most so many ranges of about one size."""
    # Deletions first: a result may pass from one source to another.
    runs = [run for p in parts for run in p.deletions] + [r for p in parts for r in p.insertions]
    if not runs:
        return []
    ends = sorted(token for part in parts for token in part.page_ends)
    count = max(min(most, len(ends) // 2), 1)
    fences = sorted({ends[len(ends) * number // count] for number in range(1, count)})
    return [
        Collation(
            table,
            TokenRange(after, last),
            [page for page in old if page.last > after and (last is None or page.first <= last)],
            runs,
        )
        for after, last in zip(["", *fences], [*fences, None])
    ]


def input_changes(
    planned: list[Planned],
    committed: list[Batch],
    index: Callable[[Batch], list[Entry]],
    edited: Callable[[Entry, Stamp], bool],
) -> list[str]:
    """How the inputs differ from the last commit's. `edited` judges a file with a new stamp."""
    old_ids, new_ids = {batch.id for batch in committed}, {batch.id for batch in planned}
    came = [batch for batch in planned if batch.id not in old_ids]
    went = [batch for batch in committed if batch.id not in new_ids]
    firsts = [batch.first for batch in came] + [batch.first for batch in went]
    if jobs := sorted({job for job, part in firsts if type(part) is str}):
        return [f"the results of {listed(jobs)} changed"]
    old = {entry.name: entry for batch in went for entry in index(batch)}
    new: dict[SplitName, Stamp] = {}
    for batch in came:
        assert isinstance(batch.splits, FileSplits)
        new.update(zip(*batch.splits.listed()))
    added = {name for name, part in new.keys() - old.keys() if part <= 0}
    removed = {name for name, part in old.keys() - new.keys() if part <= 0}
    changed = {name for name, _ in new.keys() ^ old.keys()} - (added ^ removed)
    for split in new.keys() & old.keys():
        if old[split].stamp != new[split] and (split[1] != WHOLE or edited(old[split], new[split])):
            changed.add(split[0])
    kinds = {"added": added - removed, "changed": changed, "removed": removed - added}
    return [f"{listed(sorted(names), 2)} {kind}" for kind, names in kinds.items() if names]
