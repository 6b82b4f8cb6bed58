"""Making files in each format, and reading them as a job would."""

import bz2
import gzip
import io
import json
import lzma
import marshal
import sys
import tempfile
import zipfile

import pyarrow
import pyarrow.parquet
import pytest
from xxhash import xxh3_128_digest

from mr_cli import formats
from mr_cli.base.errors import UnreadableError
from mr_cli.formats import Reader, Reading
from mr_cli.formats.splitting import inputs_in
from mr_cli.formats.unpacked import UnpackedFile

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

PACKERS = {"gz": gzip.compress, "bz2": bz2.compress, "xz": lzma.compress, "zst": zstd.compress}


def pieces(data, reading, size, name="f", known=(), temporary=False):
    # What lies past the size that was scanned must go unread.
    file = io.BytesIO(data + (b"" if reading.format in ("parquet", "xlsx") else b'\n"late'))
    ((_, splits),) = inputs_in(
        UnpackedFile(name, file, len(data), temporary), reading, size, known, bool
    )
    return list(splits)


def events(data, format, size=None, name="f", encoding="utf-8", columns=None, **settings):
    """In order: (line, record), and (line, "bad", reason). `size` None reads it whole."""
    data = data.encode() if isinstance(data, str) else data
    reading = Reading(format, encoding, columns, **settings)
    formats.check(reading)
    if size is None and formats.needing_cuts({name: (0,)}, format, 1):
        size = 1 << 21
    parts = [(None, data)] if size is None else pieces(data, reading, size, name)
    found, source = [], Reader(reading)
    for piece, held in parts:
        if piece:
            assert piece.spooled == (held is not None)
            assert marshal.loads(marshal.dumps(piece.context)) == piece.context
            if format != "parquet":
                held = held if piece.spooled else data[piece.offset : piece.offset + piece.length]
                assert xxh3_128_digest(held) == piece.digest
            elif not piece.spooled:
                with tempfile.TemporaryFile() as file:
                    file.write(data)
                    file.flush()
                    held = source.row_group(name, file, piece)
        count = 0
        for record in source.records(name, held, piece, lambda n, s: found.append((n, "bad", s))):
            found.append((source.line(), record))
            count += 1
        assert source.count() == count
    return found


def read(data, format, **options):
    """The records, none bad, which must be the same whole and in pieces."""
    found = events(data, format, **options)
    assert [event for event in found if len(event) == 3] == []
    if format not in ("bytes", "text", "json"):
        assert repr(events(data, format, 1 + len(data) // 5, **options)) == repr(found)
    return [record for _, record in found]


def refusal(data, format, **options):
    """The message, which must be the same whole and in pieces."""
    messages = set()
    for size in [None] if format in ("bytes", "text", "json") else [None, 1 + len(data) // 5]:
        with pytest.raises(UnreadableError) as caught:
            events(data, format, size, **options)
        messages.add(str(caught.value))
    (message,) = messages
    return message


RECORDS = """
import json
from datetime import date
from decimal import Decimal
OUTPUT = "jsonl"
FORMAT = {!r}
{}
def map(name, record): yield name, record
def reduce(name, records): return json.dumps(records, default=str)
"""


def reading(project, format, settings=""):
    project.job(RECORDS.format(format, settings))


def records(project, format, settings=""):
    reading(project, format, settings)
    project.run()
    return {name: json.loads(text) for name, text in project.results().items()}


def zipped(members):
    with zipfile.ZipFile(file := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return file.getvalue()


def saved(columns, **options):
    pyarrow.parquet.write_table(pyarrow.table(columns), file := io.BytesIO(), **options)
    return file.getvalue()
