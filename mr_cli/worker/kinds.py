"""The one point at which a job chooses what its blocks are made of: lists, or frames."""

from collections.abc import Callable
from functools import lru_cache
from importlib import import_module
from typing import Any, NamedTuple

from mr_cli.job.loader import Job
from mr_cli.protocol.shape import Schemas
from mr_cli.store.blocks import Block, Hashes
from mr_cli.store.groups import Groups, ShuffleBuffer
from mr_cli.worker.fold import fold


class Kind(NamedTuple):
    """The defaults are those of an ordinary job."""

    groups: Callable[..., Groups] = Groups
    pile: Callable[[int], Groups] = ShuffleBuffer
    joined: Callable[..., Block] = Block.joined
    fold: Callable[..., Block] = fold
    hashing: Hashes | None = None  # Decides the partition of each key, in place of `keys.hashes`.
    # The classes that stand in for `Mapper`, for `Reducer` and for the reader of results.
    mapper: Any = None
    reducer: Any = None
    result_reader: Any = None


@lru_cache(2)
def kind_of(job: Job, schemas: Schemas = ()) -> Kind:
    """With the `schemas` of all nodes, every frame gets the types that they have in common."""
    if not job.settings.tables:
        return Kind()
    kind: Kind = import_module("mr_cli.worker.tables.kind").table_kind(job, schemas)
    return kind
