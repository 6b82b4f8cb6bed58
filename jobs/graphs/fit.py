"""How much of two graphs a matching explains, and whether chance could do as well."""

import math
from collections import Counter
from statistics import geometric_mean
from typing import NamedTuple

from .attributes import Transitions
from .model import Graph, Pairs

# Shares of the smaller graph's edges. A search keeps a good part of them even between strangers.
CLEARLY_RIGHT = 0.9
LEAST_IF_SEARCHED = 0.5
LEAST_IF_GIVEN = 0.1
# In a graph with fewer edges, names may well be right though every edge has changed.
LEAST_EDGES = 20


class Fit(NamedTuple):
    """`kept` holds the original's edges that have a partner, and `possible` is the most that could.

    `torn` counts the edges of either graph that have none, though both their ends do.
    """

    nodes: Transitions
    edges: Transitions
    kept: list[tuple[int, int]]
    possible: int
    torn: int

    @property
    def share(self) -> float:
        return len(self.kept) / self.possible if self.possible else 1.0

    @property
    def worth(self) -> float:
        """For choosing between two matchings of the same graphs."""
        return len(self.kept) + _unchanged(self.edges) + _unchanged(self.nodes) / 2 - self.torn / 8


def fit_of(original: Graph, perturbed: Graph, pairs: Pairs) -> Fit:
    taken = set(pairs.values())
    new_edges = {(a, b): label for a, b, label in perturbed.edges if a in taken and b in taken}
    edges: Transitions = Counter()
    kept, lost = [], 0
    for tail, head, label in original.edges:
        if tail in pairs and head in pairs:
            a, b = pairs[tail], pairs[head]
            found = new_edges.get((a, b) if original.directed or a <= b else (b, a))
            if found is None:
                lost += 1
            else:
                edges[label, found] += 1
                kept.append((tail, head))
    nodes = Counter((original.labels[old], perturbed.labels[new]) for old, new in pairs.items())
    possible = min(len(original.edges), len(perturbed.edges))
    return Fit(nodes, edges, kept, possible, lost + len(new_edges) - len(kept))


def is_like_chance(original: Graph, fit: Fit, searched: bool) -> bool:
    """A matching that was `searched` for must explain more than it takes to write it down.

    Any two graphs have much in common under the best of n! matchings, so the odds of what is
    unchanged are set against that number.
    """
    if not searched:
        return fit.possible >= LEAST_EDGES and fit.share < LEAST_IF_GIVEN
    if fit.share >= CLEARLY_RIGHT:
        return False
    freedom = math.lgamma(fit.nodes.total() + 1)
    by_labels = _surprise(fit.nodes, Counter(original.labels))
    if fit.share < LEAST_IF_SEARCHED:
        return by_labels <= freedom / 2
    by_labels += _surprise(fit.edges, Counter(label for _, _, label in original.edges))
    return by_labels + _information(original, fit) <= freedom


def _information(graph: Graph, fit: Fit) -> float:
    """The mutual information of the two graphs' edges, over the places where an edge is likely.

    Hubs and clusters put edges in the same places in unrelated graphs, so the number of places
    follows from how well degrees and shared neighbours foretell the kept edges.
    """
    around: list[set[int]] = [set() for _ in graph.ids]
    for tail, head, _ in graph.edges:
        around[tail].add(head)
        around[head].add(tail)
    ends = sum(map(len, around)) * (2 if graph.directed else 1)

    def likelihood(a: set[int], b: set[int]) -> float:
        return min(1, max(len(a) * len(b) / ends, len(a & b) / len(a | b)))

    typical = geometric_mean(likelihood(around[tail], around[head]) for tail, head in fit.kept)
    kept, smaller, larger = len(fit.kept), fit.possible, max(len(graph.edges), fit.possible)
    places = max(larger / typical, smaller + larger - kept)
    if kept * places <= smaller * larger:
        return 0.0

    def entropy(*counts: float) -> float:
        return sum(count * math.log(places / count) for count in counts if count > 0)

    joint = entropy(kept, smaller - kept, larger - kept, places - smaller - larger + kept)
    return entropy(smaller, places - smaller) + entropy(larger, places - larger) - joint


def _unchanged(transitions: Transitions) -> int:
    return sum(count for (old, new), count in transitions.items() if old == new)


def _surprise(transitions: Transitions, labels: Counter[str]) -> float:
    total = labels.total()
    return sum(n * math.log(total / labels[a]) for (a, b), n in transitions.items() if a == b)
