"""graph_diff beside FUGAL, on pairs without names: the share of right partners, and CPU time."""

import json
import os
import random
import resource
import subprocess
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from statistics import mean

import networkx

from benchmarks import graphs
from benchmarks.suite import Options, Table, duration

Edges = list[tuple[int, int]]

PUBLISHED = [(family, noise) for family in ("arenas", "yeast") for noise in (5, 15, 25)]
# A graph of a given size, and the shares of its edges that are dropped and that are added.
GENERATED: dict[str, tuple[Callable[[int], networkx.Graph], float, float]] = {
    "scale-free": (lambda n: networkx.dual_barabasi_albert_graph(n, 2, 6, 0.5, seed=7), 0.2, 0.05),
    "small-world": (lambda n: networkx.watts_strogatz_graph(n, 10, 0.3, seed=7), 0.1, 0.05),
    "communities": (
        lambda n: networkx.planted_partition_graph(10, n // 10, min(1, 80 / n), 2 / n, seed=7),
        0.15,
        0.05,
    ),
    "duplication": (lambda n: networkx.duplication_divergence_graph(n, 0.5, seed=7), 0.1, 0),
}


def run(options: Options) -> Iterator[Table]:
    published = {}
    if (folder := Path(os.environ.get("TEST_DATA", ""), "alignment")).is_dir():
        for family, noise in PUBLISHED:
            paths = (folder / f"{family}{share}.txt" for share in (0, noise))
            published[f"{family}{noise}"] = [
                list(networkx.read_edgelist(path, nodetype=int).edges) for path in paths
            ]
    generated = {}
    for name, (make, dropped, added) in GENERATED.items():
        edges = list(make(max(50, round(600 * options.scale))).edges)
        generated[name] = [edges, changed(edges, dropped, added)]
    yield _table("Aligning published pairs", published, options)
    yield _table("Aligning generated pairs", generated, options)


def changed(edges: Edges, dropped: float, added: float) -> Edges:
    dice, nodes = random.Random(1), sorted({node for edge in edges for node in edge})
    kept = dice.sample(edges, round((1 - dropped) * len(edges)))
    ends = (dice.sample(nodes, 2) for _ in range(round(added * len(edges))))
    return kept + [(tail, head) for tail, head in ends]


def shuffled(edges: Edges, seed: int = 0) -> tuple[Edges, list[int]]:
    """The edges with new ids and in a new order, and the old id of each new one."""
    dice, nodes = random.Random(seed), sorted({node for edge in edges for node in edge})
    dice.shuffle(nodes)
    new_id = {node: id_ for id_, node in enumerate(nodes)}
    return [(new_id[a], new_id[b]) for a, b in dice.sample(edges, len(edges))], nodes


def edge_list(edges: Edges) -> bytes:
    return "".join(f"{tail} {head}\n" for tail, head in edges).encode()


def _table(title: str, pairs: dict[str, list[Edges]], options: Options) -> Table:
    table = Table(title, ["Pair", "mrun", "FUGAL", "mrun, CPU", "FUGAL, CPU", "Ratio"])
    rows = {}
    for name in options.chosen(pairs):
        readings = [_measure(*pairs[name], seed=seed) for seed in range(options.repeat)]
        rows[name] = list(map(mean, zip(*readings)))
    if rows:
        rows["**Mean**"] = list(map(mean, zip(*rows.values())))
    for name, (right, seconds, peer_right, peer_seconds) in rows.items():
        times = duration(seconds), duration(peer_seconds), f"{seconds / peer_seconds:.2f}"
        table.add(name, f"{right:.1%}", f"{peer_right:.1%}", *times)
    return table


def _measure(before: Edges, after: Edges, *, seed: int) -> list[float]:
    """The share of right partners and the CPU seconds, for mrun and then for FUGAL."""
    after, old_ids = shuffled(after, seed)
    files = {"before.txt": edge_list(before), "after.txt": edge_list(after)}

    def right(matches: list[list[int]]) -> float:
        return sum(old == old_ids[new] for old, new in matches) / len(old_ids)

    with graphs.project({"case": files}) as root:
        start = _cpu()
        graphs.run(root)
        middle = _cpu()
        result = json.loads((root / "fs/result/graph_diff/case.json").read_bytes())
        paths = [str(root / "fs_map/graphs/case" / name) for name in files]
        # One thread, as in mrun's workers. Threads that wait for each other would count as work.
        environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OMP_NUM_THREADS": "1"}
        command = [sys.executable, "-m", "benchmarks.fugal", *paths]
        peer = json.loads(subprocess.check_output(command, env=environment))
    return [right(result["matches"]), middle - start, right(peer), _cpu() - middle]


def _cpu() -> float:
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
