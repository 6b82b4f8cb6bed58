"""Each command and each kind of change at one size and at ten times that. None may be quadratic."""

import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path

import click

from benchmarks.processes import ENVIRONMENT, program, timed
from benchmarks.scenarios import SCENARIOS, Scenario
from benchmarks.suite import Options, Table, duration

LIMIT = 12


def play(scenario: Scenario, size: int) -> Iterator[float]:
    """The seconds of each step, in a new project."""
    with tempfile.TemporaryDirectory(prefix="mrun-benchmark-") as folder:
        root = Path(folder)
        for name, content in scenario.files(size):
            (root / name).parent.mkdir(parents=True, exist_ok=True)
            (root / name).write_text(content)
        for _, change, command in scenario.steps:
            subprocess.run(change, shell=True, check=True, cwd=root, env=ENVIRONMENT)
            yield timed(["sh", "-c", f'"$0" {command}', program("mrun")], root)[0]


def run(options: Options) -> Iterator[Table]:
    header = ["Step", "Small", "Ten times that", "Times as long"]
    over = Table(f"Steps that take over {LIMIT} times as long", header)
    for name in options.chosen(SCENARIOS):
        scenario = SCENARIOS[name]
        size = max(round(scenario.size * options.scale), 1)
        click.echo(f"Running {name}", err=True)
        small, large = (
            map(min, zip(*(list(play(scenario, n)) for _ in range(options.repeat)), strict=True))
            for n in (size, 10 * size)
        )
        table = Table(f"{size:,} {name}, and ten times as many", header)
        for (step, _, _), short, long in zip(scenario.steps, small, large):
            figures = duration(short), duration(long), f"{long / short:.1f}"
            table.add(step, *figures)
            if long > LIMIT * short:
                over.add(f"{name}: {step}", *figures)
        yield table
    if options.chosen(SCENARIOS) and not over.rows:
        over.add("None")
    yield over
