"""Cutting a large or compressed input, or an archive, into splits."""

import time
from collections.abc import Callable, Iterable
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

_SAMPLED_MEMBERS = 10  # Of each archive, when a run reads only a sample of its inputs.
_FIRST_TELLING_SECONDS, _INTERVAL_GROWTH = 0.05, 1.25
_SMALL_OBJECT = 1 << 18  # One request for all of such a Parquet file beats one for each column.


Tell = Callable[[dict[str, Cut]], None]  # Gets the first splits of a file, while more are cut.


def cut(
    step: CutStep, job: Job, writer: SegmentWriter, unit: CutUnit, tell: Tell | None = None
) -> dict[str, Cut]:
    name, folder = unit.name, folder_at(step.place)
    if job.call_status:  # Some damage makes pyarrow abort the process.
        job.call_status.tell(f"reading {name}")
    # A compressed log may only have been renamed since the last run. If its digest is that of a
    # known file, reuse that file's splits: hashing is far quicker than unpacking.
    if unit.twins and (digest := folder.digest(name, unit.stamp[0])) in unit.twins:
        return {name: Cut([StoredSplit(split, None) for split in unit.twins[digest]], digest)}
    found = _splits(step, job, writer, unit, tell)
    first = next(iter(found.get(name, ())), None)
    if first and first.split.whole and not first.split.spooled:
        return {}  # A small plain file needs no cutting, and is planned like any other.
    if not first or not first.split.spooled or is_url(step.place):
        return {one: Cut(splits, None) for one, splits in found.items()}
    digest = folder.digest(name, unit.stamp[0])
    unchanged = folder.stamp(name)[:4] == unit.stamp[:4]  # Its size, times and inode.
    return {name: Cut(found[name], digest if unchanged else None)}


def _splits(
    step: CutStep, job: Job, writer: SegmentWriter, unit: CutUnit, tell: Tell | None
) -> dict[str, list[StoredSplit]]:
    from mr_cli.formats.splitting import inputs_in
    from mr_cli.formats.unpacked import UnpackedFile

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
        by_columns = reading.format == "parquet" and not formats.named_as_compressed(name)
        source = _unbuffered(file, size) if by_columns and is_url(step.place) else file
        if reading.format == "jsonl" and formats.is_growing(unit.stamp, size):
            size = formats.finished_size(file, size)
        try:
            # An object's splits are spooled, since the map phase would download them again. But
            # for a text, that costs less than a trip through a remote store.
            large = size > step.split_bytes and not writer.segments.remote
            spooled = is_url(step.place) and (reading.format == "parquet" or large)
            content = UnpackedFile(name, source, size, temporary=spooled)
            inputs = inputs_in(content, reading, step.split_bytes, unit.known, wanted)
            found = {}
            for one, splits in islice(inputs, step.most_splits and 1 + _SAMPLED_MEMBERS):
                each = (stored(one, *split) for split in islice(splits, step.most_splits))
                found[one] = _told(one, each, tell) if tell and one == name else list(each)
            return found
        except UnreadableError:
            if file.seek(0, 2) < size:
                raise ChangedError(folder.title(name)) from None
            raise


def _told(name: str, splits: Iterable[StoredSplit], tell: Tell) -> list[StoredSplit]:
    """Each telling has all splits so far, so they come at ever longer intervals."""
    found, began, due = [], time.monotonic(), _FIRST_TELLING_SECONDS
    for split in splits:
        found.append(split)
        if (seconds := time.monotonic() - began) > due:
            tell({name: Cut(found, None)})
            due = _FIRST_TELLING_SECONDS + _INTERVAL_GROWTH * seconds
    return found


def _unbuffered(file: Any, size: int) -> Any:
    """The object without its read-ahead buffer, which would download unwanted columns."""
    assert isinstance(file, BufferedReader)
    return BytesIO(file.read(size)) if size <= _SMALL_OBJECT else file.raw
