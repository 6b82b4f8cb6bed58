"""Cutting a large or compressed input into splits."""

from itertools import islice

from mr_cli import formats
from mr_cli.errors import ChangedError, UnreadableError
from mr_cli.inputs import folder_at
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Cut, CutStep, CutUnit, StoredSplit
from mr_cli.store.segments import Pack, SegmentWriter
from mr_cli.text import is_url


def cut(step: CutStep, job: Job, writer: SegmentWriter, unit: CutUnit) -> Cut:
    def spool(data: bytes | None) -> Pack | None:
        if data is None or not step.spool:
            return None
        from mr_cli.compression import zstd

        return writer.add([zstd.compress(data, -1)])

    folder = folder_at(step.place)
    # Hashing a rotated log is far quicker than unpacking it.
    if unit.twins and (digest := folder.digest(unit.name, unit.stamp[0])) in unit.twins:
        return Cut([StoredSplit(split, None) for split in unit.twins[digest]], digest)
    with folder.open(unit.name) as file:
        # If the file was replaced after the scan, the scanned size could fall inside a record.
        size = file.seek(0, 2)
        file.seek(0)
        found = formats.cut(unit.name, file, size, job.reading, step.split_bytes, unit.known)
        try:
            splits = [StoredSplit(s, spool(data)) for s, data in islice(found, step.most_splits)]
        except UnreadableError:
            if file.seek(0, 2) < size:
                raise ChangedError(folder.title(unit.name)) from None
            raise
    if not splits[0].spool or is_url(step.place):
        return Cut(splits, None)
    digest = folder.digest(unit.name, size)
    unchanged = folder.stamp(unit.name)[:4] == unit.stamp[:4]  # Its size, times and inode.
    return Cut(splits, digest if unchanged else None)
