"""How well and how fast graph_diff matches. Run `python -m benchmarks.graphs --help`."""

import json
import random
import resource
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import click

from benchmarks.suite import Table, duration

JOBS = Path(__file__).parent.parent / "jobs"
sys.path.insert(0, str(JOBS))

from graphs.cases import choose, parse  # noqa: E402
from graphs.diff import diff_graphs  # noqa: E402
from graphs.generate import generate  # noqa: E402
from graphs.golden import Golden  # noqa: E402
from graphs.metrics import measure, true_diff  # noqa: E402
from graphs.model import CHANGES, SIDES, Graph, Id, Side, attributes_of, unpack  # noqa: E402

# A case's files by name, and its metrics.
Case = Mapping[str, bytes]
Metrics = dict[str, Any]

# Method, format, and whether the perturbed graph is shuffled.
COLUMNS = {
    "Jaccard, ids intact": ("jaccard", "ngs", False),
    "Jaccard, shuffled": ("jaccard", "ngs", True),
    "Default, .ngs, shuffled": ("structure", "ngs", True),
    "Default, DOT, shuffled": ("structure", "dot", True),
}


def shuffled(graph: Graph, format_: str) -> tuple[bytes, list[Id]]:
    """The graph with new ids and in a new order, and the old id of each new one."""
    dice = random.Random(len(graph.ids))
    order = dice.sample(range(len(graph.ids)), len(graph.ids))
    new_id = {node: id_ for id_, node in enumerate(order)}
    nodes = [attributes_of(graph.labels[node]) for node in order]
    edges = [(new_id[a], new_id[b], attributes_of(label)) for a, b, label in graph.edges]
    dice.shuffle(edges)

    def listed(attributes: dict[str, Any]) -> str:
        return ",".join(f'"{name}"="{value}"' for name, value in attributes.items())

    if format_ == "dot":
        lines = [f"{id_} [{listed(node)}]" for id_, node in enumerate(nodes)]
        lines += [f"{tail} -> {head} [{listed(edge)}]" for tail, head, edge in edges]
        lines = ["digraph {", *lines, "}"]
    else:
        nodes = [node | {"id": id_} for id_, node in enumerate(nodes)]
        actions = [edge | {"fromNode": nodes[a], "toNode": nodes[b]} for a, b, edge in edges]
        lines = [json.dumps(nodes), json.dumps(actions)]
    return "\n".join(lines).encode(), [graph.ids[node] for node in order]


@contextmanager
def project(cases: Mapping[str, Case]) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix="mrun-graphs-") as folder:
        for case, files in cases.items():
            Path(folder, "fs_map/graphs", case).mkdir(parents=True)
            for name, data in files.items():
                Path(folder, "fs_map/graphs", case, name).write_bytes(data)
        yield Path(folder)


def run(root: Path, *options: str) -> None:
    mrun = Path(sys.executable).parent / "mrun"
    subprocess.run([mrun, JOBS / "graph_diff.py", "--root", root, "-q", *options], check=True)


def score(
    cases: Mapping[str, Case], method: str, format_: str, shuffle: bool
) -> dict[str, Metrics]:
    """The metrics of each case that has the format. The job never sees the golden set."""
    names = [f"{side}.{format_}" for side in SIDES]
    inputs, keys = {}, {}
    for case, files in cases.items():
        if all(name in files for name in names):
            packed = choose(case, [parse(name, files[name]) for name in [*names, "golden.yaml"]])
            original, perturbed = (unpack(packed[side], Side).graph for side in SIDES)
            inputs[case], old_ids = {name: files[name] for name in names}, None
            if shuffle:
                inputs[case][names[1]], old_ids = shuffled(perturbed, format_)
            keys[case] = original, perturbed, unpack(packed["golden"], Golden), old_ids
    metrics: dict[str, Metrics] = {}
    if not inputs:
        return metrics
    with project(inputs) as root:
        run(root, "--set", f"method={method}")
        for case, (original, perturbed, golden, old_ids) in keys.items():
            result = json.loads((root / "fs/result/graph_diff" / f"{case}.json").read_bytes())
            partners = {old: old_ids[new] if old_ids else new for old, new in result["matches"]}
            diff = diff_graphs(original, perturbed, partners, set(result["nodes"]["modified"]))
            truth = true_diff(original, perturbed, golden)
            metrics[case] = measure(diff, truth) | {"survivors": len(truth.matches)}
    return metrics


def matched(cases: list[Metrics]) -> float:
    return float(sum(case["ATL"] for case in cases) / sum(case["survivors"] for case in cases))


def f1(cases: list[Metrics], part: str, change: str) -> float:
    counts = [case[part][change] for case in cases]
    listed = sum(count["found"] + count["golden"] for count in counts)
    return 2 * sum(count["right"] for count in counts) / listed if listed else 1.0


def generated(size: int, seed: int = 1, edges_per_node: float = 2, format_: str = "dot") -> Case:
    files = generate(size, seed, edges_per_node, format_=format_)
    return {name: text.encode() for name, text in files.items()}


def read_cases(folder: Path) -> dict[str, Case]:
    return {
        golden.parent.name: {path.name: path.read_bytes() for path in golden.parent.glob("*.*")}
        for golden in sorted(folder.glob("*/golden.yaml"))
    }


def pooled_table(title: str, columns: Mapping[str, dict[str, Metrics]], rows: list[str]) -> Table:
    table = Table(title, ["", *columns])
    for case in rows:
        shares = (f"{matched([c[case]]):.1%}" if case in c else "" for c in columns.values())
        table.add(case, *shares)
    pools = [list(column.values()) for column in columns.values()]
    table.add("**Survivors matched**", *(f"**{matched(pool):.1%}**" for pool in pools))
    for part in ("nodes", "edges"):
        for change in CHANGES:
            table.add(f"F1, {change} {part}", *(f"{f1(pool, part, change):.3f}" for pool in pools))
    return table


@click.group(help=__doc__)
def main() -> None:
    pass


@main.command()
@click.argument("folder", type=click.Path(exists=True, file_okay=False, path_type=Path))
def methods(folder: Path) -> None:
    """Both methods side by side, on the cases in FOLDER that have a golden.yaml."""
    cases = read_cases(folder)
    if not cases:
        raise click.UsageError(f"No folder in {folder} holds a golden.yaml.")
    columns = {title: found for title, how in COLUMNS.items() if (found := score(cases, *how))}
    click.echo(pooled_table("Both methods", columns, list(cases)).markdown())


@main.command()
def density() -> None:
    """The default method on shuffled DOT: 20 generated cases of 300 nodes for each density."""
    columns = {
        f"{edges} edges a node": score(
            {str(seed): generated(300, seed, edges) for seed in range(20)}, "structure", "dot", True
        )
        for edges in (1.15, 1.5, 2, 4)
    }
    click.echo(pooled_table("Generated cases", columns, []).markdown())


@main.command()
@click.option("--repeat", default=1, type=click.IntRange(min=1), help="Take the median of N runs.")
def scale(repeat: int) -> None:
    """First runs on generated DOT pairs of 10,000 and 100,000 nodes."""
    table = Table("Scale", ["Method", "Nodes", "Time", "Ratio", "Cores busy", "Survivors matched"])
    cases = {size: generated(size) for size in (10_000, 100_000)}
    for method in ("structure", "jaccard"):
        times = []
        for size, files in cases.items():
            with project({"case": files}) as root:
                readings = [first_run(root, method) for _ in range(repeat)]
                result = json.loads((root / "fs/result/graph_diff/case.json").read_bytes())
            seconds, cores = map(median, zip(*readings))
            times.append(seconds)
            cells = duration(seconds), f"{seconds / times[0]:.1f}", f"{cores:.1f}"
            table.add(method, f"{size:,}", *cells, f"{result['metrics']['recall']:.1%}")
    click.echo(table.markdown())


def first_run(root: Path, method: str) -> tuple[float, float]:
    """The seconds, and how many cores were busy on average."""
    shutil.rmtree(root / "fs", ignore_errors=True)
    before, start = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]), time.perf_counter()
    run(root, "--set", f"method={method}")
    seconds = time.perf_counter() - start
    return seconds, (sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before) / seconds


if __name__ == "__main__":
    main()
