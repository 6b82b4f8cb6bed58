"""Reads a split straight into a frame. Anything unusual is left to `formats.Reader`."""

from contextlib import suppress
from typing import Any

import polars as pl

from mr_cli.formats.documents import FAILURES
from mr_cli.formats.fields import Fields
from mr_cli.formats.frames.columns import FIXED_TYPES, column_of, frame_of
from mr_cli.formats.json_lines import value_start
from mr_cli.formats.model import BadFileError, Reading, Split
from mr_cli.formats.names import encoding_of
from mr_cli.formats.optional import unwrap
from mr_cli.formats.signatures import kind_of
from mr_cli.formats.text import Decoder, chunks
from mr_cli.store.columns import table_of

# After one of these, `formats.Reader` reads the split, and says what is wrong on which line.
_DOUBTS = (BadFileError, OSError, pl.exceptions.PolarsError, pl.exceptions.PanicException)
_JSON_CHUNK = 1 << 18  # Its values are still in the processor's cache when they become columns.


class FrameReader:
    def __init__(self, reading: Reading) -> None:
        self._reading = reading
        if reading.format == "csv":
            from mr_cli.formats.frames.csv import CsvFrames

            self._csv = CsvFrames(reading)
        elif reading.format == "jsonl" and reading.columns:
            self._fields = Fields(reading.columns, lines=True)

    def clean(self, name: str, data: bytes, split: Split | None) -> pl.DataFrame | None:
        """What `Reader.records` gives for these arguments, as a frame. None if that is in doubt."""
        format, part = self._reading.format, split if split and not split.whole else None
        with suppress(*_DOUBTS):
            if format == "parquet" and part and data:
                from mr_cli.formats.frames import parquet

                return parquet.frame(data, dict(part.context[0]), self._reading.columns)
            if format not in ("csv", "jsonl", "lines") or (not split and kind_of(data)):
                return None
            if not part:
                data = Decoder(self._reading, encoding_of(name, self._reading)).utf8(data)
            if format == "lines":
                return self._of_lines(data)
            if format == "jsonl":
                return self._of_json(data)
            return self._csv.part(data, part.context) if part else self._csv.whole(data)
        return None

    def of_records(self, records: list[Any]) -> pl.DataFrame:
        if self._reading.format == "lines":
            return column_of("line", records, str).to_frame()
        return frame_of(records, self._reading.columns)

    def _of_lines(self, data: bytes) -> pl.DataFrame | None:
        if not data or self._reading.record_start is not None or b"\r" in data:
            return None
        text = pl.Series("line", [data.removesuffix(b"\n")]).cast(pl.String)
        return text.str.split("\n").explode().to_frame()

    def _of_json(self, data: bytes) -> pl.DataFrame | None:
        """msgspec is quicker than Polars' own reader, which also takes a wrong type for null."""
        if not (columns := self._reading.columns):
            return None
        fixed = all(unwrap(declared)[0] in FIXED_TYPES for declared in columns.values())
        pieces = []
        for chunk in chunks(data, value_start, _JSON_CHUNK) if fixed and data else [data]:
            try:
                cells = self._fields.columns(chunk)
            except FAILURES:
                return None
            pieces.append([column_of(name, cells[name], columns[name]) for name in columns])
        return table_of([pl.concat(column, rechunk=True) for column in zip(*pieces)])
