"""What publishing costs: a file for each key, and one changed row in SQLite."""

import shutil
import sys
from collections.abc import Iterator
from functools import partial

from benchmarks.processes import timed
from benchmarks.project import Project, append, workload
from benchmarks.suite import Options, Table, duration
from benchmarks.update import ROUNDS, run_mapping, settle

FILES_SCALE = 0.03  # 30,000 keys.
LOOP = """
import os, sys
for folder in ("loop/result", "loop/reduce"):
    os.makedirs(folder)
    for number in range(int(sys.argv[1])):
        with open(f"{folder}/item-{number}.json", "wb") as file:
            file.write(b"%d\\n" % number)
os.sync()
"""


def plain_loop(project: Project) -> float:
    shutil.rmtree(project.root / "loop", ignore_errors=True)
    return timed([sys.executable, "-c", LOOP, str(project.report["results"])], project.root)[0]


def change_one_key(project: Project) -> float:
    append(project.inputs[0], b"item-0-0 1\n")
    return run_mapping(project, 1)


def run(options: Options) -> Iterator[Table]:
    table = Table("Publishing", ["Case", "mrun", "Against", "Its time", "Times as long", "Goal"])

    def add(case: str, against: str, times: list[float], goal: float) -> None:
        ours, theirs = times
        keys, ratio = f"{project.report['results']:,} keys", f"{ours / theirs:.2f}"
        table.add(f"{keys}, {case}", duration(ours), against, duration(theirs), ratio, f"≤ {goal}")

    if options.wants("files"):
        with workload("many_results", FILES_SCALE * options.scale) as project:
            times = options.medians(project.first_run, partial(plain_loop, project), at_least=3)
            add("a file for each", "a loop that writes and syncs", times, 1.1)
            settle(project)
            measures = partial(change_one_key, project), partial(run_mapping, project, 0)
            add("one file changed", "no change", options.medians(*measures, at_least=ROUNDS), 1.5)
    if options.wants("sqlite"):
        with (
            workload("many_rows", options.scale) as project,
            workload("many_rows", options.scale) as other,
        ):
            other.job.write_text(other.job.read_text().replace('"sqlite"', '"none"'))
            for one in (both := (project, other)):
                settle(one)
            times = options.medians(*(partial(change_one_key, p) for p in both), at_least=ROUNDS)
            add("one SQLite row changed", '`OUTPUT = "none"`', times, 1.2)
    yield table
