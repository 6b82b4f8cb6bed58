"""A scratch project, in which mrun and its peers run one job on the same inputs."""

import csv
import itertools
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import click
import orjson

from benchmarks import peers
from benchmarks.datasets import DATASETS, generated
from benchmarks.processes import Command, program, timed
from mr_cli.base.stamps import file_digest

JOBS = Path(__file__).parent / "jobs"
# The workloads that are another job with one more setting: that job, and the line to add to it.
VARIANTS = {
    "archive": ("logs", 'INPUT = "archive/*.jsonl.gz"'),
    "rotated": ("logs", 'INPUT = "logs/access.log*"'),
    "logs_columns": ("logs", 'COLUMNS = {"path": str, "bytes": int}'),
    "docs_columns": ("docs", "COLUMNS = dict(name=str, height=int, weight=int, types=list)"),
    "many_results": ("many_keys", 'OUTPUT = "files"'),
    "many_rows": ("many_keys", 'OUTPUT = "sqlite"'),
}


def visible_files(folder: Path) -> dict[str, bytes]:
    """The bytes of each file under `folder` that is not hidden, by relative path."""
    names = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    return {str(n): (folder / n).read_bytes() for n in names if "/." not in f"/{n}"}


def parsed_results(folder: Path) -> dict[str, list[Any]]:
    """Results as values, since programs may space JSON and end lines as they like."""
    return {
        name: list(csv.reader(data.decode().splitlines()))
        if name.endswith(".csv")
        else list(map(orjson.loads, data.splitlines()))
        if name.endswith(".jsonl")
        else [orjson.loads(data)]
        for name, data in visible_files(folder).items()
    }


class Project:
    def __init__(self, root: Path, job: str, dataset: str, scale: float) -> None:
        self.root = root
        self.name = job
        self.job = root / "jobs" / f"{job}.py"
        self.dataset = dataset
        self.scale = scale
        self.inputs = sorted((root / "fs_map" / dataset).iterdir())
        self.report: dict[str, Any] = {}
        self._editions = itertools.count(1)

    def command(self, verb: str, *options: str) -> Command:
        return [program("mrun"), verb, self.job, *options]

    def run(self, *options: str) -> float:
        """Run the job, keep its report, and return the seconds."""
        seconds, output = timed(self.command("run", "--json", *options), self.root)
        self.report = orjson.loads(output.splitlines()[-1])
        return seconds

    def forget(self) -> None:
        if (self.root / "fs").exists():
            shutil.rmtree(self.root / "fs")

    def first_run(self, *options: str) -> float:
        self.forget()
        self.warm()
        return self.run(*options)

    def warm(self) -> None:
        """Read the inputs, or the first program to run might pay for bringing them from disk."""
        for path in (self.root / "fs_map").rglob("*"):
            if path.is_file():
                file_digest(str(path))

    def peer(self, name: str, *options: str) -> float:
        """Run a peer, check that it agrees with mrun's latest run, and return the seconds."""
        with tempfile.TemporaryDirectory(dir=self.root) as output:
            arguments: Command = [name, self.job, self.root / "fs_map", output, *options]
            self.warm()
            seconds, _ = timed([sys.executable, peers.__file__, *arguments], self.root)
            if parsed_results(Path(output)) != parsed_results(self.root / "fs/result"):
                raise click.ClickException(f"{self.name}: mrun and {name} disagree")
        return seconds

    def put(self, path: Path, content: bytes) -> None:
        """Make an input appear whole, at one moment."""
        staged = self.root / "staged"
        staged.write_bytes(content)
        staged.replace(path)

    def replace(self, path: Path, edition: int | None = None) -> None:
        """Give an input other generated content: by default, some that it never had."""
        edition = next(self._editions) if edition is None else edition
        self.put(path, DATASETS[self.dataset].content(int(path.stem), self.scale, edition))

    def new_lines(self, path: Path, count: int) -> bytes:
        return DATASETS[self.dataset].records(int(path.stem), count, next(self._editions))


def append(path: Path, content: bytes) -> None:
    with path.open("ab") as file:
        file.write(content)


@contextmanager
def scratch(job: Path, inputs: Path, dataset: str, scale: float = 1) -> Iterator[Project]:
    """A project with copies of a job's folder and of its inputs, free to be changed."""
    with tempfile.TemporaryDirectory(prefix="mrun-benchmark-") as folder:
        root = Path(folder).resolve()
        shutil.copytree(job.parent, root / "jobs")
        shutil.copytree(inputs, root / "fs_map" / dataset, copy_function=shutil.copyfile)
        yield Project(root, job.stem, dataset, scale)


@contextmanager
def job_file(name: str) -> Iterator[Path]:
    """A job of `benchmarks/jobs/`, or one of the `VARIANTS` in a temporary folder."""
    if name not in VARIANTS:
        yield JOBS / f"{name}.py"
        return
    base, setting = VARIANTS[name]
    with tempfile.TemporaryDirectory(prefix="mrun-benchmark-") as folder:
        path = Path(folder, f"{name}.py")
        path.write_text(f"{(JOBS / f'{base}.py').read_text()}\n\n{setting}\n")
        yield path


@contextmanager
def workload(name: str, scale: float) -> Iterator[Project]:
    """A project for a `job_file`, on the data set that its `INPUT` names."""
    with job_file(name) as path:
        job = peers.load(path)
        dataset = (peers.earlier(job) if job.AFTER else job).INPUT.partition("/")[0]
        inputs = generated(dataset, scale)
        click.echo(f"Running {name} at scale {scale:g}", err=True)
        with scratch(path, inputs, dataset, scale) as project:
            yield project
