"""Table jobs, beside DuckDB and Polars, which scan everything on every run."""

import os
import re
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from statistics import geometric_mean, median

import click
import polars as pl
from polars.testing import assert_frame_equal

from benchmarks import table_peers
from benchmarks.datasets import generated
from benchmarks.processes import background, timed
from benchmarks.project import Project, append, scratch
from benchmarks.suite import Options, Table, duration, megabytes
from benchmarks.watch import PAUSE, latency

JOBS = Path(__file__).parent / "table_jobs"
DATASETS = {"logs": "logs", "orders": "orders", "words": "words", "spend": "orders"}
APPENDED_LINES = 100
UPDATES = 5


def run(options: Options) -> Iterator[Table]:
    header = ["Workload", "mrun", *table_peers.PEERS, "mrun / DuckDB", "Largest process"]
    text = Table(
        "Table jobs: first run (goal: a mean of at most 1.25, none above 2, 600 MB)", header
    )
    parquet = Table("The same on Parquet (goal: a mean of at most 1.5)", header)
    updates = Table(
        f"{APPENDED_LINES} lines appended (goal: a mean of 6, 25 for logs under `watch`, and with"
        " `combine` a growth of at most 1.5)",
        ["Workload", "Update", "DuckDB / update", "DuckDB / `watch`", "Growth from a tenth"],
    )
    ratios: list[list[float]] = []
    for name in options.chosen(DATASETS):
        with _workload(name, options.scale / 10) as project:
            project.first_run()
            smaller = _update(project)
        with _workload(name, options.scale) as project:
            first, duckdb = _first_run(options, project, text)
            update, watched = _update(project), _watched(project)
            _peer(project, "DuckDB")  # To check the updated results.
        figures = (
            f"{ratio:.1f}" for ratio in (duckdb / update, duckdb / watched, update / smaller)
        )
        updates.add(name, duration(update), *figures)
        with _workload(name, options.scale, parquet=True) as project:
            on_parquet, its_duckdb = _first_run(options, project, parquet)
        ratios.append([first / duckdb, on_parquet / its_duckdb, duckdb / update])
    if len(ratios) > 1:
        means = [f"{geometric_mean(column):.2f}" for column in zip(*ratios)]
        text.add("geometric mean", "", "", "", means[0])
        parquet.add("geometric mean", "", "", "", means[1])
        updates.add("geometric mean", "", means[2])
    yield from (text, parquet, updates)


@contextmanager
def _workload(name: str, scale: float, parquet: bool = False) -> Iterator[Project]:
    dataset = DATASETS[name]
    inputs = generated(dataset, scale)
    click.echo(f"Running {name}{' on Parquet' * parquet} at scale {scale:g}", err=True)
    inputs = _as_parquet(inputs) if parquet else inputs
    with scratch(JOBS / f"{name}.py", inputs, dataset, scale) as project:
        if parquet:
            source = re.sub(r"\*\.\w+", "*.parquet", project.job.read_text())
            project.job.write_text(re.sub("FORMAT = .*", 'FORMAT = "parquet"', source))
        yield project


def _as_parquet(inputs: Path) -> Path:
    """The same records, in at most 100 files, since Parquet is not for small ones."""
    folder, paths = inputs.with_name(f"{inputs.name}-parquet"), sorted(inputs.iterdir())
    if not folder.exists():
        scan = {".csv": pl.scan_csv, ".jsonl": pl.scan_ndjson, ".txt": pl.scan_lines}
        size = -(-len(paths) // 100)
        with tempfile.TemporaryDirectory(dir=inputs.parent) as temporary:
            (staged := Path(temporary, "staged")).mkdir()
            for at in range(0, len(paths), size):
                rows = scan[paths[0].suffix](paths[at : at + size])  # type: ignore[operator]
                rows.sink_parquet(staged / f"{at:07}.parquet")
            staged.rename(folder)
    return folder


def _first_run(options: Options, project: Project, table: Table) -> tuple[float, float]:
    """Add a row to the table, and return the seconds of mrun and of DuckDB."""
    peak = largest_process(project)
    peers = (partial(_peer, project, peer) for peer in table_peers.PEERS)
    times = options.medians(project.first_run, *peers)
    table.add(project.name, *map(duration, times), f"{times[0] / times[1]:.2f}", megabytes(peak))
    return times[0], times[1]


def largest_process(project: Project) -> float:
    peak = 0.0
    with background(project.command("run"), project.root) as running:
        while running.process.poll() is None:
            peak = max([peak, *running.measure(lambda process: process.memory_info().rss)])
            time.sleep(0.01)
    return peak


def _peer(project: Project, name: str) -> float:
    """Run a peer, check that it agrees with mrun's latest run, and return the seconds."""
    glob, output = project.inputs[0].with_stem("*"), project.root / "peer.jsonl"
    command = [sys.executable, table_peers.__file__, name, project.name, str(glob), str(output)]
    project.warm()
    seconds, _ = timed(command, project.root)
    ours = pl.read_ndjson(project.root / f"fs/result/{project.name}.jsonl").unnest("value")
    theirs = pl.read_ndjson(output).unnest("value")
    # Floats are summed in another order.
    assert_frame_equal(ours, theirs, check_dtypes=False, rel_tol=1e-12)
    return seconds


def _append(project: Project) -> partial[None]:
    return partial(
        append, project.inputs[-1], project.new_lines(project.inputs[-1], APPENDED_LINES)
    )


def _update(project: Project) -> float:
    readings = []
    for _ in range(UPDATES):
        _append(project)()
        readings.append(project.run())
    return median(readings)


def _watched(project: Project) -> float:
    result, readings = project.root / f"fs/result/{project.name}.jsonl", []
    with background(project.command("watch", "--json"), project.root) as daemon:
        daemon.until(lambda: b'"digest"' in daemon.log.read_bytes())
        for _ in range(UPDATES):
            os.sync()
            time.sleep(PAUSE)
            readings.append(latency(daemon, result, _append(project)))
    return median(readings)
