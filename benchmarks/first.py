"""First runs, beside what one would write without mrun."""

from collections.abc import Iterator
from functools import partial
from statistics import geometric_mean

from benchmarks import real
from benchmarks.project import JOBS, workload
from benchmarks.suite import Options, Table, duration

WORKLOADS = ["words", "docs", "logs", "orders", "index"]
# They repeat two workloads, so they stay out of the mean.
WITH_COLUMNS = ["docs_columns", "logs_columns"]
SLOW_PEERS = {"loop": "Loop", "dask": "Dask bag"}


def run(options: Options) -> Iterator[Table]:
    peers = {} if options.quick else SLOW_PEERS
    header = ["Workload", "mrun", "Pool", *(f"{n} / Pool" for n in ["mrun", *peers.values()])]
    table = Table("First run (goal: a mean of at most 0.6, and none above 1)", header)
    ratios = []
    for name in options.chosen(WORKLOADS):
        with workload(name, options.scale) as project:
            measures = [partial(project.peer, peer) for peer in ["pool", *peers]]
            mrun, pool, *others = options.medians(project.first_run, *measures)
        ratios.append([seconds / pool for seconds in [mrun, *others]])
        table.add(name, duration(mrun), duration(pool), *(f"{ratio:.2f}" for ratio in ratios[-1]))
    if len(ratios) > 1:
        table.add("geometric mean", "", "", *(f"{geometric_mean(r):.2f}" for r in zip(*ratios)))
    for name in options.chosen(WITH_COLUMNS):
        with workload(name, options.scale) as project:
            mrun, pool = options.medians(project.first_run, partial(project.peer, "pool"))
        table.add(name, duration(mrun), duration(pool), f"{mrun / pool:.2f}")
    if real.available() and options.wants("real_log"):
        with real.project(JOBS / "real_log.py") as project:
            for path in project.inputs:
                path.unlink()
            for number in range(8):
                content = real.log(int(200_000 * options.scale), number)
                project.inputs[0].with_name(f"access.log.{number}").write_bytes(content)
            mrun, pool = options.medians(project.first_run, partial(project.peer, "pool"))
        table.add("real_log", duration(mrun), duration(pool), f"{mrun / pool:.2f}")
    if real.available() and options.wants("real_docs"):
        with real.documents(int(300e6 * options.scale)) as project:
            mrun, pool = options.medians(project.first_run, partial(project.peer, "pool"))
        table.add("real_docs", duration(mrun), duration(pool), f"{mrun / pool:.2f}")
    yield table
