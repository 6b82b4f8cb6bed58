"""A night's rotation of 14 logs, beside a first run on the same logs."""

import gzip
from collections.abc import Iterator
from itertools import count

from benchmarks.datasets import DATASETS
from benchmarks.project import Project, workload
from benchmarks.suite import Options, Table, duration
from benchmarks.update import run_mapping, settle

_LOGS = 14
_LINES_A_DAY = 200_000


def rotate(project: Project, day: int) -> None:
    """As logrotate does with `compress` and `delaycompress`. The new log has a whole day in it."""
    folder = project.inputs[0].parent
    (folder / f"app.log.{_LOGS - 1}.gz").unlink(missing_ok=True)
    for number in range(_LOGS - 2, 1, -1):
        if (log := folder / f"app.log.{number}.gz").exists():
            log.rename(folder / f"app.log.{number + 1}.gz")
    if (log := folder / "app.log.1").exists():
        (folder / "app.log.2.gz").write_bytes(gzip.compress(log.read_bytes(), 1))
    if (log := folder / "app.log").exists():
        log.rename(folder / "app.log.1")
    log.write_bytes(DATASETS["logs"].records(0, int(_LINES_A_DAY * project.scale), day))


def run(options: Options) -> Iterator[Table]:
    table = Table("Rotation of 14 logs", ["A night", "First run", "Times faster", "Goal"])
    with workload("rotated", options.scale) as project:
        for path in project.inputs:
            path.unlink()
        days = count(1)
        for _ in range(_LOGS):
            rotate(project, next(days))

        def night() -> float:
            settle(project)
            rotate(project, next(days))
            return run_mapping(project, 1)

        rotated, first = options.medians(night, project.first_run, at_least=3)
    table.add(duration(rotated), duration(first), f"{first / rotated:.1f}", "≥ 7")
    yield table
