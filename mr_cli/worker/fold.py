"""Calling `combine`."""

from mr_cli.job.loader import Job
from mr_cli.store.blocks import Block
from mr_cli.store.groups import Groups
from mr_cli.store.keys import label
from mr_cli.store.values import ATOMS, Stored, freeze, thaw_all


def fold(job: Job, groups: Groups, at_root: bool = False) -> Block:
    """Combine each key's values into one. A lone value goes through `combine` only at the root."""
    combine, atoms, frozen = job.combine, ATOMS, groups.frozen
    totals: list[Stored] = []
    append = totals.append
    lone = 0 if at_root else 1
    try:
        with job.calling(None):
            for key, values in groups.items():
                if len(values) == lone:
                    append(values[0])
                else:
                    total = combine(key, thaw_all(values) if frozen else values)
                    append(total if type(total) in atoms else freeze(total))
    except BaseException as error:
        raise job.failure(error, "combine", f"the key {label(key)}") from error
    folded = Block(groups.keys(), totals)
    folded.text = groups.text
    return folded
