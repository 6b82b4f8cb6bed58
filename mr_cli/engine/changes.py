"""Saying how a job's inputs differ from those of its last commit."""

from collections.abc import Callable, Mapping, Set
from typing import NamedTuple

from mr_cli.base.text import listed
from mr_cli.store.leaves import LeafInfo, read_index
from mr_cli.store.records import Batch, SplitName
from mr_cli.store.store import Store


class InputChanges(NamedTuple):
    reasons: list[str]
    removals: bool  # Whether any input has gone.


def since_commit(store: Store, after: list[Batch], mapped: Set[str]) -> InputChanges:
    used, before = {batch.id for batch in after}, set(store.state.batches)
    came = [batch for batch in after if batch.id not in before]
    went = [batch for batch in store.committed() if batch.id not in used]
    if reasons := of_results([batch.first for batch in (*came, *went)]):
        return InputChanges(reasons, _records(came) < _records(went))
    old, new = leaves_of(store, went), leaves_of(store, came)
    kinds = by_kind(old, new, lambda split: old[split].digest != new[split].digest)
    removals = bool(kinds["removed"])
    retried = {name for name, _ in new if name in mapped} - kinds["added"] - kinds["changed"]

    # An input whose content an earlier one had is not mapped. If that one has gone, it was renamed.
    former = {info.digest: name for (name, _), info in old.items()}
    unmapped = (kinds["added"] | kinds["changed"]) - mapped
    origins = {n: former.get(info.digest) for (n, _), info in new.items() if n in unmapped}
    left = kinds["removed"] | kinds["changed"]
    renamed = {
        name: origin for name, origin in origins.items() if origin in left and origin != name
    }
    reused = {name for name, origin in origins.items() if name not in renamed and origin != name}
    kinds = {kind: names - renamed.keys() - reused for kind, names in kinds.items()}
    kinds["removed"] -= set(renamed.values())
    kinds |= {
        "renamed": {f"{origin} -> {name}" for name, origin in renamed.items()},
        "reused from earlier work": reused,
        "tried again": retried,
    }
    return InputChanges(worded(kinds), removals)


def of_results(firsts: list[SplitName]) -> list[str]:
    jobs = sorted({job for job, part in firsts if type(part) is str})
    return [f"the results of {listed(jobs)} changed"] if jobs else []


def _records(batches: list[Batch]) -> int:
    return sum(batch.merged.records for batch in batches)


def leaves_of(store: Store, batches: list[Batch]) -> dict[SplitName, LeafInfo]:
    return {i.name: i for batch in batches for i in read_index(store.segments, batch.infos)}


def by_kind(
    old: Mapping[SplitName, object],
    new: Mapping[SplitName, object],
    edited: Callable[[SplitName], bool],
) -> dict[str, set[str]]:
    added = {name for name, part in new.keys() - old.keys() if part <= 0}
    removed = {name for name, part in old.keys() - new.keys() if part <= 0}
    changed = {name for name, _ in new.keys() ^ old.keys()} - (added ^ removed)
    changed |= {split[0] for split in new.keys() & old.keys() if edited(split)}
    return {"added": added - removed, "changed": changed, "removed": removed - added}


def worded(kinds: dict[str, set[str]]) -> list[str]:
    return [f"{listed(sorted(names), 2)} {kind}" for kind, names in kinds.items() if names]
