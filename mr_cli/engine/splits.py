"""The splits of a batch as a worker reads them: from files, or from an earlier job's results."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterable, Sequence
from contextlib import ExitStack
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

from xxhash import xxh3_128_digest

from mr_cli import formats
from mr_cli.errors import ChangedError
from mr_cli.inputs.folder import folder_at
from mr_cli.stamps import Stamp, file_digest
from mr_cli.store.pages import TOKENS, columns, thaw_result, typed_columns
from mr_cli.store.records import Page, SplitName
from mr_cli.store.segments import Pack, Segments

if TYPE_CHECKING:
    from mr_cli.job.loader import Job

WHOLE = -1  # The number of a split that is a whole file.
Bad = Callable[[int | None, str], None]


class SplitReader(Protocol):
    """Reads one split at a time: `load`, then perhaps `records`, then `unload`."""

    names: list[SplitName]
    stamps: list[Any]

    def prefetch(self, positions: Sequence[int]) -> None: ...

    def load(self, at: int) -> tuple[bytes, int]:
        """The digest and the size of what would be mapped."""

    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        """The first argument of `map`, and the second ones."""

    def count(self) -> int: ...

    def line(self) -> int | None:
        """Of the latest record."""

    def where(self, line: int | None = None) -> str:
        """The given line, or else the latest record."""

    def title(self) -> str: ...

    def unload(self) -> None: ...

    def confirm(self) -> None:
        """Raise `ChangedError` if what has been read may not be what the stamps stand for."""


class FileSplits(NamedTuple):
    place: str
    listing: bytes  # The names and stamps, pickled once: they may be sent several times.
    pieces: dict[SplitName, tuple[formats.Piece, Pack | None]]  # With the spool of unpacked ones.
    most_records: int | None

    def listed(self) -> tuple[list[SplitName], list[Stamp]]:
        """The stamp of a piece is its length and its digest."""
        names, stamps = pickle.loads(self.listing)
        return names, stamps

    def reader(self, job: Job, segments: Segments) -> SplitReader:
        return _FileReader(self, job, segments)


class ResultSplits(NamedTuple):
    """Each result of a page is a split, so only changed results are mapped again."""

    job: str
    segments: Segments
    page: Page
    named: bool  # `map` gets `(job name, key)`.

    def reader(self, job: Job, segments: Segments) -> SplitReader:
        return _ResultReader(self, job)


class _FileReader:
    def __init__(self, splits: FileSplits, job: Job, segments: Segments) -> None:
        self.names, self.stamps = splits.listed()
        self._splits = splits
        self._folder = folder_at(splits.place)
        self._job = job
        self._segments = segments
        self._format = job.settings.format
        self._held: ExitStack | None = None
        self._piece: formats.Piece | None = None
        self._data = b""

    def prefetch(self, positions: Sequence[int]) -> None:
        if self._format != "path":
            wanted = ((self.names[at], self.stamps[at][0]) for at in positions)
            self._folder.prefetch(
                n for (n, part), size in wanted if part == WHOLE and size < 1 << 23
            )

    def load(self, at: int) -> tuple[bytes, int]:
        self._name, number = self.names[at]
        size = self.stamps[at][0]
        self._piece = None
        if number != WHOLE:
            self._load_piece(*self._splits.pieces[self._name, number])
            return self.stamps[at][1], size
        if self._format == "path":
            self._held = ExitStack()
            path = self._held.enter_context(self._folder.local(self._name))
            self._job.observer.begin_input(path)
            digest = file_digest(path)
            if self._job.importer.spells(b"mtime"):  # Then `touch` may change what it emits.
                digest = xxh3_128_digest(digest + ascii(self.stamps[at][1]).encode())
            return digest, size
        formats.check_size(self._name, size, self._format)
        self._data = self._folder.read(self._name, size)
        return xxh3_128_digest(self._data), size

    def _load_piece(self, piece: formats.Piece, spool: Pack | None) -> None:
        self._piece = piece
        if spool:
            from mr_cli.compression import zstd

            self._data = zstd.decompress(self._segments.blob(spool))
            return
        if not piece.spooled:
            self._data = self._folder.read_range(self._name, piece.offset, piece.length)
        if piece.spooled or xxh3_128_digest(self._data) != piece.digest:
            raise ChangedError(self._folder.title(self._name))

    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        if self._format == "path":
            from pathlib import Path

            return self._name, [Path(self._job.observer.recorder.input or "")]
        records = self._job.reader.records(self._name, self._data, self._piece, bad)
        if self._splits.most_records:
            records = islice(records, self._splits.most_records)
        return self._name, records

    def count(self) -> int:
        if self._format == "path":
            return 1
        return self._splits.most_records or self._job.reader.count()

    def line(self) -> int | None:
        return None if self._format == "path" else self._job.reader.line()

    def where(self, line: int | None = None) -> str:
        line = line or self.line()
        return self._name if line is None else f"{self._name}:{line}"

    def title(self) -> str:
        return self._name

    def unload(self) -> None:
        self._data = b""
        if held := self._held:
            self._held = self._job.observer.recorder.input = None
            held.close()

    def confirm(self) -> None:
        splits = zip(self.names, self.stamps)
        self._folder.confirm((name, stamp) for (name, part), stamp in splits if part == WHOLE)


class _ResultReader:
    def __init__(self, splits: ResultSplits, job: Job) -> None:
        self._splits = splits
        (tokens,) = columns(splits.segments, splits.page, TOKENS)
        self._keys, self._values = typed_columns(splits.segments, splits.page)
        self.names: list[SplitName] = [(splits.job, token) for token in tokens]
        self.stamps = [
            xxh3_128_digest(
                ascii(key).encode() + value
                if type(value) is bytes
                else ascii((key, value)).encode()
            )
            for key, value in zip(self._keys, self._values)
        ]

    def prefetch(self, positions: Sequence[int]) -> None:
        pass

    def load(self, at: int) -> tuple[bytes, int]:
        self._at = at
        return self.stamps[at], 0

    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        key = self._keys[self._at]
        value = self._values[self._at]
        value = thaw_result(value) if type(value) is bytes else value
        return (self._splits.job, key) if self._splits.named else key, (value,)

    def count(self) -> int:
        return 1

    def line(self) -> None:
        pass

    def where(self, line: int | None = None) -> str:
        return self.title()

    def title(self) -> str:
        from mr_cli.keys import label

        return f"the result {label(self._keys[self._at])} of {self._splits.job}"

    def unload(self) -> None:
        pass

    def confirm(self) -> None:
        pass
