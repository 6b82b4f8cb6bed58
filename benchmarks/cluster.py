"""Two Dask workers on this machine, against the local pool and Dask bag on the same workers."""

import re
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

from benchmarks.processes import Background, background, program
from benchmarks.project import workload
from benchmarks.suite import Options, Table, duration

WORKERS = 2
# Even without a dashboard, Dask serves HTTP on every interface unless it is given an address.
LOOPBACK = ["--host", "127.0.0.1", "--dashboard-address", "127.0.0.1:0", "--no-dashboard"]


def address_after(words: str, process: Background) -> str:
    """Wait until a Dask process logs these words, and return the address behind them."""
    pattern = re.compile(rf"{words}\s+(tcp://127\.0\.0\.1:\d+)\n")
    process.until(lambda: pattern.search(process.log.read_text()), seconds=60)
    return str(pattern.findall(process.log.read_text())[0])


@contextmanager
def cluster() -> Iterator[str]:
    """Start a scheduler and its workers, and yield its address."""
    with ExitStack() as stack:

        def start(*arguments: str) -> Background:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            command = [str(program("dask")), *arguments, "--protocol", "tcp", *LOOPBACK]
            return stack.enter_context(background(command, folder))

        address = address_after("Scheduler at:", start("scheduler", "--port", "0"))
        for worker in [start("worker", address, "--nthreads", "1") for _ in range(WORKERS)]:
            address_after("Registered to:", worker)
        yield address


def run(options: Options) -> Iterator[Table]:
    table = Table(f"words on {WORKERS} Dask workers", ["Run", "Time", "/ local pool", "Goal"])
    if options.wants("words"):
        with workload("words", options.scale) as project, cluster() as address:
            measures = {
                ("mrun, local pool", ""): partial(project.first_run, "-j", str(WORKERS)),
                ("mrun, cluster", "≤ 1.3"): partial(project.first_run, "--cluster", address),
            }
            if not options.quick:
                measures["Dask bag, cluster", "above mrun"] = partial(project.peer, "dask", address)
            times = options.medians(*measures.values())
            project.peer("pool")  # Only to check the cluster's results.
        for (name, goal), seconds in zip(measures, times):
            table.add(name, duration(seconds), f"{seconds / times[0]:.2f}", goal)
    yield table
