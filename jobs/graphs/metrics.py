"""Scores a diff against a golden set."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

from .golden import Golden
from .model import CHANGES, Changes, Diff, Graph, Id


def true_diff(original: Graph, perturbed: Graph, golden: Golden) -> Diff:
    """The golden set without what no comparison could see, such as an edge that came and went."""
    old_nodes, new_nodes = set(original.ids), set(perturbed.ids)
    # A removed node's id may be back in the perturbed graph, on an added node.
    survivors = (old_nodes & new_nodes).difference(golden.nodes.removed)
    nodes = Changes(
        added=list(new_nodes.intersection(golden.nodes.added) - survivors),
        removed=list(old_nodes.intersection(golden.nodes.removed)),
        modified=list(survivors.intersection(golden.nodes.modified)),
    )
    old_edges, new_edges = original.edge_labels().keys(), perturbed.edge_labels().keys()
    added, removed, modified = (
        {original.edge(*edge) for edge in getattr(golden.edges, change)} for change in CHANGES
    )
    modified &= old_edges & new_edges
    edges = Changes(
        added=list((added & new_edges) - modified),
        removed=list((removed & old_edges) - modified),
        modified=list(modified),
    )
    return Diff([(id_, id_) for id_ in survivors], nodes, edges, similarity=0.0)


def misfits(original: Graph, perturbed: Graph, truth: Diff) -> int:
    """How many nodes and edges are in one graph only, yet not listed as added or removed."""
    nodes = set(original.ids) ^ set(perturbed.ids)
    edges = original.edge_labels().keys() ^ perturbed.edge_labels().keys()
    return len(nodes.difference(truth.nodes.added, truth.nodes.removed)) + len(
        edges.difference(truth.edges.added, truth.edges.removed)
    )


def measure(diff: Diff, truth: Diff) -> dict[str, Any]:
    """Each original node counts once, as one of ATL, DTL, CTL and WTL."""
    true_partners = dict(truth.matches)

    def verdict(node: Id, partner: Id) -> str:
        return "ATL" if true_partners.get(node) == partner else "WTL"

    links = Counter(verdict(*match) for match in diff.matches)
    links.update("CTL" if node in true_partners else "DTL" for node in diff.nodes.removed)
    good, bad = links["ATL"] + links["DTL"], links["CTL"] + links["WTL"]
    total = good + bad
    of_matches = _overlap(diff.matches, truth.matches)
    return {
        **{name: links[name] for name in ("ATL", "DTL", "CTL", "WTL")},
        "GTL": good,
        "BTL": bad,
        "RTL": total,
        "ACC": _share(links["ATL"], total),
        "VPR": _share(good, total),
        "BTLR": links["WTL"] / total if total else 0.0,
        **{name: of_matches[name] for name in ("precision", "recall", "F1")},
        **{
            part: {c: _overlap(getattr(found, c), getattr(true, c)) for c in CHANGES}
            for part, found, true in (
                ("nodes", diff.nodes, truth.nodes),
                ("edges", diff.edges, truth.edges),
            )
        },
    }


def _overlap(found: Iterable[object], true: Iterable[object]) -> dict[str, float]:
    found, true = set(found), set(true)
    right = len(found & true)
    return {
        "found": len(found),
        "golden": len(true),
        "right": right,
        "precision": _share(right, len(found)),
        "recall": _share(right, len(true)),
        "F1": _share(2 * right, len(found) + len(true)),
    }


def _share(part: int, whole: int) -> float:
    """With nothing to get right, nothing is wrong."""
    return part / whole if whole else 1.0
