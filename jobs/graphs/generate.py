"""Makes a seeded case in the manner of NetGameSim. In `jobs/`: python -m graphs.generate -h"""

import argparse
import json
import random
from itertools import pairwise
from pathlib import Path
from typing import Any

from .ngs import weight_of

Attributes = dict[str, Any]
Nodes = dict[int, Attributes]
Edges = dict[tuple[int, int], Attributes]


def generate(
    size: int,
    seed: int = 1,
    edges_per_node: float = 2.0,
    change: float = 0.06,
    format_: str = "dot",
) -> dict[str, str]:
    """The files of a case by name. About `change` of the nodes are removed, and fewer added."""
    dice = random.Random(seed)
    nodes = {id_: _node(dice) for id_ in range(size)}
    # Long chains with random shortcuts: sparse stretches are what is hard to match.
    order = dice.sample(range(size), size)
    edges = {ends: _edge(dice) for ends in pairwise(order) if dice.random() < 0.9}
    while len(edges) < min(edges_per_node * size, size * (size - 1) / 2):
        tail, head = dice.sample(range(size), 2)
        edges[tail, head] = _edge(dice)

    def some(population: list[Any], share: float) -> list[Any]:
        return sorted(dice.sample(population, min(len(population), round(share * size))))

    removed = some(order, change)
    new_nodes = dict(nodes)
    for id_ in removed:
        del new_nodes[id_]
    new_edges = {e: edge for e, edge in edges.items() if e[0] in new_nodes and e[1] in new_nodes}
    removed_edges = [ends for ends in edges if ends not in new_edges]
    survivors, kept_edges = list(new_nodes), list(new_edges)
    modified = some(survivors, change * 2 / 3)
    for id_ in modified:
        new_nodes[id_] = nodes[id_] | _redrawn(dice)
    replaced = some(kept_edges, change / 2)
    reverses = [(b, a) for a, b in some(kept_edges, change / 3) if (b, a) not in edges]
    hung = [(tail, size + n) for n, tail in enumerate(some(survivors, change * 2 / 3))]
    new_nodes.update((head, _node(dice)) for _, head in hung)
    new_edges.update((ends, _edge(dice)) for ends in replaced + reverses + hung)

    def lines(pairs: list[tuple[int, int]]) -> str:
        return "".join(f"\t\t{tail}: {head}\n" for tail, head in pairs)

    write = _as_dot if format_ == "dot" else _as_ngs
    return {
        f"original.{format_}": write(nodes, edges),
        f"perturbed.{format_}": write(new_nodes, new_edges),
        "golden.yaml": (
            f"Nodes:\n\tModified: {modified}\n\tRemoved: {removed}\n\tAdded:\n{lines(hung)}"
            f"Edges:\n\tModified:\n{lines(replaced)}\tAdded:\n{lines(replaced + reverses + hung)}"
            f"\tRemoved:\n{lines(replaced + removed_edges)}"
        ),
    }


def _node(dice: random.Random) -> Attributes:
    limits = {"children": 7, "props": 20, "maxDepth": 5, "maxProperties": 20}
    stem = {name: dice.randrange(limit) for name, limit in limits.items()}
    return stem | {"currentDepth": 1} | _redrawn(dice)


def _redrawn(dice: random.Random) -> Attributes:
    return {
        "propValueRange": dice.randrange(100),
        "maxBranchingFactor": dice.randrange(7),
        "storedValue": dice.random(),
    }


def _edge(dice: random.Random) -> Attributes:
    payload = {name: dice.randrange(20) for name in ("actionType", "fromId", "toId")}
    return payload | {"cost": dice.random()}


def _as_dot(nodes: Nodes, edges: Edges) -> str:
    lines = [f'"{id_}"' for id_ in nodes]
    lines += [f'"{a}" -> "{b}" ["weight"="{weight_of(e["cost"])}"]' for (a, b), e in edges.items()]
    return "digraph {\n" + "\n".join(lines) + "\n}\n"


def _as_ngs(nodes: Nodes, edges: Edges) -> str:
    full = {id_: {"id": id_} | node for id_, node in nodes.items()}
    actions = [edge | {"fromNode": full[a], "toNode": full[b]} for (a, b), edge in edges.items()]
    return "".join(json.dumps(a, separators=(",", ":")) + "\n" for a in ([*full.values()], actions))


def main() -> None:
    parser = argparse.ArgumentParser(description="Write a random case with its golden set.")
    parser.add_argument("folder", type=Path)
    parser.add_argument("--nodes", type=int, default=40)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--edges-per-node", type=float, default=2.0)
    parser.add_argument("--format", choices=["dot", "ngs"], default="dot")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    files = generate(given.nodes, given.seed, given.edges_per_node, format_=given.format)
    for name, text in files.items():
        (given.folder / name).write_text(text, encoding="utf-8")


if __name__ == "__main__":
    main()
