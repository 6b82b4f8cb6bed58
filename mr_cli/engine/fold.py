"""Calling `combine`."""

from collections.abc import Mapping

from mr_cli.job.loader import Job
from mr_cli.keys import Key, label
from mr_cli.values import ATOMS, Stored, freeze, thaw_all


def fold(
    job: Job, groups: Mapping[Key, list[Stored]], frozen: bool, lone_too: bool = False
) -> list[Stored]:
    """One stored value for each key. Below the root, a lone value passes as it is."""
    combine, atoms = job.combine, ATOMS
    totals: list[Stored] = []
    append = totals.append
    lone = 0 if lone_too else 1
    context, observer = job.context, job.observer
    outer = context.counters, observer.active
    context.counters, observer.active = None, True  # As `job.calling` does, but for each leaf.
    try:
        for key, values in groups.items():
            if len(values) == lone:
                append(values[0])
            else:
                total = combine(key, thaw_all(values) if frozen else values)
                append(total if type(total) in atoms else freeze(total))
    except BaseException as error:
        raise job.failure(error, "combine", f"the key {label(key)}") from error
    finally:
        context.counters, observer.active = outer
    return totals
