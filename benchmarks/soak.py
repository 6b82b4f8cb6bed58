"""SIGKILL at random moments of first runs and updates. Any fault ends the suite with an error."""

import random
import signal
import sqlite3
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import closing

import click

from benchmarks.processes import background, end
from benchmarks.project import Project, visible_files, workload
from benchmarks.suite import Options, Table

# Each job's share of its data set: small, so that kills fall in every phase and not just in `map`.
CASES = {"many_results": 0.002, "many_rows": 0.02, "words": 0.02, "index": 0.02}
EDITIONS = 4

Files = dict[str, bytes]


def switch(project: Project, edition: int) -> None:
    """Edit half of the inputs. Odd editions also lack the last one, so that results come and go."""
    *kept, last = project.inputs
    for path in [*kept[::2], last]:
        project.replace(path, edition)
    if kept and edition % 2:
        last.unlink()


def published(project: Project) -> Files:
    """Of a database, the rows: its bytes depend on its history."""
    files = visible_files(project.root / "fs")
    for name in [name for name in files if name.endswith(".sqlite")]:
        with closing(sqlite3.connect(project.root / "fs" / name)) as database:
            files[name] = "\n".join(sorted(database.iterdump())).encode()
    return {name: data for name, data in files.items() if ".sqlite-" not in name}


def kill_after(project: Project, seconds: float) -> bool:
    """Start a run and kill its coordinator. False if it had ended by then."""
    with background(project.command("run"), project.root) as running:
        time.sleep(seconds)
        # Frozen first, so that it starts no worker after they have been listed.
        running.process.send_signal(signal.SIGSTOP)
        family = running.family()
        running.process.kill()
        status = running.process.wait()
        if survivors := end(family, grace=2):
            raise click.ClickException(f"{project.name}: {survivors} workers outlived a kill")
        if status not in (0, -signal.SIGKILL):
            raise running.failure()
    return status != 0


def check(project: Project, found: Files, *versions: Files, fault: str) -> None:
    """Each file must be as in one of the versions, which includes being absent."""
    for name in sorted(set(found).union(*versions)):
        if all(found.get(name) != version.get(name) for version in versions):
            raise click.ClickException(f"{project.name}: fs/{name} {fault}")


def soak(project: Project, kills: int) -> Counter[str]:
    rng = random.Random(0)
    expected, seconds = [], {}
    for edition in range(EDITIONS):
        switch(project, edition)
        if edition:
            seconds["update"] = project.run()
        seconds["first run"] = project.first_run()
        expected.append(published(project))

    tally: Counter[str] = Counter()
    while tally["first run"] + tally["update"] < kills:
        kind = rng.choice(["first run", "update", "update"])
        if kind == "first run":
            project.forget()
        old = published(project)
        edition = (edition + rng.randrange(1, EDITIONS)) % EDITIONS
        new = expected[edition]
        switch(project, edition)
        moment = rng.uniform(0, seconds[kind])
        killed = kill_after(project, moment)
        when = f"after a kill {moment:.3f} s into the {kind}"
        left = published(project)
        check(project, left, old, new, fault=f"is neither old nor new {when}")
        project.run()
        check(project, published(project), new, fault=f"is wrong in the next run {when}")
        tally[kind] += killed
        tally["publishing"] += left not in (old, new)
    return tally


def run(options: Options) -> Iterator[Table]:
    table = Table(
        "SIGKILL, with no torn file, no surviving worker and no wrong byte in the next run",
        ["Job", "Kills in a first run", "Kills in an update", "Of both, amid publishing"],
    )
    names = options.chosen(CASES)
    for number, name in enumerate(names):
        with workload(name, CASES[name] * options.scale) as project:
            tally = soak(project, kills=len(range(number, options.kills, len(names))))
        table.add(name, *(str(tally[kind]) for kind in ("first run", "update", "publishing")))
    yield table
