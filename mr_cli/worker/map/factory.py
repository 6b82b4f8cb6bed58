"""Making a job's reader and mapper. Those of a table job need Polars, so they load on demand."""

from mr_cli.job.loader import Job
from mr_cli.protocol.steps import BatchSplits, FileSplits, PartSplits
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


def mapper_of(job: Job, reader: SplitReader) -> Mapper:
    if not job.settings.tables:
        return Mapper(job, reader)
    from mr_cli.worker.map.table_mapper import PathMapper, TableMapper

    by_path = job.settings.format == "path" and not job.settings.after
    return PathMapper(job, reader) if by_path else TableMapper(job, reader)
