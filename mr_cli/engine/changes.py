"""Saying how a job's inputs differ from those of its last commit."""

from collections.abc import Callable, Set

from mr_cli.engine import plan
from mr_cli.engine.phases import Phases
from mr_cli.engine.scan import scan
from mr_cli.engine.stage import LoadedJob
from mr_cli.inputs import folder_at
from mr_cli.protocol.steps import WHOLE, FileSplits
from mr_cli.stamps import Stamp
from mr_cli.store.leaves import LeafInfo, read_index
from mr_cli.store.records import SplitName
from mr_cli.store.store import Store
from mr_cli.text import listed


def since_commit(store: Store, planned: list[plan.Planned], mapped: Set[str]) -> list[str]:
    """After the map phase, which has found out which files with a new stamp were edited."""
    return _changes(store, planned, lambda name, old, size: name in mapped)


def pending(job: LoadedJob) -> list[str]:
    """Without mapping anything, and without writing to the store."""
    store, folder = job.stage.store, folder_at(job.stage.options.input)
    stamps = scan(job).stamps
    splits = Phases(job).split(stamps, store.state.splits, spool=False)

    def edited(name: str, old: LeafInfo, size: int) -> bool:
        return old.stamp[0] != size or folder.digest(name, size) != old.digest

    return _changes(store, plan.batches(job, stamps, splits), edited)


def _changes(
    store: Store, planned: list[plan.Planned], edited: Callable[[str, LeafInfo, int], bool]
) -> list[str]:
    old_ids, new_ids = set(store.state.batches), {batch.id for batch in planned}
    came = [batch for batch in planned if batch.id not in old_ids]
    went = [batch for batch in store.committed() if batch.id not in new_ids]
    firsts = [batch.first for batch in came] + [batch.first for batch in went]
    if jobs := sorted({job for job, part in firsts if type(part) is str}):
        return [f"the results of {listed(jobs)} changed"]

    old = {info.name: info for batch in went for info in read_index(store.segments, batch)}
    new: dict[SplitName, Stamp] = {}
    for batch in came:
        assert isinstance(batch.splits, FileSplits)
        new.update(zip(*batch.splits.listed()))
    added = {name for name, part in new.keys() - old.keys() if part <= 0}
    removed = {name for name, part in old.keys() - new.keys() if part <= 0}
    changed = {name for name, _ in new.keys() ^ old.keys()} - (added ^ removed)
    for name, part in new.keys() & old.keys():
        info, stamp = old[name, part], new[name, part]
        if info.stamp != stamp and (part != WHOLE or edited(name, info, stamp[0])):
            changed.add(name)
    kinds = {"added": added - removed, "changed": changed, "removed": removed - added}
    return [f"{listed(sorted(names), 2)} {kind}" for kind, names in kinds.items() if names]
