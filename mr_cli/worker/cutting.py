"""Cutting a large or compressed input, or an archive, into splits."""

from io import BufferedReader, BytesIO
from itertools import islice
from typing import Any

from mr_cli import formats
from mr_cli.base.errors import ChangedError, UnreadableError
from mr_cli.base.text import is_url
from mr_cli.inputs import folder_at
from mr_cli.inputs.patterns import Matcher
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import Cut, CutStep, CutUnit, StoredSplit
from mr_cli.store.leaves import short_key, short_keys
from mr_cli.store.segments import SegmentWriter

_SAMPLED_MEMBERS = 10
_SMALL_OBJECT = 1 << 18


def cut(step: CutStep, job: Job, writer: SegmentWriter, unit: CutUnit) -> dict[str, Cut]:
    name, folder = unit.name, folder_at(step.place)
    if job.beacon:  # Some damage makes pyarrow abort the process.
        job.beacon.tell(f"reading {name}")
    # Hashing a rotated log is far quicker than unpacking it.
    if unit.twins and (digest := folder.digest(name, unit.stamp[0])) in unit.twins:
        return {name: Cut([StoredSplit(split, None) for split in unit.twins[digest]], digest)}
    found = _splits(step, job, writer, unit)
    first = next(iter(found.get(name, ())), None)
    if first and first.split.whole and not first.split.spooled:
        return {}  # A small plain file is planned as it would be if nobody had looked into it.
    if not first or not first.split.spooled or is_url(step.place):
        return {one: Cut(splits, None) for one, splits in found.items()}
    digest = folder.digest(name, unit.stamp[0])
    unchanged = folder.stamp(name)[:4] == unit.stamp[:4]  # Its size, times and inode.
    return {name: Cut(found[name], digest if unchanged else None)}


def _splits(
    step: CutStep, job: Job, writer: SegmentWriter, unit: CutUnit
) -> dict[str, list[StoredSplit]]:
    from mr_cli.formats.content import Content
    from mr_cli.formats.splitting import inputs_in

    mapped = set(short_keys(step.mapped))

    def stored(name: str, split: formats.Split, data: bytes | None) -> StoredSplit:
        key = short_key(split.digest, split.context, name if job.sees_name else None)
        needed = data is not None and step.spool and key not in mapped
        return StoredSplit(split, writer.add([data or b""]) if needed else None)

    name, folder, reading = unit.name, folder_at(step.place), job.reading
    wanted = Matcher.of_members(job.settings.input, name).holds
    with folder.open(name) as file:
        # If the file was replaced after the scan, the scanned size could fall inside a record.
        size = file.seek(0, 2)
        file.seek(0)
        # An object's row groups are spooled, since the map phase would download them again.
        by_columns = reading.format == "parquet" and is_url(step.place)
        source = _unbuffered(file, size) if by_columns and not formats.says_packed(name) else file
        if reading.format == "jsonl" and formats.is_growing(unit.stamp, size):
            size = formats.finished_size(file, size)
        try:
            content = Content(name, source, size, temporary=by_columns)
            inputs = inputs_in(content, reading, step.split_bytes, unit.known, wanted)
            return {
                one: [stored(one, *split) for split in islice(splits, step.most_splits)]
                for one, splits in islice(inputs, step.most_splits and 1 + _SAMPLED_MEMBERS)
            }
        except UnreadableError:
            if file.seek(0, 2) < size:
                raise ChangedError(folder.title(name)) from None
            raise


def _unbuffered(file: Any, size: int) -> Any:
    """Reading ahead would download the columns that are not wanted."""
    assert isinstance(file, BufferedReader)
    return BytesIO(file.read(size)) if size <= _SMALL_OBJECT else file.raw
