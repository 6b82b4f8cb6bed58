"""Checking what is particular to a table job, and telling its author what to change."""

from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

from mr_cli.base.errors import UsageError
from mr_cli.formats import MANY_RECORDS
from mr_cli.outputs import PART_OUTPUTS
from mr_cli.protocol.job import Settings


def expressions(namespace: Mapping[str, Any]) -> dict[str, list[Any]]:
    """Those of `combine` and `reduce` that are Polars expressions, and not functions."""
    parts = namespace.get("reduce_table") is not None
    for name in ("reduce", "combine", "unreduce") if parts else ():
        if namespace.get(name) is not None:
            raise UsageError(f"reduce_table gets all of a key's rows, so it takes no {name}.")
    if find_spec("polars") is None:
        from mr_cli.base.installing import needs

        raise UsageError(needs("reduce_table" if parts else "map_table", "polars", "tables"))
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


def check(settings: Settings, namespace: Mapping[str, Any]) -> None:
    function = "reduce_table" if settings.parts else "map_table"
    if not isinstance(settings.key_columns, tuple):
        raise UsageError(
            f'{function} needs KEY_COLUMNS to list the columns that are the key, as in ["day"].'
            " With [], all rows have one key."
        )
    if settings.parts and settings.output not in PART_OUTPUTS:
        raise UsageError(f"reduce_table needs OUTPUT to be one of {', '.join(PART_OUTPUTS)}.")
    if not settings.tables:
        return
    formats = [*MANY_RECORDS, *(["path"] if namespace.get("map_table") else [])]
    if not settings.after and settings.format not in formats:
        subject = "map_table" if "path" in formats else "a job without map or map_table"
        raise UsageError(f"{subject} needs FORMAT to be one of {', '.join(formats)}.")
    if settings.concurrency:
        raise UsageError(
            "CONCURRENCY is for map. In map_table, give a column to a @memo(batch=N) function."
        )
