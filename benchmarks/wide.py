"""The other features and shapes of data, each beside a fitting reference."""

from collections.abc import Iterator
from functools import partial

from benchmarks.datasets import vocabulary
from benchmarks.processes import timed
from benchmarks.project import Project, workload
from benchmarks.suite import Options, Table, duration

# Each job, what it tries at scale 1, and the share of its data set that it takes.
CASES = {
    "many_results": ("50,000 result files", 0.05),
    "csv_output": ("CSV output", 1),
    "columns": ("`COLUMNS`", 1),
    "archive": ("one large `.gz`", 1),
    "tuple_keys": ("tuple keys", 1),
    "dict_values": ("dict values", 0.5),
    "counter_values": ("`Counter` values", 0.25),
    "hot_key": ("one hot key", 1),
    "slow_inputs": ("20 slow inputs", 0.0001),
    "slow_keys": ("20 slow keys", 0.0001),
    "tiny": ("200,000 tiny files", 1),
    "chain": ("a chain over a million results", 1),
}
COMMANDS = ["show", "status", "verify"]


def first_runs(options: Options) -> Table:
    table = Table("Other first runs", ["Case, at scale 1", "Job", "mrun", "Pool", "mrun / Pool"])
    for name in options.chosen(CASES):
        case, share = CASES[name]
        peer = "pool-reduce" if name == "slow_keys" else "pool"
        with workload(name, share * options.scale) as project:
            mrun, pool = options.medians(project.first_run, partial(project.peer, peer))
        table.add(case, name, duration(mrun), duration(pool), f"{mrun / pool:.2f}")
    return table


def ask(project: Project, *arguments: str) -> float:
    return timed(project.command(*arguments), project.root)[0]


def commands(options: Options) -> Table:
    table = Table("Commands, on words", ["Command", "Time", "Reference", "Its time", "Ratio"])
    word = vocabulary()[1000]
    views = [[], ["--top", "10"], [word], [word, "--mapped"], [word, "--raw"]]
    with workload("words", options.scale) as project:
        project.run()
        for verb in options.chosen(COMMANDS):
            label, reference = (
                ("Pool script", partial(project.peer, "pool"))
                if verb == "verify"
                else ("run with no change", partial(project.run))
            )
            for view in views if verb == "show" else [[]]:
                ours, theirs = options.medians(partial(ask, project, verb, *view), reference)
                shown = " ".join([verb, *view]).replace(word, "KEY")
                figures = duration(ours), label, duration(theirs), f"{ours / theirs:.2f}"
                table.add(f"`{shown}`", *figures)
    return table


def run(options: Options) -> Iterator[Table]:
    yield first_runs(options)
    if options.chosen(COMMANDS):
        yield commands(options)
