"""Saying what a run would map, without mapping anything or writing to the store."""

from mr_cli.base.stamps import Stamp
from mr_cli.engine.changes import by_kind, leaves_of, of_results, worded
from mr_cli.engine.phases import Phases
from mr_cli.engine.scan import scan
from mr_cli.engine.stage import LoadedJob
from mr_cli.inputs import folder_at
from mr_cli.protocol.steps import WHOLE, FileSplits
from mr_cli.store.records import SplitName


def pending(job: LoadedJob) -> list[str]:
    store, folder = job.stage.store, folder_at(job.stage.options.input)
    planned = Phases(job).planned(scan(job), store.state.splits, spool=False).batches
    wanted, before = {p.listing for p in planned}, {b.listing for b in store.committed()}
    came = [batch for batch in planned if batch.listing not in before]
    went = [batch for batch in store.committed() if batch.listing not in wanted]
    if reasons := of_results([batch.first for batch in came] + [batch.first for batch in went]):
        return reasons
    old, new = leaves_of(store, went), dict[SplitName, Stamp]()
    for batch in came:
        assert isinstance(batch.splits, FileSplits)
        new.update(zip(*batch.splits.listed()))

    def edited(split: SplitName) -> bool:
        (name, number), info, stamp = split, old[split], new[split]
        if info.stamp == stamp or number != WHOLE or info.stamp[0] != stamp[0]:
            return bool(info.stamp != stamp)
        return folder.digest(name, stamp[0]) != info.digest

    return worded(by_kind(old, new, edited))
