"""The steps behind `show --mapped` and `show --raw`: where a key's values came from."""

from mr_cli.job.loader import Job
from mr_cli.outputs.json_text import dumps
from mr_cli.protocol.steps import (
    BatchSplits,
    RecordsStep,
    Sourced,
    ValuesStep,
)
from mr_cli.store.keys import Key, hash_bits, hashes, token
from mr_cli.store.leaves import DROPPED, Leaf, StoredLeaves, decode_leaf
from mr_cli.store.nodes import NodeReader
from mr_cli.store.pages import TOKENS, YIELDED_BY, column
from mr_cli.store.records import Batch, Node
from mr_cli.store.segments import Segments, SegmentWriter
from mr_cli.store.values import thaw
from mr_cli.worker.map.factory import mapper_of, reader_of


def values(step: ValuesStep, job: Job, writer: SegmentWriter, batch: Batch) -> list[Sourced]:
    segments, keys = writer.segments, _emitted_keys(step)
    if not any(_has_any(step.results.parts, segments, node, keys) for node in batch.merged.nodes):
        return []
    leaves, found = StoredLeaves(segments, batch.infos, batch.leaves), list[Sourced]()
    for info, leaf in zip(leaves.index, leaves.leaves):
        texts = [""] if leaf is DROPPED else _texts(decode_leaf(leaf), keys)
        found += (Sourced(info.name, None, text) for text in texts)
    return found


def records(
    step: RecordsStep, job: Job, writer: SegmentWriter, splits: BatchSplits
) -> list[Sourced]:
    keys, reader = _emitted_keys(step.values), reader_of(splits, job, writer.segments)
    mapper, found = mapper_of(job, reader), list[Sourced]()
    for at, name in enumerate(reader.names):
        reader.load(at)
        with job.calling(mapper.counters):
            if step.raw:
                found += (Sourced(name, line, text) for line, text in mapper.emitting(keys))
            elif not isinstance(leaf := mapper.map(may_stop=False), list):
                found += (Sourced(name, None, text) for text in _texts(decode_leaf(leaf), keys))
        reader.unload()
    return found


def _texts(leaf: Leaf, keys: set[Key]) -> list[str]:
    return [dumps(thaw(value), True).decode() for value in leaf.pairs.select(keys).entries]


def _has_any(parts: bool, segments: Segments, node: Node, keys: set[Key]) -> bool:
    if parts:
        from mr_cli.worker.tables.rows import RowReader

        return any(group.key in keys for group in RowReader(segments).groups(node))
    # A frame is read whole, since another version of Polars may have hashed its keys.
    depth, reader = 0 if node.schema else node.depth, NodeReader(segments)
    prefixes = set(hash_bits(hashes(list(keys)), 0, depth))
    return any(block.select(keys) for at in prefixes for block in reader.blocks(node, depth, at))


def _emitted_keys(step: ValuesStep) -> set[Key]:
    """The keys that `map` emitted for a result. They differ from its own if `reduce` yielded it."""
    wanted = token(step.keys[0])
    page = step.results.page_of(wanted)
    segments, both = step.results.segments, (TOKENS, YIELDED_BY)
    yielders = dict(zip(*(column(segments, page, which) for which in both))) if page else {}
    return set(yielders.get(wanted) or step.keys)
