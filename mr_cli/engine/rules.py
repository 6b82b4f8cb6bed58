"""When a job's rules are checked, and on which of its batches."""

from collections.abc import Mapping

from mr_cli.engine.members import file_of
from mr_cli.engine.phases import Phases
from mr_cli.engine.stage import LoadedJob
from mr_cli.protocol.batches import Planned
from mr_cli.protocol.steps import CheckUnit, FileSplits
from mr_cli.store.records import Batch, KnownSplits

_BATCHES = 2


def check_rules(
    job: LoadedJob,
    phases: Phases,
    planned: list[Planned],
    batches: list[Batch],
    known: Mapping[str, KnownSplits],
    new_code: bool,
) -> bool:
    """Raise if the job breaks a rule. Tell whether its code has now passed on a telling sample.

    The answer is committed with the results. A refused run commits nothing, so to the next run the
    same code and batches are still new.
    """
    settings, store = job.spec.settings, job.stage.store
    if not (settings.combines or settings.pieces) or (store.state.checked and not new_code):
        return True
    tried = set() if new_code else {batch.content for batch in store.committed()}
    sample = [
        (batch, plan.splits)
        for batch, plan in zip(batches, planned)
        if batch.content not in tried and any(node.keys for node in batch.merged.nodes)
    ][:_BATCHES]
    if settings.pieces and sample and isinstance(splits := sample[0][1], FileSplits):
        sample[0] = sample[0][0], _readable(phases, splits, known)
    return bool(sample) and phases.check(CheckUnit(sample))


def _readable(phases: Phases, splits: FileSplits, known: Mapping[str, KnownSplits]) -> FileSplits:
    """A packed input that this run has not mapped must be unpacked again, to give some rows."""
    for (name, number), stored in splits.cut.items():
        if stored.split.spooled and not stored.spool and not number:
            file = file_of(name, known)
            cuts = phases.first_split(file, known[file].stamp)
            again = {(member, 0): cut.splits[0] for member, cut in cuts.items() if cut.splits}
            return splits._replace(cut=splits.cut | again)
    return splits
