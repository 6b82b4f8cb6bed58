"""What it costs to learn a job's reads from the kernel."""

import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.util import find_spec
from pathlib import Path

import click

from benchmarks import tables
from benchmarks.datasets import generated
from benchmarks.project import Project, scratch, workload
from benchmarks.suite import Options, Table, duration

UNRELATED_FILES = 100_000
FILES_IN_A_FOLDER = 20
ROUNDS = 5  # The differences are smaller than the spread of single runs.


def run(options: Options) -> Iterator[Table]:
    yield _against_no_kernel(options)
    if options.wants("unrelated"):
        yield _unrelated_files(options)


def _against_no_kernel(options: Options) -> Table:
    header = ["First run", "mrun", "`--no-kernel`", "Ratio", "Goal"]
    table = Table("Seeing what a job reads", header)

    def add(title: str, project: Project, goal: float) -> None:
        project.first_run()  # It fills the system's caches.
        blind = partial(project.first_run, "--no-kernel")
        ours, theirs = options.medians(project.first_run, blind, at_least=ROUNDS)
        table.add(title, duration(ours), duration(theirs), f"{ours / theirs:.2f}", f"{goal:.2f}")

    if options.wants("standard"):
        with workload("words", options.scale) as project:
            add("words, with the standard library", project, 1)
    if options.wants("table"):
        inputs = generated("logs", options.scale)
        with scratch(tables.JOBS / "logs.py", inputs, "logs", options.scale) as project:
            add("logs, as a table job", project, 1.05)
    if options.wants("torch") and not find_spec("torch"):
        click.echo("Leaving out torch, which is not installed", err=True)
    elif options.wants("torch"):
        with _importing("torch") as project:
            add("importing torch", project, 1.15)
    return table


def _unrelated_files(options: Options) -> Table:
    count = max(1, round(UNRELATED_FILES * options.scale))
    header = ["Run", f"Beside {count:,} files", "Alone", "Ratio"]
    table = Table("Unrelated files in the project (goal: 1)", header)
    with _importing("orjson") as crowded, _importing("orjson") as alone:
        for number in range(count):
            folder = crowded.root / "notes" / str(number // FILES_IN_A_FOLDER)
            folder.mkdir(parents=True, exist_ok=True)
            (folder / f"{number}.txt").touch()
        for title, measure in (("first", Project.first_run), ("no change", Project.run)):
            measures = partial(measure, crowded), partial(measure, alone)
            ours, theirs = options.medians(*measures, at_least=ROUNDS)
            table.add(title, duration(ours), duration(theirs), f"{ours / theirs:.2f}")
    return table


@contextmanager
def _importing(package: str) -> Iterator[Project]:
    """A project whose job does nothing but import the package."""
    with tempfile.TemporaryDirectory() as folder:
        job, record = Path(folder, "jobs/importing.py"), Path(folder, "inputs/0")
        for path in (job, record):
            path.parent.mkdir()
        job.write_text(f"import {package}\ndef map(name, data): return 'size', len(data)\n")
        record.write_text("one")
        with scratch(job, record.parent, "inputs") as project:
            yield project
