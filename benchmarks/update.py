"""Runs after a small change, and after none."""

import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import click

from benchmarks.processes import timed
from benchmarks.project import Project, append, scratch, workload
from benchmarks.suite import Options, Table, duration

REPOSITORY = Path(__file__).parent.parent
ROUNDS = 5  # These runs are short, so one alone is mostly noise.

# Each workload's scales, and for each change how many times faster it should be at the last scale.
# A change appends so many lines or, with none, replaces a file.
WORKLOADS = {
    "words": ([1, 10], {0: 75, 100: 100}),
    "logs": ([1, 10], {100: 40}),
    "orders": ([1], {0: 6, 100: 6}),
    "index": ([1], {0: 6, 100: 6}),
}


def settle(project: Project) -> None:
    """Reach the state of a project at rest: inputs as young as a scan are hashed once more."""
    project.run()
    time.sleep(2)
    project.run()


def run_mapping(project: Project, inputs: int) -> float:
    seconds = project.run()
    if project.report["mapped"] != inputs:
        raise click.ClickException(f"Expected {inputs} mapped, but got {project.report}")
    return seconds


def change(project: Project, lines: int) -> float:
    path = project.inputs[len(project.inputs) // 2]
    if lines:
        append(path, project.new_lines(path, lines))
    else:
        project.replace(path)
    return run_mapping(project, 1)


def changes(options: Options) -> Iterator[Table]:
    speed = Table("Update", ["Change", "Scale", "mrun", "Pool rerun", "Times faster", "Goal"])
    growth = Table("The same update on 10 times the data", ["Change", "Times as long", "Goal"])
    for name in options.chosen(WORKLOADS):
        factors, goals = WORKLOADS[name]
        kinds = {f"{n} lines appended" if n else "one file replaced": n for n in goals}
        times = []
        for factor in factors:
            with workload(name, factor * options.scale) as project:
                settle(project)
                measures = [partial(change, project, lines) for lines in kinds.values()]
                times.append(options.medians(*measures, at_least=ROUNDS))
                [pool] = options.medians(partial(project.peer, "pool"))
            for kind, mrun in zip(kinds, times[-1]):
                figures = f"{project.scale:g}", duration(mrun), duration(pool), f"{pool / mrun:.1f}"
                goal = f"≥ {goals[kinds[kind]]}" if factor == factors[-1] else ""
                speed.add(f"{name}, {kind}", *figures, goal)
        if len(factors) > 1:
            for kind, small, large in zip(kinds, *times):
                growth.add(f"{name}, {kind}", f"{large / small:.2f}", "≤ 2.5")
    yield speed
    yield growth


def no_change(options: Options) -> Table:
    table = Table("No change", ["Inputs", "mrun", "`import click`", "Times as long", "Goal"])
    sample = scratch(REPOSITORY / "jobs/pokemon.py", REPOSITORY / "fs_map/pokemon", "pokemon")
    cases = {"pokemon": (sample, 2.5), "docs": (workload("docs", options.scale), 3)}
    for name in options.chosen(cases):
        case, goal = cases[name]
        with case as project:
            settle(project)
            mrun, python = options.medians(
                partial(run_mapping, project, 0),
                lambda: timed([sys.executable, "-c", "import click"], REPOSITORY)[0],
                at_least=3 * ROUNDS,
            )
        figures = duration(mrun), duration(python), f"{mrun / python:.2f}"
        table.add(f"{name}, {project.report['inputs']:,} files", *figures, f"≤ {goal}")
    return table


def run(options: Options) -> Iterator[Table]:
    yield from changes(options)
    yield no_change(options)
