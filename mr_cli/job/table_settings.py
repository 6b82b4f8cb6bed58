"""Checking what is particular to a table job, and telling its author what to change."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from mr_cli.base.errors import UsageError
from mr_cli.formats import MANY_RECORDS
from mr_cli.protocol.job import Settings


def expressions(namespace: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Those of `combine` and `reduce` that are Polars expressions, and not functions."""
    if find_spec("polars") is None:
        raise UsageError(
            "map_table needs Polars. Run `pip install polars`, or install mrun with its tables"
            " extra: `pip install '.[tables]'` in its checkout."
        )
    from polars import Expr

    found = {}
    for name in ("combine", "reduce"):
        if (given := namespace.get(name)) is not None and not callable(given):
            found[name] = list(given) if isinstance(given, list | tuple) else [given]
            if not found[name] or not all(isinstance(item, Expr) for item in found[name]):
                raise UsageError(
                    f'{name} is a Polars expression such as pl.sum("bytes"), a list of them, or a'
                    f" function, not {given!r}"
                )
    if "combine" in found and namespace.get("unreduce") is not None:
        raise UsageError("unreduce needs combine to be a function. Remove unreduce.")
    return found


def check(settings: Settings) -> None:
    if not settings.key_columns or not isinstance(settings.key_columns, tuple):
        raise UsageError(
            'map_table needs KEY_COLUMNS to list the columns that are the key, as in ["day"].'
        )
    if not settings.after and settings.format not in MANY_RECORDS:
        raise UsageError(f"map_table needs FORMAT to be one of {', '.join(MANY_RECORDS)}.")
    if settings.concurrency:
        raise UsageError(
            "CONCURRENCY is for map. In map_table, give a column to a @memo(batch=N) function."
        )
