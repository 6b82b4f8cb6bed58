"""Making a job's reader and mapper. Those of a table job need Polars, so they load on demand."""

from mr_cli.base.errors import ChangedError
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import BatchSplits, FileSplits, PartSplits
from mr_cli.store.leaves import Leaf, LeafInfo
from mr_cli.store.segments import Segments
from mr_cli.worker.map.mapper import Mapper
from mr_cli.worker.map.readers import FileReader, ResultReader, SplitReader


def reader_of(splits: BatchSplits, job: Job, segments: Segments) -> SplitReader:
    if isinstance(splits, FileSplits):
        return FileReader(splits, job, segments)
    if isinstance(splits, PartSplits):
        from mr_cli.worker.map.part_readers import PartPageReader, PartReader

        return PartPageReader(splits) if job.settings.tables else PartReader(splits)
    if not job.settings.tables:
        return ResultReader(splits)
    from mr_cli.worker.map.table_reader import PageReader

    return PageReader(splits)


def made_again(job: Job, reader: SplitReader, at: int, info: LeafInfo) -> Leaf:
    """The dropped leaf of the split at this position."""
    mapper = mapper_of(job, reader)
    loaded = reader.load(at, (info.size, info.digest))
    try:
        if loaded.digest != info.digest:
            raise ChangedError(reader.title(at))
        with job.calling(mapper.counters):
            leaf = mapper.map(may_stop=False)
    finally:
        reader.unload()
    assert isinstance(leaf, Leaf)
    return leaf


def mapper_of(job: Job, reader: SplitReader) -> Mapper:
    if not job.settings.tables:
        return Mapper(job, reader)
    from mr_cli.worker.map.table_mapper import PathMapper, TableMapper

    by_path = job.settings.format == "path" and not job.settings.after
    return PathMapper(job, reader) if by_path else TableMapper(job, reader)
