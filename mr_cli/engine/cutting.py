"""The step that cuts large and compressed inputs into pieces, each of which is a split."""

from __future__ import annotations

from collections.abc import Callable
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple

from mr_cli import formats
from mr_cli.errors import ChangedError, UnreadableError
from mr_cli.inputs.folder import folder_at
from mr_cli.stamps import Stamp
from mr_cli.store.segments import Pack, SegmentWriter

if TYPE_CHECKING:
    from mr_cli.job.loader import Job

Pieces = list[tuple[formats.Piece, Pack | None]]


class Uncut(NamedTuple):
    name: str
    stamp: Stamp
    known: list[formats.Piece]


class CutStep(NamedTuple):
    place: str
    split_bytes: int
    most_pieces: int | None
    spool: bool  # Keep unpacked pieces for the map phase. The next tidying removes them.

    def start(self, job: Job, writer: SegmentWriter) -> Callable[[Uncut], Pieces]:
        folder = folder_at(self.place)

        def spooled(data: bytes | None) -> Pack | None:
            if data is None or not self.spool:
                return None
            from mr_cli.compression import zstd

            return writer.add([zstd.compress(data, -1)])

        def cut(unit: Uncut) -> Pieces:
            with folder.open(unit.name) as file:
                # Its size now: at the scanned one, a replaced file would end amid a record.
                size = file.seek(0, 2)
                file.seek(0)
                pieces = formats.cut(
                    unit.name, file, size, job.reading, self.split_bytes, unit.known
                )
                try:
                    return [(p, spooled(data)) for p, data in islice(pieces, self.most_pieces)]
                except UnreadableError:
                    if file.seek(0, 2) < size:
                        raise ChangedError(folder.title(unit.name)) from None
                    raise

        return cut
