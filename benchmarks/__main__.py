"""The command line of the benchmarks."""

import platform
import re
from pathlib import Path
from typing import Any

import click
import psutil

from benchmarks import (
    alignment,
    cluster,
    dependencies,
    first,
    growth,
    memory,
    outputs,
    rotation,
    slow,
    soak,
    tables,
    update,
    watch,
    whole_tables,
    wide,
)
from benchmarks.peers import CORES
from benchmarks.suite import Options

SUITES = {
    "first": first.run,
    "update": update.run,
    "rotation": rotation.run,
    "outputs": outputs.run,
    "slow": slow.run,
    "tables": tables.run,
    "whole_tables": whole_tables.run,
    "dependencies": dependencies.run,
    "wide": wide.run,
    "growth": growth.run,
    "watch": watch.run,
    "memory": memory.run,
    "cluster": cluster.run,
    "graphs": alignment.run,
    "soak": soak.run,
}
USUAL = ("first", "tables", "update", "rotation", "outputs", "watch", "cluster", "graphs")
COUNT = click.IntRange(min=1)


def hardware() -> str:
    details = Path("/proc/cpuinfo")
    model = re.search(r"model name\s*: (.*)", details.read_text()) if details.exists() else None
    return (
        f"{CORES} cores of {model[1] if model else platform.machine()}, "
        f"{psutil.virtual_memory().total / 2**30:.0f} GiB, "
        f"{platform.system()}, Python {platform.python_version()}"
    )


@click.command(context_settings={"show_default": True})
@click.argument("suites", nargs=-1, type=click.Choice(list(SUITES)))
@click.option(
    "--scale", default=1.0, type=click.FloatRange(0, min_open=True), help="Multiplies every size."
)
@click.option("--only", multiple=True, metavar="NAME", help="Just this job or case. Repeatable.")
@click.option("--repeat", default=1, type=COUNT, help="Take the median of this many runs.")
@click.option("--quick", is_flag=True, help="Leave out the slow peers: the loop and Dask bag.")
@click.option("--updates", default=300, type=COUNT, help="For the `endurance` case of `watch`.")
@click.option("--kills", default=500, type=COUNT, help="For `soak`.")
def main(suites: tuple[str, ...], **settings: Any) -> None:
    """Print Markdown tables for the named suites. The usual ones run if none is named.

    Inputs are generated once, into mrun-benchmarks-* in the system's folder for temporary files.
    """
    options = Options(**settings)
    click.echo(f"Scale {options.scale:g}, on {hardware()}.\n")
    tables = (table for name in suites or USUAL for table in SUITES[name](options) if table.rows)
    shown = False
    for table in tables:
        click.echo(table.markdown())
        shown = True
    if not shown:
        raise click.UsageError("--only names no job or case of these suites.")


if __name__ == "__main__":
    main()
