"""The real daemon: how soon a change shows in the results, and what it uses meanwhile."""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path
from statistics import median

import orjson
import psutil

from benchmarks.processes import Background, background
from benchmarks.project import Project, append, workload
from benchmarks.suite import Options, Table, duration, megabytes

ROUNDS = 21
PAUSE = 0.2  # Between changes, so that each finds the daemon at rest.
IDLE_SECONDS = 20


@contextmanager
def watching(project: Project) -> Iterator[Background]:
    """The daemon after its first run. What it leaves must agree with the Pool script."""
    with background(project.command("watch", "--json"), project.root) as daemon:
        daemon.until(lambda: b'"digest"' in daemon.log.read_bytes())
        os.sync()
        yield daemon
    project.peer("pool")


def latency(daemon: Background, result: Path, change: Callable[[], None]) -> float:
    """Seconds from a change until another file stands in the place of `result`."""

    def version() -> tuple[int, int] | None:
        with suppress(FileNotFoundError):
            status = result.stat()
            return status.st_ino, status.st_mtime_ns
        return None

    before = version()
    start = time.perf_counter()
    change()
    daemon.until(lambda: version() != before, seconds=60)
    return time.perf_counter() - start


def new_record(project: Project, daemon: Background, name: str, number: int) -> float:
    """Write a document that is the heaviest of its type so far, and return the latency."""
    types = [{"type": {"name": "type-0"}}]
    content = orjson.dumps({"name": name, "height": 1, "weight": 10_000 + number, "types": types})
    write = partial(project.put, project.inputs[0].with_name(f"{name}.json"), content)
    return latency(daemon, project.root / "fs/result/docs/type-0.json", write)


def new_line(project: Project, daemon: Background, number: int) -> float:
    log = project.inputs[0]
    write = partial(append, log, project.new_lines(log, 1))
    return latency(daemon, project.root / "fs/result/logs.jsonl", write)


def spread(options: Options, measure: Callable[[int], float]) -> tuple[str, str]:
    """The median and the worst of a latency."""
    readings = []
    for number in range(ROUNDS * options.repeat):
        time.sleep(PAUSE)
        readings.append(measure(number))
    return duration(median(readings)), duration(max(readings))


def cpu_seconds(daemon: Background) -> float:
    return sum(daemon.measure(lambda process: sum(process.cpu_times()[:4])))


def store_size(project: Project) -> int:
    size = 0
    for parent, _, names in os.walk(project.root / "fs/reduce" / project.name / ".store"):
        for name in names:
            with suppress(FileNotFoundError):  # Compaction may be under way.
                size += Path(parent, name).stat().st_size
    return size


def responsiveness(options: Options) -> Table:
    table = Table("Watch", ["Measure", "Typical", "Worst", "Goal"])
    if options.wants("docs"):
        with workload("docs", options.scale / 4) as project, watching(project) as daemon:
            figures = spread(options, lambda n: new_record(project, daemon, f"new-{n}", n))
            table.add(f"a new file among {len(project.inputs):,}", *figures, "≤ 60 ms")
            time.sleep(1)
            before = cpu_seconds(daemon)
            time.sleep(IDLE_SECONDS)
            share = (cpu_seconds(daemon) - before) / IDLE_SECONDS
            table.add(f"share of a core over {IDLE_SECONDS} idle s", f"{share:.2%}", "", "< 1%")
    if options.wants("logs"):
        with workload("logs", options.scale) as project:
            log, *others = project.inputs
            for other in others:
                other.unlink()
            with watching(project) as daemon:
                figures = spread(options, partial(new_line, project, daemon))
            table.add(f"a line appended to {megabytes(log.stat().st_size)}", *figures, "≤ 200 ms")
    return table


def endurance(options: Options) -> Table:
    header = ["Updates", "Memory, all processes", "Open files", "Store"]
    table = Table("Watch over many updates (goal: flat)", header)
    marks = {round(options.updates * share) for share in (0.1, 0.25, 0.5, 0.75, 1)}
    with workload("docs", options.scale / 4) as project, watching(project) as daemon:
        for number in range(1, options.updates + 1):
            # The same few files over and over, so that any growth is a leak.
            new_record(project, daemon, f"new-{number % 10}", number)
            if number in marks:
                time.sleep(PAUSE)
                memory = sum(daemon.measure(lambda process: process.memory_info().rss))
                files = sum(daemon.measure(psutil.Process.num_fds))
                store = store_size(project)
                table.add(f"{number:,}", megabytes(memory), str(files), megabytes(store))
    return table


def run(options: Options) -> Iterator[Table]:
    if options.wants("docs") or options.wants("logs"):
        yield responsiveness(options)
    if options.wants("endurance"):
        yield endurance(options)
