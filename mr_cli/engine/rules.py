"""When a job's rules are checked, and on which of its batches."""

from mr_cli.engine.phases import Phases
from mr_cli.engine.plan import Planned
from mr_cli.engine.stage import LoadedJob
from mr_cli.protocol.steps import CheckUnit
from mr_cli.store.records import Batch

_BATCHES = 2


def check_rules(
    job: LoadedJob, phases: Phases, planned: list[Planned], batches: list[Batch], new_code: bool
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
    ]
    return bool(sample) and phases.check(CheckUnit(sample[:_BATCHES]))
