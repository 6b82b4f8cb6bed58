"""The splits of a batch as a worker reads them: from files, or from an earlier job's results."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from functools import partial
from io import BytesIO
from itertools import islice, repeat
from typing import Any, NamedTuple

from xxhash import xxh3_128_digest

from mr_cli import formats
from mr_cli.base.errors import ChangedError
from mr_cli.base.stamps import file_digest, modified
from mr_cli.base.text import is_url
from mr_cli.formats.model import Bad
from mr_cli.inputs import folder_at
from mr_cli.job.loader import Job
from mr_cli.protocol.steps import WHOLE, FileSplits, ResultSplits
from mr_cli.store.keys import label
from mr_cli.store.leaves import leaf_key
from mr_cli.store.pages import TOKENS, column, thaw_result, typed_columns
from mr_cli.store.records import SplitName
from mr_cli.store.segments import Pack, Segments


class Loaded(NamedTuple):
    """What is known of a split once it has been read."""

    digest: bytes  # Of the split's bytes.
    key: bytes  # Of its leaf.
    size: int


# From a tuple of all fields, which is quicker than calling the class.
_loaded: Callable[[tuple[Any, ...]], Loaded] = partial(tuple.__new__, Loaded)


class AllLoaded(NamedTuple):
    """The fields of `Loaded`, for all the splits of a streak."""

    digests: list[bytes]
    keys: list[bytes]
    sizes: list[int]


class SplitReader(ABC):
    """Reads one split at a time: `load`, then perhaps `records`, then `unload`."""

    names: list[SplitName]
    stamps: list[Any]

    @abstractmethod
    def known(self, at: int) -> Loaded | None:
        """What `load` would give, if that can be told without reading."""

    @abstractmethod
    def load(self, at: int, earlier: tuple[int, bytes] | None = None) -> Loaded:
        """A file that begins with the `earlier` size and digest is read only that far."""

    @abstractmethod
    def key(self, at: int, digest: bytes) -> bytes: ...

    @abstractmethod
    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        """The first argument of `map`, and the second ones."""

    def records_for_map(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        """The same, but the records may lack fields that `map` cannot read."""
        return self.records(bad)

    @abstractmethod
    def title(self, at: int | None = None) -> str:
        """Of the split at this position, or else of the loaded one."""

    def streak(self, positions: Sequence[int]) -> tuple[AllLoaded, Iterator[tuple[Any, Any]]]:
        """Of the first of these splits, as far as each is one record and is in memory already.

        It gives what `load` would, and the arguments of `map`. Those raise at any fault.
        """
        return AllLoaded([], [], []), iter(())

    def raw(self) -> tuple[str, bytes, formats.Split | None, int | None] | None:
        """Of a file's split: its name, its bytes, where it was cut, and the most records wanted."""

    def inputs(self, positions: Collection[int]) -> tuple[list[str], int]:
        """The inputs of these splits: by name if they may be told of again, and else by number."""
        return [], len(positions)

    def first_line(self) -> int:
        return 1

    def offset(self, line: int | None = None) -> int | None:
        """Of the given line, or else of the latest record, from the start of the split."""
        line = line or self.line()
        return None if line is None else line - self.first_line()

    def hold(self) -> ExitStack | None:
        """Take over what keeps a `path` input in place, so that it outlasts `unload`."""

    def line(self) -> int | None:
        """The line of the latest record."""

    def where(self, line: int | None = None) -> str:
        line = line or self.line()
        return self.title() if line is None else f"{self.title()}:{line}"

    def is_at_hand(self, at: int) -> bool:
        """Whether any later run can read the split again, with nothing to fetch or unpack."""
        return False

    def prefetch(self, positions: Sequence[int]) -> None:
        """These splits are about to be loaded."""

    def unload(self) -> None:
        """Let go of the split."""

    def confirm(self) -> None:
        """Raise `ChangedError` if what has been read may not be what the stamps stand for."""


class FileReader(SplitReader):
    def __init__(self, splits: FileSplits, job: Job, segments: Segments) -> None:
        self.names, self.stamps = splits.listed()
        self._splits = splits
        self._folder = folder_at(splits.place)
        self._job = job
        self._segments = segments
        self._format = job.settings.format
        self._held: ExitStack | None = None
        self._split: formats.Split | None = None
        self._reader: formats.Reader | None = None  # The one that gave the latest records.
        self._data = b""

    def prefetch(self, positions: Sequence[int]) -> None:
        if self._format != "path":
            wanted = ((self.names[at], self.stamps[at][0]) for at in positions)
            self._folder.prefetch({name: size for (name, part), size in wanted if part == WHOLE})

    def is_at_hand(self, at: int) -> bool:
        cut = self._splits.cut.get(self.names[at])
        return not (is_url(self._splits.place) or (cut and cut.split.spooled))

    def known(self, at: int) -> Loaded | None:
        if self.names[at][1] == WHOLE:
            return None
        size, digest, _ = self.stamps[at]  # The stamp of a split that was cut from a file.
        return Loaded(digest, self.key(at, digest), size)

    def key(self, at: int, digest: bytes) -> bytes:
        name, number = self.names[at]
        if number == WHOLE and (context := formats.name_context(name, self._job.reading)):
            digest = leaf_key(digest, None, context)
        return leaf_key(digest, name) if self._job.sees_name else digest

    def load(self, at: int, earlier: tuple[int, bytes] | None = None) -> Loaded:
        self._name, number = self.names[at]
        size = self.stamps[at][0]
        self._split = None
        if number != WHOLE:
            self._load_split(*self._splits.cut[self._name, number])
            digest = self.stamps[at][1]
        elif self._format == "path":
            self._held = ExitStack()
            self._path = self._held.enter_context(self._folder.local(self._name))
            self._held.enter_context(self._job.observer.given_input(self._name, self._path))
            digest = file_digest(self._path)
            if self._job.observer.reads_times:  # Then `touch` may change what it emits.
                digest = xxh3_128_digest(digest + ascii(modified(self.stamps[at])).encode())
        else:
            formats.check_size(self._name, size, self._format)
            self._data = self._folder.read(self._name, size)
            if self._format == "jsonl" and formats.is_growing(self.stamps[at], len(self._data)):
                finished = formats.finished_size(BytesIO(self._data), len(self._data))
                self._data = self._data[:finished]
            # A slow job would never be done with a log that keeps growing under it.
            if earlier and xxh3_128_digest(self._data[: earlier[0]]) == earlier[1]:
                self._data = self._data[: earlier[0]]
            digest, size = xxh3_128_digest(self._data), len(self._data)
        return _loaded((digest, self.key(at, digest), size))

    def streak(self, positions: Sequence[int]) -> tuple[AllLoaded, Iterator[tuple[Any, Any]]]:
        names = [self.names[at][0] for at in positions]
        contents = self._folder.at_hand(names)
        digests = list(map(xxh3_128_digest, contents))
        keys, sizes = list(map(self.key, positions, digests)), list(map(len, contents))
        return AllLoaded(digests, keys, sizes), self._job.map_reader.singles(names, contents)

    def _load_split(self, split: formats.Split, spool: Pack | None) -> None:
        self._split = split
        if spool:
            self._data = self._segments.blob(spool)
            return
        if not split.spooled and self._format == "parquet":
            with self._folder.open(self._name) as file:
                self._data = self._job.reader.row_group(self._name, file, split) or b""
            if not self._data:
                raise ChangedError(self._folder.title(self._name))
            return
        if not split.spooled:
            self._data = self._folder.read_range(self._name, split.offset, split.length)
        if split.spooled or xxh3_128_digest(self._data) != split.digest:
            raise ChangedError(self._folder.title(self._name))

    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        return self._records(self._job.reader, bad)

    def records_for_map(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        return self._records(self._job.map_reader, bad)

    def _records(self, reader: formats.Reader, bad: Bad) -> tuple[Any, Iterable[Any]]:
        if self._format == "path":
            from pathlib import Path

            return self._name, (Path(self._path),)
        self._reader = reader
        records = reader.records(self._name, self._data, self._split, bad)
        if self._splits.most_records:
            records = islice(records, self._splits.most_records)
        return self._name, records

    def raw(self) -> tuple[str, bytes, formats.Split | None, int | None] | None:
        return self._name, self._data, self._split, self._splits.most_records

    def line(self) -> int | None:
        return self._reader.line() if self._reader else None

    def title(self, at: int | None = None) -> str:
        return self._name if at is None else self.names[at][0]

    def inputs(self, positions: Collection[int]) -> tuple[list[str], int]:
        return [self.names[at][0] for at in positions], 0

    def first_line(self) -> int:
        return self._split.first_line if self._split else 1

    def hold(self) -> ExitStack | None:
        held, self._held = self._held, None
        return held

    def unload(self) -> None:
        self._data = b""
        if self._held and (held := self.hold()):
            held.close()

    def confirm(self) -> None:
        splits = zip(self.names, self.stamps)
        self._folder.confirm((name, stamp) for (name, part), stamp in splits if part == WHOLE)


class ResultReader(SplitReader):
    def __init__(self, splits: ResultSplits) -> None:
        self._splits = splits
        tokens = column(splits.segments, splits.page, TOKENS)
        self._keys, self._values = typed_columns(splits.segments, splits.page)
        self.names = list(zip(repeat(splits.job), tokens))
        self.stamps = [
            xxh3_128_digest(b"%a%b" % (k, v) if type(v) is bytes else b"%a %a" % (k, v))
            for k, v in zip(self._keys, self._values)
        ]

    def known(self, at: int) -> None:
        """Loading costs nothing."""

    def key(self, at: int, digest: bytes) -> bytes:
        return leaf_key(digest, self._splits.job) if self._splits.named else digest

    def load(self, at: int, earlier: tuple[int, bytes] | None = None) -> Loaded:
        self._at, digest = at, self.stamps[at]
        return _loaded((digest, self.key(at, digest), 0))

    def records(self, bad: Bad) -> tuple[Any, Iterable[Any]]:
        subject, value = next(self._arguments([self._at]))
        return subject, (value,)

    def streak(self, positions: Sequence[int]) -> tuple[AllLoaded, Iterator[tuple[Any, Any]]]:
        digests = list(map(self.stamps.__getitem__, positions))
        keys = list(map(self.key, positions, digests)) if self._splits.named else digests
        return AllLoaded(digests, keys, [0] * len(keys)), self._arguments(positions)

    def _arguments(self, positions: Sequence[int]) -> Iterator[tuple[Any, Any]]:
        keys, values, job = self._keys, self._values, self._splits.named and self._splits.job
        for at in positions:
            value = thaw_result(value) if type(value := values[at]) is bytes else value
            yield (job, keys[at]) if job else keys[at], value

    def title(self, at: int | None = None) -> str:
        key = self._keys[self._at if at is None else at]
        return f"the result {label(key)} of {self._splits.job}"
