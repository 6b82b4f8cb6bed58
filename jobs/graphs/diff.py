"""From matched nodes to what was added, removed and modified, and how well each match fits."""

from collections import Counter
from collections.abc import Collection
from typing import TypeVar

from .attributes import Differences, own_differences, sweeps
from .model import PARTS, Changes, Comparison, Diff, Edge, Graph, Id, Sweep, edge_order, id_order

T = TypeVar("T")
# A match of two nodes, or an edge of the original, with its score.
Ranked = list[tuple[Id, Id, float]]


def diff_graphs(
    original: Graph,
    perturbed: Graph,
    partners: dict[Id, Id],
    modified: set[Id] | None = None,
    renamed: Collection[Id] = (),
) -> Diff:
    """`modified` is a method's own verdict on the nodes.

    Without it, a node is modified if its attributes changed, or if it is among the `renamed`.
    """
    swept: list[Sweep] = []
    changed = modified or set()
    if modified is None:
        old, new = original.node_labels(), perturbed.node_labels()
        labels = {o: (old[o], new[n]) for o, n in partners.items()}
        modified, swept = _modified("nodes", labels)
        modified.update(renamed)
        changed = modified.union(node for node, (a, b) in labels.items() if a != b)
    nodes = Changes(
        added=sorted(set(perturbed.ids).difference(partners.values()), key=id_order),
        removed=sorted(set(original.ids).difference(partners), key=id_order),
        modified=sorted(modified, key=id_order),
    )

    kept, removed, unexplained = {}, [], perturbed.edge_labels()
    for (tail, head), label in original.edge_labels().items():
        new_label = None
        if tail in partners and head in partners:
            new_label = unexplained.pop(perturbed.edge(partners[tail], partners[head]), None)
        if new_label is None:
            removed.append((tail, head))
        else:
            kept[tail, head] = label, new_label
    modified_edges, swept_edges = _modified("edges", kept)
    edges = Changes(*(sorted(e, key=edge_order) for e in (unexplained, removed, modified_edges)))

    both_sizes = sum(len(graph.ids) + len(graph.edges) for graph in (original, perturbed))
    unchanged = len(partners) - len(changed) + sum(a == b for a, b in kept.values())
    matches = sorted(partners.items(), key=lambda match: id_order(match[0]))
    similarity = 2 * unchanged / both_sizes if both_sizes else 1.0
    return Diff(matches, nodes, edges, similarity, swept + swept_edges)


def _modified(part: str, labels: dict[T, tuple[str, str]]) -> tuple[set[T], list[Sweep]]:
    transitions = Counter(labels.values())
    swept = sweeps(part, transitions)
    changed = {pair for pair in transitions if own_differences(*pair, swept)}
    return {item for item, pair in labels.items() if pair in changed}, swept


def modifications(comparison: Comparison) -> tuple[dict[Id, Differences], dict[Edge, Differences]]:
    """What changed on each modified node and edge, beyond the sweeps."""
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    partners = dict(diff.matches)
    of_nodes, of_edges = ([s for s in diff.sweeps if s.part == part] for part in PARTS)
    old, new = original.node_labels(), perturbed.node_labels()
    nodes = {n: own_differences(old[n], new[partners[n]], of_nodes) for n in diff.nodes.modified}
    for node, changed in nodes.items():
        if comparison.plan.ids_are_names and node != partners[node]:
            changed["id"] = node, partners[node]
    before, after = original.edge_labels(), perturbed.edge_labels()
    return nodes, {
        (a, b): own_differences(
            before[a, b], after[perturbed.edge(partners[a], partners[b])], of_edges
        )
        for a, b in diff.edges.modified
    }


def ranking(comparison: Comparison) -> dict[str, Ranked]:
    """The matched nodes and edges with their scores, lowest first.

    A node's score is the share of itself and its edges that stayed, in both graphs, and whatever
    is modified counts half. An edge has the mean of its ends, or half of that if it is modified.
    """
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    old_degrees, new_degrees = (
        Counter(graph.ids[end] for edge in graph.edges for end in edge[:2])
        for graph in (original, perturbed)
    )
    kept: dict[Edge, float] = dict.fromkeys(original.edge_labels(), 1.0)
    kept.update(dict.fromkeys(diff.edges.modified, 0.5))
    for edge in diff.edges.removed:
        del kept[edge]
    stayed = {old: 1.0 for old, _ in diff.matches} | dict.fromkeys(diff.nodes.modified, 0.5)
    for (tail, head), weight in kept.items():
        stayed[tail] += weight
        stayed[head] += weight
    score = {o: 2 * stayed[o] / (2 + old_degrees[o] + new_degrees[n]) for o, n in diff.matches}
    place = {old: number for number, old in enumerate(score)}
    nodes = [(old, new, round(score[old], 4)) for old, new in diff.matches]
    edges = [
        (a, b, round(weight * (score[a] + score[b]) / 2, 4)) for (a, b), weight in kept.items()
    ]
    return {
        "nodes": sorted(nodes, key=lambda row: row[2]),
        "edges": sorted(edges, key=lambda row: (row[2], place[row[0]], place[row[1]])),
    }
