"""Parquet. A split is a run of one row group's rows, as an Arrow stream."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack
from typing import Any, BinaryIO

import pyarrow
import pyarrow.parquet
from xxhash import xxh3_128_digest

from mr_cli.formats.model import BadFileError, Cursor, Split, quoted
from mr_cli.formats.names import partitions
from mr_cli.formats.packed import chunks, is_packed, unpack

# The sizes in the footer are of encoded data, which may be far smaller than the rows.
_MAX_ROWS = 1 << 16
_AT_ONCE = 1 << 10


def cut(name: str, file: BinaryIO, size: int, split_size: int) -> Iterator[tuple[Split, bytes]]:
    offset, row, context = 0, 1, (partitions(name),)
    with ExitStack() as stack:
        file.seek(0)
        # Some writers name a file .parquet.gz for the compression inside it.
        if is_packed(name) and file.read(4) != b"PAR1":
            packed, file = chunks(file, size), stack.enter_context(tempfile.TemporaryFile())
            file.writelines(unpack(name, packed))
        try:
            for data, count in _streams(file, split_size):
                yield Split(offset, len(data), row, xxh3_128_digest(data), context, True), data
                offset += len(data)
                row += count
        except (pyarrow.ArrowException, OSError, UnicodeDecodeError) as error:
            # Arrow reports damage as an OSError too, but with no number.
            if isinstance(error, MemoryError) or getattr(error, "errno", None):
                raise
            reason = " ".join(str(error).split()).rstrip(".")
            raise BadFileError(
                f"this is not a sound Parquet file ({reason}). Fetch it again, or change FORMAT."
            ) from None


def _streams(file: BinaryIO, split_size: int) -> Iterator[tuple[bytes, int]]:
    table = pyarrow.parquet.ParquetFile(
        file, buffer_size=1 << 20, pre_buffer=False, page_checksum_verification=True
    )
    names = table.schema_arrow.names
    if len(set(names)) < len(names):
        repeated = next(name for name in names if names.count(name) > 1)
        raise BadFileError(f"more than one column is named {quoted(repeated)}. Rename one.")
    if not table.metadata.num_rows:
        yield b"", 0
    for number in range(table.num_row_groups):
        group = table.metadata.row_group(number)
        rows = min(_MAX_ROWS, split_size * group.num_rows // max(1, group.total_byte_size))
        for batch in table.iter_batches(max(1, rows), [number], use_threads=False):
            sink = pyarrow.BufferOutputStream()
            with pyarrow.ipc.new_stream(sink, batch.schema) as writer:
                writer.write_batch(batch)
            yield sink.getvalue().to_pybytes(), batch.num_rows


def rows(data: bytes, first: int, cursor: Cursor) -> Iterator[Iterator[Any]]:
    for batch in pyarrow.ipc.open_stream(data) if data else ():
        for start in range(0, batch.num_rows, _AT_ONCE):
            try:
                found = batch.slice(start, _AT_ONCE).to_pylist()
            except (ValueError, OverflowError) as error:
                raise BadFileError(
                    f"a value in this row or a later one has no Python form ({error}). "
                    'Set FORMAT = "path", and read the file with pyarrow.',
                    first + start,
                ) from None
            yield cursor.follow(found, range(first + start, first + start + len(found)))
