"""The step that checks a job's rules, on what some of its batches hold."""

from collections.abc import Iterator
from itertools import islice

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import CheckStep, CheckUnit
from mr_cli.store.blocks import Block
from mr_cli.store.leaves import DROPPED, Leaf, StoredLeaves, decode_leaf, read_index
from mr_cli.store.segments import Segments, SegmentWriter
from mr_cli.worker.map.factory import made_again, reader_of
from mr_cli.worker.rules.combining import Combining
from mr_cli.worker.rules.values import samples

_LARGE_LEAVES = 3  # So many of each batch are decoded.
_SPLITS = 3  # So many are read, if `map_table` gives nothing to compare on the first.


def check(step: CheckStep, job: Job, writer: SegmentWriter, unit: CheckUnit) -> bool:
    """Raise if the job breaks a rule. Tell whether the sample could have shown that."""
    job.checking = True
    try:
        # `combine` comes first, since the answers that `map_table` leads to go through it.
        shown = not job.settings.combines or _check_combine(job, writer.segments, unit)
        return (not job.settings.pieces or _check_map_table(job, writer.segments, unit)) and shown
    except RecursionError:  # A value contains itself, so none can be compared.
        return True
    finally:
        job.checking = False


def _check_combine(job: Job, segments: Segments, unit: CheckUnit) -> bool:
    leaves, kind = list(_leaves(job, segments, unit)), Combining
    if job.settings.tables:
        from mr_cli.worker.rules.expressions import TableCombining, check_expressions

        if "combine" in job.expressions:
            return check_expressions(job, leaves)
        kind = TableCombining
    shown = [kind(job, key).check(one, other) for key, one, other in samples(leaves)]
    return any(shown)


def _check_map_table(job: Job, segments: Segments, unit: CheckUnit) -> bool:
    from mr_cli.worker.rules.pieces import check_pieces

    def shown() -> Iterator[bool]:
        for batch, splits in unit.batches:
            reader = reader_of(splits, job, segments)
            pairs = {info.name: info.pairs for info in read_index(segments, batch.infos)}
            # One row alone hides most faults, so a split with more is better.
            for at, name in sorted(enumerate(reader.names), key=lambda s: -min(pairs[s[1]], 2)):
                if pairs[name]:
                    yield check_pieces(job, reader, at)

    return any(islice(shown(), _SPLITS))


def _leaves(job: Job, segments: Segments, unit: CheckUnit) -> Iterator[Block]:
    for batch, splits in unit.batches:
        stored = StoredLeaves(segments, batch.infos, batch.leaves)
        leaves = {at: leaf for at, leaf in enumerate(stored.leaves) if stored.index[at].pairs}
        yield from (leaf.pairs for leaf in leaves.values() if isinstance(leaf, Leaf))
        large = (at for at, leaf in leaves.items() if not isinstance(leaf, Leaf))
        for at in islice(large, _LARGE_LEAVES):
            if leaves[at] is not DROPPED:
                yield decode_leaf(leaves[at]).pairs
            else:
                yield made_again(job, reader_of(splits, job, segments), at, stored.index[at]).pairs
                break  # One has rows enough.
