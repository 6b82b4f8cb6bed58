"""Reads the beginning of a file just as a run would, and notes what it holds."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any

from mr_cli.base.errors import MrunError
from mr_cli.formats import MANY_RECORDS, Reader, Reading, Split, advised
from mr_cli.formats.compressed import joined
from mr_cli.formats.csv.layout import CsvLayout
from mr_cli.formats.csv.table import CsvReader
from mr_cli.formats.model import named
from mr_cli.formats.names import encoding_of
from mr_cli.formats.splitting import inputs_in
from mr_cli.formats.text import Decoder
from mr_cli.formats.unpacked import UnpackedFile
from mr_cli.starter.files import File

MOST_BYTES = 32 << 20  # Of all files together, unpacked. Reading so much takes a few seconds.
SPLIT_BYTES = 1 << 16
_NESTED = (list, dict)


@dataclass
class Cells:
    """What one column holds."""

    count: int = 0  # Of the rows that have the column.
    types: set[type] = field(default_factory=set)
    # Each once, in the order of the rows, and without lists and dicts.
    values: dict[Any, None] = field(default_factory=dict)

    def add(self, other: "Cells") -> None:
        self.count += other.count
        self.types |= other.types
        self.values |= other.values


@dataclass
class Sample:
    file: File
    reading: Reading
    size: int = 0  # The bytes that were read.
    whole: bool = False
    records: int = 0
    rows: int = 0  # Records that are dicts, and the dicts in a JSON file that is a list of them.
    types: set[type] = field(default_factory=set)  # Of the records. `object` is any without rows.
    columns: defaultdict[str, Cells] = field(default_factory=lambda: defaultdict(Cells))
    layout: CsvLayout | None = None
    faults: list[str] = field(default_factory=list)  # The message for each bad record.
    refusal: str | None = None  # The message that would end a run.
    utf8_lead: int = 0  # By how many the UTF-8 characters beyond ASCII outnumber the bad bytes.


def read_sample(file: File, reading: Reading, size: int, with_cells: bool = True) -> Sample:
    """Read whole splits until they have `size` bytes."""
    sample, reader = Sample(file, reading), Reader(reading)

    def bad(line: int | None, reason: str) -> None:
        where = f"{file.name}:{line}" if line else file.name
        sample.faults.append(f"{where}: {advised(reason, file.name)}")

    if reading.format not in MANY_RECORDS and file.size > MOST_BYTES:
        return sample
    try:
        with named(file.name), file.opened() as content:
            if reading.format == "csv":
                sample.layout = _layout(content, reading)
            for split, data in _splits(content, reading):
                if sample.size >= size:
                    return sample
                sample.size += len(data)
                sample.utf8_lead += 0 if reading.format == "parquet" else _utf8_lead(data)
                records = list(reader.records(file.name, data, split, bad))
                sample.records += len(records)
                if with_cells and reading.format != "lines":
                    _note_cells(sample, records)
        sample.whole = True
    except MrunError as error:
        sample.refusal = str(error)
    except OSError as error:
        sample.refusal = f"cannot read {file.name}: {error.strerror}"
    return sample


def _layout(content: UnpackedFile, reading: Reading) -> CsvLayout:
    peek, start, _ = content.as_utf8(Decoder(reading, encoding_of(content.name, reading)))
    return CsvLayout(*CsvReader(reading).survey(peek, start)[-1])


def _splits(content: UnpackedFile, reading: Reading) -> Iterator[tuple[Split, bytes]]:
    if reading.format not in MANY_RECORDS:
        data = joined(content.chunks())
        yield Split(0, len(data), 1, b"", (), spooled=True, whole=True), data
    for _, splits in inputs_in(content, reading, SPLIT_BYTES, (), lambda member: False):
        yield from ((split, data or b"") for split, data in splits)


def _utf8_lead(data: bytes) -> int:
    if data.isascii():
        return 0
    text = data.decode(errors="ignore")
    return len(text) - len(text.encode("ascii", "ignore")) - (len(data) - len(text.encode()))


def _note_cells(sample: Sample, records: Iterable[Any]) -> None:
    rows, columns = [], defaultdict(list)
    for record in records:
        if isinstance(record, dict):
            sample.types.add(dict)
            rows.append(record)
        elif sample.reading.format == "json" and _is_list_of_rows(record):
            sample.types.add(list)
            rows += record
        else:
            sample.types.add(object)
    sample.rows += len(rows)
    for row in rows:
        for name, value in row.items():
            columns[name].append(value)
    for name, values in columns.items():
        plain = dict.fromkeys(value for value in values if not isinstance(value, _NESTED))
        sample.columns[name].add(Cells(len(values), set(map(type, values)), plain))


def _is_list_of_rows(record: Any) -> bool:
    return isinstance(record, list) and all(isinstance(row, dict) for row in record)
