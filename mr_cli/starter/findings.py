"""Picks the files that a starter job is for, and finds the settings that read them."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from itertools import compress
from typing import Any, NamedTuple

from mr_cli import formats
from mr_cli.base.errors import MrunError
from mr_cli.formats import Reading
from mr_cli.formats.csv.layout import NO_SEPARATOR
from mr_cli.formats.csv.row import matches, normalized
from mr_cli.starter import columns, globs
from mr_cli.starter.advice import best_sample
from mr_cli.starter.columns import Column
from mr_cli.starter.files import File, Listing, spread, weight
from mr_cli.starter.format import binary_format, format_of
from mr_cli.starter.sample import MOST_BYTES, Cells, Sample, read_sample

_MOST_FILES = 10_000  # Up to so many are all read, if they are small.
_SOME_FILES = 1_000  # Otherwise so many are looked into.
_MOST_COLUMNS = 50  # That are stated.
_OF_TEXT = ("csv", "xlsx")  # The formats whose cells are text.


class Findings(NamedTuple):
    files: list[File]
    others: list[File]  # Those that the job leaves out.
    reading: Reading
    whole: bool  # Every record was read.
    refusals: Sequence[str] = ()  # Why some of the others cannot be read.
    guesses: Sequence[str] = ()  # The settings that the files call for but do not prove.
    columns: Sequence[Column] = ()
    more_columns: int = 0  # That are not stated.
    rows: int = 0
    listed: bool = False  # A record is a list of rows.
    faults: Sequence[str] = ()


def find(listing: Listing) -> Findings:
    by_ending = defaultdict(list)
    for file in listing.files:
        by_ending[file.ending].append(file)
    files = max(by_ending.values(), key=weight)
    formats.check(reading := Reading(format_of(files)))
    if reading.format == "path":
        return _unopened(files, listing)

    tried = list(_samples(files, lambda file, size: _first_sample(file, reading, size)))
    samples = _one_table(_readable(tried))
    every_file = listing.complete and len(tried) == len(files)
    whole = every_file and all(sample.whole for sample in samples)
    rows = sum(sample.rows for sample in samples)
    table = _table(samples)
    found = _columns(samples, table, rows)
    # A Parquet file has one type for each column, so its first rows speak for the rest.
    if not (whole or (every_file and reading.format == "parquet")):
        found = [_unproven(column, reading.format, every_file) for column in found]
    reading = reading._replace(
        encoding=_encoding(samples),
        dialect=_dialect(samples, found) or None,
        columns={column.name: column.declared for column in found} or None,
    )

    # The settings of all files together may not suit one of them.
    checked = [read_sample(s.file, reading, s.size, with_cells=False) for s in samples]
    unwanted = {sample.file for sample in tried} - {sample.file for sample in _readable(checked)}
    wanted = set(files) - unwanted
    return Findings(
        files=[file for file in files if file in wanted],
        others=[file for file in listing.files if file not in wanted],
        refusals=[sample.refusal for sample in tried + checked if sample.refusal],
        reading=reading,
        guesses=_guesses(samples),
        columns=found,
        more_columns=len(table) - len(found),
        rows=rows,
        listed=any(list in sample.types for sample in samples),
        faults=[fault for sample in checked if not sample.refusal for fault in sample.faults],
        whole=whole,
    )


def _unopened(files: list[File], listing: Listing) -> Findings:
    """For FORMAT = "path", under which an archive is one input."""
    names = {file.archive or file.name for file in files}
    others = [file for file in listing.files if (file.archive or file.name) not in names]
    files = [File(name) for name in sorted(names)]
    return Findings(files, others, Reading("path"), whole=listing.complete)


def _samples(files: list[File], read: Callable[[File, int], Sample]) -> Iterator[Sample]:
    """The smallest files come first, and leave to the rest what they do not need of their share."""
    few = len(files) <= _MOST_FILES and sum(file.size for file in files) <= MOST_BYTES
    some = sorted(files if few else spread(files, _SOME_FILES), key=lambda file: file.size)
    left = MOST_BYTES
    for at, file in enumerate(some):
        if left > 0:
            yield (sample := read(file, max(left // (len(some) - at), 1)))
            left -= sample.size


def _first_sample(file: File, reading: Reading, size: int) -> Sample:
    if reading.format == "lines" and binary_format(file):
        return Sample(file, reading, refusal=f"{file.name}: this is not text.")
    return best_sample(file, reading, size)


def _readable(samples: list[Sample]) -> list[Sample]:
    readable = [sample for sample in samples if not sample.refusal]
    errors = [error for s in samples for error in (s.refusal, *s.faults) if error]
    if errors and not any(sample.records for sample in readable):
        raise MrunError(f"no job was written, since no record can be read. {errors[0]}")
    return sorted(readable, key=lambda sample: sample.file)


def _one_table(samples: list[Sample]) -> list[Sample]:
    """Where files hold different tables, those of the main one."""
    headers = [frozenset(map(normalized, _names(sample))) for sample in samples]
    files = defaultdict(list)
    for sample, header in zip(samples, headers):
        files[header].append(sample.file)
    main = max(files, key=lambda header: (bool(header), weight(files[header])))
    if samples[0].reading.format not in ("json", "jsonl"):
        # An export may gain or lose a few columns over time.
        alike = (2 * len(header & main) > len(header | main) or not header for header in headers)
        return list(compress(samples, alike))
    # Objects of one kind may differ in most fields, and may be no table at all.
    if 2 * sum(bool(header & main) for header in headers) <= len(samples):
        return samples
    return list(compress(samples, (header & main or not header for header in headers)))


def _names(sample: Sample) -> list[str]:
    return list(sample.columns or (sample.layout.names if sample.layout else ()))


def _table(samples: list[Sample]) -> dict[str, Cells]:
    """The cells of all files, by column. It is empty unless all records are rows, or all lists."""
    if {kind for sample in samples for kind in sample.types} not in ({dict}, {list}, set()):
        return {}
    table: dict[str, Cells] = defaultdict(Cells)
    for sample in samples:
        names = _names(sample)
        # A header may spell a name in another way than an earlier file did.
        spare = sorted(table.keys() - names) if sample.reading.format in _OF_TEXT else []
        for name in names:
            same = [] if name in table else matches(name, spare)
            table[spare[same[0]] if same else name].add(sample.columns.get(name, Cells()))
    return table


def _columns(samples: list[Sample], table: dict[str, Cells], rows: int) -> list[Column]:
    commonest = set(sorted(table, key=lambda name: -table[name].count)[:_MOST_COLUMNS])
    table = {name: cells for name, cells in table.items() if name in commonest}
    if samples[0].reading.format not in _OF_TEXT:
        return [columns.of_values(name, cells, rows) for name, cells in table.items()]
    # Numbers are most in doubt between semicolons, so one such file decides.
    separators = {sample.layout.separator for sample in samples if sample.layout}
    found = columns.of_texts(table, rows, ";" if ";" in separators else ",")
    # A file with no rows must have the required columns too.
    headers = {frozenset(map(normalized, names)) for s in samples if (names := _names(s))}
    return [
        column._replace(optional=True)
        if any(normalized(column.name) not in header for header in headers)
        else column
        for column in found
    ]


def _unproven(column: Column, format: str, every_file: bool) -> Column:
    """The column with a type that reads whatever the rows that were not read may hold."""
    kind = str if format in _OF_TEXT else object
    seen = None if column.kind is kind else column.kind
    optional = column.optional or not every_file or format not in _OF_TEXT
    return column._replace(kind=kind, optional=optional, seen=seen)


def _encoding(samples: list[Sample]) -> str | dict[str, str]:
    by_glob = {
        globs.exactly(sample.file.name): str(sample.reading.encoding)
        for sample in samples
        if sample.reading.encoding != "utf-8"
    }
    others = [sample for sample in samples if sample.reading.encoding == "utf-8"]
    encoding, *more = set(by_glob.values()) or {"utf-8"}
    # Files of plain ASCII are read alike by UTF-8 and by an encoding that extends ASCII.
    suits_others = "a".encode(encoding) == b"a" and not any(s.utf8_lead for s in others)
    return encoding if not by_glob or (not more and (suits_others or not others)) else by_glob


def _dialect(samples: list[Sample], found: list[Column]) -> dict[str, Any]:
    dialect: dict[str, Any] = {}
    layouts = [sample.layout for sample in samples if sample.layout and sample.layout.names]
    separators = Counter(layout.separator for layout in layouts)
    if len(separators) == 1 and NO_SEPARATOR not in separators:
        dialect["separator"] = layouts[0].separator
    if layouts and not any(layout.quote for layout in layouts):
        dialect["quote"] = None
    for sample in sorted(samples, key=lambda sample: sample.file.size):
        dialect |= sample.reading.dialect or {}
    return dialect | dict(column.style for column in found if column.style)


def _guesses(samples: list[Sample]) -> list[str]:
    guesses = []
    for reading in (sample.reading for sample in samples):
        guesses += ["ENCODING"] * (reading.encoding != "utf-8")
        guesses += ["which row is the header"] * bool(reading.columns)
        guesses += [f'"{key}" in DIALECT' for key in reading.dialect or ()]
    return list(dict.fromkeys(guesses))
