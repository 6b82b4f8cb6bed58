"""Cutting Parquet files. A split is some rows of one row group, with only the wanted columns.

Its digest is that of the group's stored bytes, so nothing is decoded to find out what changed. The
worker that maps it reads the group from the file. But if the file is remote or was unpacked, or
the group is very large, the group is decoded while cutting, and its splits are spooled (stored).
Either way, the rows reach their reader as an Arrow stream.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from itertools import islice
from json import JSONDecodeError
from sys import maxsize
from tempfile import TemporaryFile
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet
from xxhash import xxh3_128

from mr_cli.formats.arrow import as_stream
from mr_cli.formats.model import BadFileError, Columns, Split, quoted
from mr_cli.formats.names import hive_folders
from mr_cli.formats.optional import unwrap

# The footer gives encoded sizes, which may be far smaller than the decoded rows. So a split's rows
# are limited too: to _MAX_ROWS or, for a large split, to one for every _BYTES_PER_ROW of its size.
# Towards the size of its batch, a row counts for at least as many bytes.
_MAX_ROWS = 1 << 16
_BYTES_PER_ROW = 32
# To reach its own rows, a worker must decode all earlier ones of the group. So a group that is not
# spooled has at most _DIRECT_SPLITS splits, each at most _DIRECT_GROWTH times the usual size.
_DIRECT_SPLITS = 4
_DIRECT_GROWTH = 4
_READ_BYTES = 4 << 20  # The most that one read, or one request to a bucket, fetches.
_DECODE_BUFFER = 1 << 20  # Without a buffer, Arrow loads each column of a group whole.
_NAMES_SHOWN = 30  # In the error for an absent column.
# The footer of the last file read, by its stamp. It lists every row group, so parsing it again for
# each would take quadratic time.
_last_footer: dict[tuple[int, ...], Any] = {}


def cut(
    name: str, file: BinaryIO, columns: Columns | None, split_size: int, spooled: bool
) -> Iterator[tuple[Split, bytes | None]]:
    folders, row = hive_folders(name), 1
    with _reporting_damage():
        table = _ParquetTable(file, columns)
        table.check(dict(folders))
        for number in range(table.footer.num_row_groups):
            count, size = table.size_of(number)
            if not count:
                continue
            most = max(_MAX_ROWS, split_size // _BYTES_PER_ROW)
            rows = max(1, min(most, split_size * count // max(1, size)))
            direct = count <= rows * _DIRECT_SPLITS * _DIRECT_GROWTH
            rows = max(rows, -(-count // _DIRECT_SPLITS)) if direct else rows
            with table.fetched(number, copy=spooled or not direct) as (digest, streams):
                held = streams(rows) if streams else None
                for start in range(0, count, rows):
                    length = max(size // count, _BYTES_PER_ROW) * min(rows, count - start)
                    context = (folders, start, rows)
                    split = Split(number, length, row + start, digest, context, bool(held))
                    yield split, next(held) if held else None
            row += count
    if row == 1:
        yield Split(0, 0, 1, xxh3_128().digest(), (folders, 0, 0), True), b""


def load(file: BinaryIO, split: Split, columns: Columns | None) -> bytes | None:
    """The rows of a split that is not spooled, or None if the file no longer holds them."""
    status, (_, start, rows) = os.fstat(file.fileno()), split.context
    stamp = status.st_dev, status.st_ino, status.st_size, status.st_ctime_ns
    try:
        with _reporting_damage():
            table = _ParquetTable(file, columns, _last_footer.get(stamp))
            _last_footer.clear()
            _last_footer[stamp] = table.footer
            if split.offset >= table.footer.num_row_groups:
                return None
            digest = table.digest(split.offset)
    except BadFileError:
        return None
    if digest != split.digest:
        return None
    try:
        with _reporting_damage():
            data = next(table.streams(file, split.offset, rows, start))
    except BadFileError:
        if os.fstat(file.fileno()).st_ctime_ns == status.st_ctime_ns:
            raise
    return data if os.fstat(file.fileno()).st_ctime_ns == status.st_ctime_ns else None


class _ParquetTable:
    def __init__(self, file: BinaryIO, columns: Columns | None, footer: Any = None) -> None:
        self._file, self._columns = file, columns
        opened = _opened(file, footer)
        self.footer, schema = opened.metadata, opened.schema_arrow
        self._index = _range_index(schema, self.footer.num_rows, columns)
        self._present = [*schema.names, *self._index]
        self._names = [name for name in columns or schema.names if name in schema.names]
        fields = [field.remove_metadata() for field in schema if field.name in self._names]
        stored = [opened.schema.column(at) for at in range(self.footer.num_columns)]
        nested = tuple(f"{name}." for name in self._names)
        self._stored_columns = [
            at
            for at, column in enumerate(stored)
            if not columns or column.path in self._names or column.path.startswith(nested)
        ]
        self._types = pyarrow.schema(fields).serialize().to_pybytes()
        self._types += "".join(str(stored[at]) for at in self._stored_columns).encode()

    def check(self, folders: dict[str, Any]) -> None:
        for name in self._names:
            if self._present.count(name) > 1:
                raise BadFileError(f"more than one column is named {quoted(name)}. Rename one.")
        known = [*self._present, *folders]
        unread = [name for name in known if name not in (self._columns or {})]
        for name, kind in (self._columns or {}).items():
            if name in known:
                continue
            if alike := [other for other in unread if other.lower() == name.lower()]:
                raise BadFileError(
                    f"there is no column {quoted(name)}, but there is {quoted(alike[0])}. "
                    "Spell it so in COLUMNS or, if files differ, name both with `| None`."
                )
            if not unwrap(kind)[1]:
                shown = ", ".join(map(quoted, known[:_NAMES_SHOWN]))
                raise BadFileError(
                    f"there is no column {quoted(name)}. The columns are "
                    f"{shown}{', ...' * (len(known) > _NAMES_SHOWN)}. "
                    "If it may be absent, add `| None` to its type in COLUMNS."
                )

    def size_of(self, number: int) -> tuple[int, int]:
        """A row group's rows, and the bytes that the wanted columns take when unpacked."""
        group = self.footer.row_group(number)
        return group.num_rows, sum(
            group.column(at).total_uncompressed_size for at in self._stored_columns
        )

    @contextmanager
    def fetched(self, number: int, copy: bool) -> Iterator[tuple[bytes, Any]]:
        """A row group's digest and, with `copy`, a function like `streams` over a local copy."""
        if not copy:
            yield self.digest(number), None
            return
        with TemporaryFile() as sparse:
            sparse.truncate(self._file.seek(0, 2))
            yield self.digest(number, sparse), lambda rows: self.streams(sparse, number, rows)

    def digest(self, number: int, copy: BinaryIO | None = None) -> bytes:
        group, digest = self.footer.row_group(number), xxh3_128(self._types)
        digest.update(b"%d" % group.num_rows)
        for index in self._index_from(number, 0, group.num_rows).items():
            digest.update(repr(index).encode())
        ranges: list[list[int]] = []
        for chunk in map(group.column, self._stored_columns):
            digest.update(f" {chunk.compression} {chunk.total_compressed_size}".encode())
            start = min(chunk.dictionary_page_offset or maxsize, chunk.data_page_offset or maxsize)
            if not ranges or ranges[-1][1] != start:
                ranges.append([start, start])
            ranges[-1][1] += chunk.total_compressed_size
        for start, end in ranges:
            if not 0 <= start <= end <= self._file.seek(0, 2):
                raise OSError("a column lies outside the file")
            for offset in range(start, end, _READ_BYTES):
                self._file.seek(offset)
                digest.update(data := self._file.read(min(_READ_BYTES, end - offset)))
                if copy:
                    copy.seek(offset)
                    copy.write(data)
        return digest.digest()

    def streams(self, file: BinaryIO, number: int, rows: int, start: int = 0) -> Iterator[bytes]:
        """The group's rows from `start` on, as Arrow streams of `rows` rows each."""
        names = self._names if self._columns else None
        batches = _opened(file, self.footer).iter_batches(rows, [number], names, use_threads=False)
        left = self.footer.row_group(number).num_rows
        for some in islice(_regrouped(batches, rows, left), start // rows, None):
            yield as_stream(some, self._names, self._columns, self._index_from(number, start, rows))
            start += rows

    def _index_from(self, number: int, start: int, rows: int) -> dict[str, range]:
        """The values of pandas' range index for `rows` rows, from a group's row `start` on."""
        if self._index:
            start += sum(self.footer.row_group(at).num_rows for at in range(number))
        return {name: values[start : start + rows] for name, values in self._index.items()}


def _range_index(schema: Any, rows: int, columns: Columns | None) -> dict[str, range]:
    """A named index of evenly spaced numbers, such as years, which pandas stores as no column."""
    found = {}
    for index in (schema.pandas_metadata or {}).get("index_columns", ()):
        name = index.get("name") if isinstance(index, dict) else None
        if isinstance(name, str) and name not in schema.names and (not columns or name in columns):
            values = range(index["start"], index["stop"], index["step"])
            if len(values) == rows:  # Another program may have dropped rows, but kept the metadata.
                found[name] = values
    return found


def _regrouped(batches: Iterator[Any], rows: int, left: int) -> Iterator[list[Any]]:
    """Arrow ends a batch early where a column grows too large, so group them into `rows` each."""
    while left > 0:
        some, wanted = [], min(rows, left)
        left -= wanted
        while wanted > 0:
            if (batch := next(batches, None)) is None:
                raise OSError("a row group has fewer rows than it says")
            some.append(batch)
            wanted -= batch.num_rows
        if wanted:
            raise OSError("a row group's batches do not add up")
        yield some


def _opened(file: BinaryIO, footer: Any) -> Any:
    return pyarrow.parquet.ParquetFile(
        file,
        metadata=footer,
        buffer_size=_DECODE_BUFFER,
        pre_buffer=False,
        page_checksum_verification=True,
        coerce_int96_timestamp_unit="us",  # Nanoseconds reach only from 1677 to 2262.
    )


@contextmanager
def _reporting_damage() -> Iterator[None]:
    try:
        yield
    except (pyarrow.ArrowException, OSError, UnicodeDecodeError, JSONDecodeError) as error:
        # Arrow reports damage as an OSError too, but with no number.
        if isinstance(error, MemoryError) or getattr(error, "errno", None):
            raise
        reason = " ".join(str(error).split()).rstrip(".")
        raise BadFileError(
            f"this is not a sound Parquet file ({reason}). Fetch it again, or change FORMAT."
        ) from None
