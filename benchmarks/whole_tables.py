"""`reduce_table` on a year of daily files, beside DuckDB, which does it all again each night."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import median

import click
import polars as pl

from benchmarks import table_peers
from benchmarks.datasets import generated
from benchmarks.processes import program, timed
from benchmarks.project import Project, scratch
from benchmarks.suite import Options, Table, duration, megabytes
from benchmarks.tables import JOBS, largest_process

NIGHTS = 5
FEWEST_DAYS = 20  # So that a night corrects two whole weeks.


def run(options: Options) -> Iterator[Table]:
    table = Table("Whole tables", ["Measure", "mrun", "DuckDB", "Figure", "Goal"])
    with _year(max(options.scale / 10, FEWEST_DAYS / 365)) as project:
        project.first_run()
        early = median(_night(project) for _ in range(NIGHTS))
    with _year(options.scale) as project:
        peak = largest_process(project)
        first, rerun = options.medians(project.first_run, partial(_latest_in_duckdb, project))
        store, inputs = (_size(project.root / name) for name in ("fs/reduce", "fs_map"))
        night = median(_night(project) for _ in range(NIGHTS))
        _latest_in_duckdb(project)  # To check the updated results.
        redone, joined = options.medians(
            partial(_with_new_regions, project), partial(_regions_in_duckdb, project), at_least=2
        )
        chained = median(_night(project, "regions") for _ in range(NIGHTS))
        _regions_in_duckdb(project)
    for measure, ours, theirs, figure, goal in [
        ("First run / DuckDB", first, rerun, first / rerun, "at most 1.0"),
        ("DuckDB / a night", night, rerun, rerun / night, "at least 10"),
        ("A new look-up table / DuckDB", redone, joined, redone / joined, "at most 2"),
    ]:
        table.add(measure, duration(ours), duration(theirs), f"{figure:.2f}", goal)
    table.add("A night / one with a tenth of the days", "", "", f"{night / early:.2f}", "about 1")
    table.add("A chained sum adds to a night", duration(chained - night), "", "", "at most 0.5 s")
    table.add("Store / inputs", megabytes(store), "", f"{store / inputs:.2f}", "at most 0.6")
    table.add("Largest process", megabytes(peak), "", "", "at most 600 MB")
    yield table


@contextmanager
def _year(scale: float) -> Iterator[Project]:
    click.echo(f"Running latest at scale {scale:g}", err=True)
    with scratch(JOBS / "latest.py", generated("versions", scale), "versions", scale) as project:
        yield project


def _night(project: Project, job: str = "latest") -> float:
    """Add the next day's file, and return the seconds of the update."""
    project.inputs.append(project.inputs[-1].with_stem(f"{len(project.inputs):07}"))
    project.replace(project.inputs[-1], edition=0)
    return timed([program("mrun"), job], project.root)[0]


def _with_new_regions(project: Project) -> float:
    numbers = pl.int_range(100_000)
    pl.select(
        customer="customer-" + numbers.cast(pl.String).str.zfill(7),
        region=(numbers % 50).shuffle(),
    ).write_parquet(project.root / "regions.parquet")
    return timed([program("mrun"), "regions"], project.root)[0]


def _duckdb(project: Project, *arguments: str) -> float:
    return timed([sys.executable, table_peers.__file__, "whole", *arguments], project.root)[0]


def _latest_in_duckdb(project: Project) -> float:
    seconds = _duckdb(project, "latest", "fs_map/versions/*.csv", "peer")
    ours, theirs = (
        {day.name: _digest(day) for day in (project.root / folder).iterdir()}
        for folder in ("fs/result/latest", "peer")
    )
    if ours != theirs:
        raise click.ClickException("latest: mrun and DuckDB disagree")
    return seconds


def _regions_in_duckdb(project: Project) -> float:
    seconds = _duckdb(project, "regions", "fs/result/latest/*/*.parquet", "peer.csv")
    if (project.root / "peer.csv").read_text() != (
        project.root / "fs/result/regions.csv"
    ).read_text():
        raise click.ClickException("regions: mrun and DuckDB disagree")
    return seconds


def _digest(folder: Path) -> object:
    """Of the rows in any order."""
    return pl.read_parquet(folder / "*.parquet").hash_rows().sum()


def _size(folder: Path) -> int:
    return sum(path.stat().st_size for path in folder.rglob("*") if path.is_file())
