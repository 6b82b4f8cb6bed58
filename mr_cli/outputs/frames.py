"""The results of a job without `reduce_table` as a frame, with the columns of its Parquet file."""

from typing import Any

import polars as pl

from mr_cli.base.errors import MrunError
from mr_cli.outputs import tabular
from mr_cli.outputs.json_text import line
from mr_cli.outputs.kinds import NULL, MisfitError, kind_of, polars_type, series_of
from mr_cli.outputs.plain import converted, plain
from mr_cli.store.results import Snapshot


def frame_of_results(results: Snapshot, pairs: list[tuple[Any, Any]], table: str) -> pl.DataFrame:
    keys = [list(key) if isinstance(key, tuple) else key for key, _ in pairs]
    lines = [line(key, None, True) for key, _ in pairs]  # For naming keys in errors.
    span = tabular.spans(keys, lines, results.key_columns).get(table, slice(0))
    keys, lines = tabular.own_keys(keys[span], table), lines[span]
    values = tabular.with_fields([value for _, value in pairs[span]])
    key_names = tabular.key_names_of(results.key_columns, table)
    stated = dict(results.columns.get(table, ()))
    header = tabular.header_of(keys, values, key_names == ())
    header = header if keys else tabular.empty_header(key_names, stated)
    columns = {}
    for name, cells in zip(header.checked_names(key_names), tabular.cells_of(keys, values, header)):
        cells = converted(name, cells, lines, plain)
        try:
            kind = kind_of(cells)
            kind = stated.get(name, NULL) if kind == NULL else kind
            columns[name] = series_of(name, cells, polars_type(kind, 0))
        except MisfitError as error:
            raise MrunError(f"the column {name!r} has no one type: {error}") from None
    return pl.DataFrame(columns)
