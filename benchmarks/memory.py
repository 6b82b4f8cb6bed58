"""What first runs take as the data grows: memory, disk, time and the coordinator's share."""

import os
import re
import resource
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import psutil

from benchmarks.first import WORKLOADS
from benchmarks.processes import background
from benchmarks.project import Project, workload
from benchmarks.suite import Options, Table, duration, megabytes
from benchmarks.watch import store_size

# Each job's scales: `tiny` makes 200,000 files, and `many_keys` 5 million keys.
CASES = {
    **{name: [1, 10] for name in WORKLOADS},
    "duplicates": [1],
    "tiny": [1],
    "many_keys": [5],
}


def peak_memory(process: psutil.Process) -> float:
    """Linux keeps a high-water mark. Elsewhere a peak between two readings is missed."""
    if sys.platform != "linux":
        return float(process.memory_info().rss)
    mark = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(mark[1]) * 1024 if mark else 0


def cpu_of_children() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def first_run(project: Project) -> tuple[float, float, float]:
    """Its seconds, the peak memory of its largest process, and the coordinator's share of CPU."""
    peak = serial = 0.0
    before = cpu_of_children()
    os.sync()
    start = time.perf_counter()
    with background(project.command("run", "-q"), project.root) as running:
        while running.process.poll() is None:
            peak = max([peak, *running.measure(peak_memory)])
            serial = max([serial, *running.measure(lambda one: sum(one.cpu_times()[:2]))[:1]])
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        if running.process.returncode:
            raise running.failure()
    return seconds, peak, serial / (cpu_of_children() - before)


def run(options: Options) -> Iterator[Table]:
    table = Table(
        "Growth (goals: at most 400 MB, 12 times as long on 10 times the data, and 5% serial)",
        [
            *("Job", "Scale", "Largest process", "Store / inputs"),
            *("Serial share", "Time", "Times as long"),
        ],
    )
    for name in options.chosen(CASES):
        times = []
        for factor in CASES[name]:
            with workload(name, factor * options.scale) as project:
                seconds, peak, serial = first_run(project)
                stored = store_size(project) / sum(path.stat().st_size for path in project.inputs)
            times.append(seconds)
            growth = f"{seconds / times[0]:.1f}" if len(times) > 1 else ""
            figures = megabytes(peak), f"{stored:.2f}", f"{serial:.1%}", duration(seconds), growth
            table.add(name, f"{project.scale:g}", *figures)
    yield table
