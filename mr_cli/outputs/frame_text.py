"""A frame as JSON or CSV, spelt as the results of any job are, but a column at a time."""

from collections.abc import Iterator
from io import BytesIO

import polars as pl

from mr_cli.outputs.csv import HARMLESS, SIGNED, quoted
from mr_cli.outputs.json_text import dumps
from mr_cli.store.columns import decimal_texts, listed

_ROWS_AT_ONCE = 1 << 16


def json_lines(frame: pl.DataFrame) -> Iterator[bytes]:
    """An object for each row."""
    for rows in frame.iter_slices(_ROWS_AT_ONCE):
        pieces: list[pl.Expr] = []
        for at, column in enumerate(rows):
            pieces.append(pl.lit(f"{',' if at else '{'}{dumps(column.name, True).decode()}:"))
            pieces.append(pl.lit(_json(column).fill_null("null")))
        yield _lines(pl.concat_str(*pieces, pl.lit("}")))


def json_array(frame: pl.DataFrame) -> bytes:
    return b"[%b]" % b"".join(json_lines(frame))[:-1].replace(b"\n", b",")


def csv_text(frame: pl.DataFrame) -> Iterator[bytes]:
    yield f"{','.join(map(quoted, frame.columns))}\n".encode()
    # Readers pass over a blank line, which is what a row of one empty cell would be.
    empty = '""' if frame.width == 1 else ""
    for rows in frame.iter_slices(_ROWS_AT_ONCE):
        cells = [pl.lit(_csv(column).fill_null("")) for column in rows]
        yield _lines(pl.concat_str(cells, separator=",").replace("", empty))


def _lines(texts: pl.Expr) -> bytes:
    file = BytesIO()
    pl.select(texts).write_csv(file, include_header=False, quote_style="never")
    return file.getvalue()


def _json(column: pl.Series) -> pl.Series:
    dtype = column.dtype
    if dtype.is_decimal():
        return decimal_texts(column)
    if dtype.is_integer() or dtype in (pl.Boolean, pl.Null):
        return column.cast(pl.String)
    if dtype.is_float() and not column.is_infinite().any():
        return column.fill_nan(None).cast(pl.String)
    if dtype in (pl.Date, pl.Datetime):
        return '"' + _iso(column) + '"'
    if dtype == pl.String:
        objects = column.alias("c").to_frame().to_struct().struct.json_encode()
        return objects.str.strip_prefix('{"c":').str.strip_suffix("}")
    texts = [None if cell is None else dumps(cell, True).decode() for cell in listed(column)]
    return pl.Series(texts, dtype=pl.String)


def _iso(column: pl.Series) -> pl.Series:
    """As Python's `isoformat`."""
    if not isinstance(column.dtype, pl.Datetime):
        return column.cast(pl.String)
    fraction = "%.9f" if column.dtype.time_unit == "ns" else "%.6f"
    zone = "%:z" if column.dtype.time_zone else ""
    texts = column.dt.to_string(f"%Y-%m-%dT%H:%M:%S{fraction}{zone}")
    return texts.str.replace(r"(?:\.0+|(\.\d{6})000)([-+]|$)", "${1}${2}")


def _csv(column: pl.Series) -> pl.Series:
    if column.dtype in (pl.Date, pl.Datetime):
        return _iso(column)
    if column.dtype != pl.String:
        texts = _json(column)
        if column.dtype.is_numeric() or column.dtype.is_nested():
            column = texts.str.strip_chars('"')  # Infinity is text in JSON.
        elif column.dtype in (pl.Boolean, pl.Null):
            return texts
        else:
            column = texts.str.json_decode(pl.String)
    text = pl.lit(column)
    # A spreadsheet would evaluate such text.
    risky = text.str.contains(f"^{SIGNED}") & ~text.str.contains(f"^(?-u:{HARMLESS})$")
    text = pl.when(risky).then("'" + text).otherwise(text)
    enclosed = '"' + text.str.replace_all('"', '""', literal=True) + '"'
    return pl.select(pl.when(text.str.contains(r'[,"\r\n]')).then(enclosed).otherwise(text))[:, 0]
