"""The steps behind `show --mapped` and `show --raw`: where a key's values came from."""

from mr_cli.job.loader import Job
from mr_cli.keys import HASH_BITS, Key, hashes, token
from mr_cli.outputs.json_text import dumps
from mr_cli.protocol.steps import FileSplits, RecordsStep, Sourced, ValuesStep
from mr_cli.store.leaves import decode_leaf, read_index
from mr_cli.store.nodes import NodeReader
from mr_cli.store.pages import TOKENS, YIELDED_BY, columns
from mr_cli.store.records import Batch
from mr_cli.store.segments import SegmentWriter
from mr_cli.values import thaw
from mr_cli.worker.map.mapper import Mapper
from mr_cli.worker.map.readers import reader_of


def values(step: ValuesStep, job: Job, writer: SegmentWriter, batch: Batch) -> list[Sourced]:
    segments, keys = writer.segments, _emitted_keys(step)
    reader = NodeReader(segments)
    ranges = (
        (n, code >> HASH_BITS - n.depth) for n in batch.merged.nodes for code in hashes(list(keys))
    )
    blocks = (block for n, prefix in set(ranges) for block in reader.blocks(n, n.depth, prefix))
    if not any(block.select(keys) for block in blocks):
        return []
    return [
        Sourced(info.name, None, dumps(thaw(value), True).decode())
        for info, leaf in zip(read_index(segments, batch.infos), segments.read(batch.leaves))
        for value in decode_leaf(leaf).pairs.select(keys).entries
    ]


def records(
    step: RecordsStep, job: Job, writer: SegmentWriter, splits: FileSplits
) -> list[Sourced]:
    keys, reader = _emitted_keys(step.values), reader_of(splits, job, writer.segments)
    mapper, found = Mapper(job, reader), []
    for at, name in enumerate(reader.names):
        reader.load(at)
        subject, every = reader.records(lambda line, reason: None)
        for record in every:
            text = dumps(record, True).decode()  # Before `map` can change it.
            if not keys.isdisjoint(mapper.keys_of(subject, record)):
                found.append(Sourced(name, reader.line(), text))
        reader.unload()
    return found


def _emitted_keys(step: ValuesStep) -> set[Key]:
    """For a result that `reduce` yielded, this is the key that `reduce` was called with."""
    wanted = token(step.keys[0])
    page = step.results.page_of(wanted)
    found = columns(step.results.segments, page, TOKENS, YIELDED_BY) if page else [[], []]
    return set(dict(zip(found[0], found[-1])).get(wanted) or step.keys)
