"""Peak memory and time of first runs as the data grows, with the default budget."""

import os
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import orjson
import psutil

from benchmarks.processes import background
from benchmarks.project import Project, workload
from benchmarks.suite import Options, Table, duration, megabytes

# Each job's scales: `tiny` makes 200,000 files, and `many_keys` 5 million keys.
CASES = {"orders": [1, 10], "index": [1, 10], "tiny": [1], "many_keys": [5]}


def peak_memory(process: psutil.Process) -> float:
    """Linux keeps a high-water mark. Elsewhere a peak between two readings is missed."""
    if sys.platform != "linux":
        return float(process.memory_info().rss)
    mark = re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{process.pid}/status").read_text())
    return int(mark[1]) * 1024 if mark else 0


def first_run(project: Project) -> tuple[float, float]:
    """The seconds of a first run, and the peak memory of its largest process."""
    peak = 0.0
    os.sync()
    start = time.perf_counter()
    with background(project.command("run", "--json", "-q"), project.root) as running:
        while running.process.poll() is None:
            peak = max([peak, *running.measure(peak_memory)])
            time.sleep(0.05)
        seconds = time.perf_counter() - start
        if running.process.returncode:
            raise running.failure()
        [report] = (line for line in running.log.read_text().splitlines() if line.startswith("{"))
    project.report = orjson.loads(report)
    return seconds, peak


def run(options: Options) -> Iterator[Table]:
    table = Table(
        "Memory (goals: at most 400 MB, and 12 times as long on 10 times the data)",
        ["Job", "Scale", "Inputs", "Results", "Largest process", "Time", "Times as long"],
    )
    for name in options.chosen(CASES):
        times = []
        for factor in CASES[name]:
            with workload(name, factor * options.scale) as project:
                seconds, peak = first_run(project)
            times.append(seconds)
            sizes = (f"{project.report[field]:,}" for field in ("inputs", "results"))
            growth = f"{seconds / times[0]:.1f}" if len(times) > 1 else ""
            table.add(
                name, f"{project.scale:g}", *sizes, megabytes(peak), duration(seconds), growth
            )
    yield table
