"""Saying how a job's inputs differ from those of its last commit."""

from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from mr_cli.base.stamps import Stamp
from mr_cli.base.text import listed
from mr_cli.engine import plan
from mr_cli.engine.phases import Phases
from mr_cli.engine.scan import scan
from mr_cli.engine.stage import LoadedJob
from mr_cli.inputs import folder_at
from mr_cli.protocol.steps import WHOLE, FileSplits
from mr_cli.store.leaves import LeafInfo, read_index
from mr_cli.store.records import Batch, SplitName
from mr_cli.store.store import Store


class Changes(NamedTuple):
    reasons: list[str]
    removals: bool  # Whether any input has gone.


def since_commit(store: Store, after: list[Batch], mapped: Set[str]) -> Changes:
    """After the map phase, which has found out what each input holds."""
    used, before = {batch.id for batch in after}, set(store.state.batches)
    came = [batch for batch in after if batch.id not in before]
    went = [batch for batch in store.committed() if batch.id not in used]
    if reasons := _of_results([batch.first for batch in (*came, *went)]):
        return Changes(reasons, _records(came) < _records(went))
    old, new = _index(store, went), _index(store, came)
    kinds = _kinds(old, new, lambda split: old[split].digest != new[split].digest)
    removals = bool(kinds["removed"])
    retried = {name for name, _ in new if name in mapped} - kinds["added"] - kinds["changed"]

    # An input whose content an earlier one had is not mapped. If that one has gone, it was renamed.
    former = {info.digest: name for (name, _), info in old.items()}
    unmapped = (kinds["added"] | kinds["changed"]) - mapped
    origins = {n: former.get(info.digest) for (n, _), info in new.items() if n in unmapped}
    left = kinds["removed"] | kinds["changed"]
    renamed = {name: origin for name, origin in origins.items() if origin in left - {name}}
    reused = {name for name, origin in origins.items() if name not in renamed and origin != name}
    kinds = {kind: names - renamed.keys() - reused for kind, names in kinds.items()}
    kinds["removed"] -= set(renamed.values())
    kinds |= {
        "renamed": {f"{origin} -> {name}" for name, origin in renamed.items()},
        "reused from earlier work": reused,
        "tried again": retried,
    }
    return Changes(_told(kinds), removals)


def pending(job: LoadedJob) -> list[str]:
    """Without mapping anything, and without writing to the store."""
    store, folder = job.stage.store, folder_at(job.stage.options.input)
    stamps = scan(job).stamps
    planned = plan.batches(job, stamps, Phases(job).split(stamps, store.state.splits, spool=False))
    wanted, before = {p.listing for p in planned}, {b.listing for b in store.committed()}
    came = [batch for batch in planned if batch.listing not in before]
    went = [batch for batch in store.committed() if batch.listing not in wanted]
    if reasons := _of_results([batch.first for batch in came] + [batch.first for batch in went]):
        return reasons
    old, new = _index(store, went), dict[SplitName, Stamp]()
    for batch in came:
        assert isinstance(batch.splits, FileSplits)
        new.update(zip(*batch.splits.listed()))

    def edited(split: SplitName) -> bool:
        (name, number), info, stamp = split, old[split], new[split]
        if info.stamp == stamp or number != WHOLE or info.stamp[0] != stamp[0]:
            return bool(info.stamp != stamp)
        return folder.digest(name, stamp[0]) != info.digest

    return _told(_kinds(old, new, edited))


def _of_results(firsts: list[SplitName]) -> list[str]:
    jobs = sorted({job for job, part in firsts if type(part) is str})
    return [f"the results of {listed(jobs)} changed"] if jobs else []


def _records(batches: list[Batch]) -> int:
    return sum(batch.merged.records for batch in batches)


def _index(store: Store, batches: list[Batch]) -> dict[SplitName, LeafInfo]:
    return {i.name: i for batch in batches for i in read_index(store.segments, batch.infos)}


def _kinds(
    old: Mapping[SplitName, object],
    new: Mapping[SplitName, object],
    edited: Callable[[SplitName], bool],
) -> dict[str, set[str]]:
    added = {name for name, part in new.keys() - old.keys() if part <= 0}
    removed = {name for name, part in old.keys() - new.keys() if part <= 0}
    changed = {name for name, _ in new.keys() ^ old.keys()} - (added ^ removed)
    changed |= {split[0] for split in new.keys() & old.keys() if edited(split)}
    return {"added": added - removed, "changed": changed, "removed": removed - added}


def _told(kinds: dict[str, set[str]]) -> list[str]:
    return [f"{listed(sorted(names), 2)} {kind}" for kind, names in kinds.items() if names]
