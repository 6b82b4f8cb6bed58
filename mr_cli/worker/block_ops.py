"""How a job's blocks are merged, folded and hashed: as lists, or in a table job as frames."""

import pickle
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

from mr_cli.base.errors import DriftError
from mr_cli.job.loader import Job
from mr_cli.protocol.shape import Schemas
from mr_cli.store.blocks import Block, Hashes
from mr_cli.store.groups import Groups, ShuffleBuffer
from mr_cli.worker.fold import fold


class BlockOps(NamedTuple):
    """The defaults are for blocks of lists."""

    groups: Callable[..., Groups] = Groups
    shuffle_buffer: Callable[[int, bool], Groups] = ShuffleBuffer
    joined: Callable[..., Block] = Block.joined
    fold: Callable[..., Block] = fold
    hashing: Hashes | None = None  # Decides the partition of each key, in place of `keys.hashes`.


@lru_cache(2)
def block_ops(job: Job, schemas: Schemas = ()) -> BlockOps:
    """Given the `schemas` of all nodes, every frame gets the types that they have in common."""
    # A `combine` that is a function may return anything, so its totals go in lists.
    if not job.settings.frames or job.combine is not None:
        return BlockOps()
    from mr_cli.worker.tables import cells, expressions, frames

    return BlockOps(
        groups=partial(frames.FrameGroups, schema=common_schema(schemas)),
        shuffle_buffer=lambda depth, folds: frames.FrameGroups(),
        joined=frames.joined,
        fold=expressions.fold,
        hashing=partial(cells.hashes, width=len(job.settings.key_columns or ())),
    )


def common_schema(schemas: Schemas) -> tuple[tuple[str, Any], ...]:
    """The types that hold the rows of all a table job's nodes."""
    from mr_cli.worker.tables import types

    schema: types.Schema = ()
    for pickled, (name, _) in schemas:
        try:
            schema = types.common(schema, pickle.loads(pickled))
        except DriftError as error:
            raise error.at(f"the inputs from {name} on") from None
    return types.settled(schema)
