"""A night's rotation of 14 logs, beside a first run on the same logs."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from functools import partial
from itertools import count

from benchmarks import real
from benchmarks.datasets import DATASETS
from benchmarks.project import Project, workload
from benchmarks.suite import Options, Table, duration
from benchmarks.update import run_mapping, settle

_LOGS = 14
_LINES_A_DAY = 200_000

Day = Callable[[int], bytes]  # The log of the day with this number.


def rotate(project: Project, content: bytes) -> None:
    """As logrotate does with `compress` and `delaycompress`. The new log has a whole day in it."""
    stem = project.inputs[0].with_name("access.log")
    stem.with_name(f"access.log.{_LOGS - 1}.gz").unlink(missing_ok=True)
    for number in range(_LOGS - 2, 1, -1):
        if (log := stem.with_name(f"access.log.{number}.gz")).exists():
            log.rename(stem.with_name(f"access.log.{number + 1}.gz"))
    if (log := stem.with_name("access.log.1")).exists():
        stem.with_name("access.log.2.gz").write_bytes(gzip.compress(log.read_bytes(), 1))
    if stem.exists():
        stem.rename(log)
    stem.write_bytes(content)


def measure(options: Options, case: AbstractContextManager[Project], day: Day) -> list[str]:
    with case as project:
        for path in project.inputs:
            path.unlink()
        days = map(day, count(1))
        for _ in range(_LOGS):
            rotate(project, next(days))

        def night() -> float:
            settle(project)
            rotate(project, next(days))
            return run_mapping(project, 1)

        rotated, first = options.medians(night, project.first_run, at_least=2)
    return [duration(rotated), duration(first), f"{first / rotated:.1f}"]


def run(options: Options) -> Iterator[Table]:
    header = ["Job", "A night", "First run", "Times faster"]
    table, lines = Table("Rotation of 14 logs (goal: 7)", header), int(_LINES_A_DAY * options.scale)
    day = partial(DATASETS["logs"].records, 0, lines)
    table.add("logs", *measure(options, workload("rotated", options.scale), day))
    if real.available():
        table.add("access_log", *measure(options, real.project(), partial(real.log, lines // 2)))
    yield table
