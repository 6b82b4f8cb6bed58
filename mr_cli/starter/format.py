"""Chooses the FORMAT of files with one ending: by their first bytes, their name, or a trial."""

from collections import Counter
from contextlib import suppress

from mr_cli import formats
from mr_cli.formats import Reading
from mr_cli.formats.model import BadFileError
from mr_cli.formats.text import Decoder
from mr_cli.starter.advice import best_sample
from mr_cli.starter.files import File, spread
from mr_cli.starter.sample import SPLIT_BYTES, Sample, read_sample

_TRIED_FILES = 8
_ODD_SHARE = 0.05  # Text has fewer NULs and bad bytes. Some exports leave a few.
_BY_KIND = {"parquet": "parquet", "workbook": "xlsx"}


def format_of(files: list[File]) -> str:
    tried = spread([file for file in files if file.size] or files, _TRIED_FILES)
    if binary := Counter(map(binary_format, tried)).most_common(1)[0][0]:
        return binary
    named = formats.format_meant(files[0].ending[1:])
    if named == "csv":
        return named
    as_lines = [read_sample(file, Reading("jsonl"), SPLIT_BYTES) for file in tried]
    if named == "json":
        return "jsonl" if any(s.records > max(1, len(s.faults)) for s in as_lines) else named
    if named == "jsonl":
        return "json" if all(sample.refusal for sample in as_lines) else named
    if all(sample.rows > len(sample.faults) and not sample.refusal for sample in as_lines):
        return "jsonl"
    as_tables = (best_sample(file, Reading("csv"), SPLIT_BYTES) for file in tried)
    return "csv" if all(map(_is_table, as_tables)) else "lines"


def binary_format(file: File) -> str | None:
    """The FORMAT for a file that is not text."""
    # A file that cannot be read is reported when its sample is taken.
    with suppress(BadFileError, OSError), file.opened() as content:
        if content.kind:
            return _BY_KIND.get(content.kind, "path")
        head = Decoder(Reading("lines"), "utf-8").utf8(content.peek(0, 2 * Decoder.HEAD))
        text = head.decode(errors="replace")
        if "\0" in text and text.count("\0") + text.count("\ufffd") > _ODD_SHARE * len(text):
            return "path"
    return None


def _is_table(sample: Sample) -> bool:
    """Whether text is surely a table. Prose and logs have commas too."""
    layout, guessed = sample.layout, sample.reading.dialect or sample.reading.columns
    if not layout or guessed or sample.refusal or sample.faults:
        return False
    return len(layout.names) > 1 and sample.rows > 1 and (layout.log or not layout.spaced)
