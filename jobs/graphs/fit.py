"""How much of two graphs a matching explains, and whether chance could do as well."""

import math
from collections import Counter
from typing import NamedTuple

from .attributes import Transitions
from .model import Graph

# Nodes by their places in the original and in the perturbed graph.
Pairs = dict[int, int]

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
    tails, heads = (Counter(edge[end] for edge in original.edges) for end in (0, 1))
    if not original.directed:
        tails = heads = tails + heads
    ends = tails.total()
    by_edges = sum(max(0, math.log(ends / (tails[a] * heads[b]))) for a, b in fit.kept)
    # Saying which of the edges are kept has its price too.
    which = -fit.possible * sum(p * math.log(p) for p in (fit.share, 1 - fit.share))
    return by_labels + by_edges - which + len(fit.kept) * fit.share <= freedom


def _unchanged(transitions: Transitions) -> int:
    return sum(count for (old, new), count in transitions.items() if old == new)


def _surprise(transitions: Transitions, labels: Counter[str]) -> float:
    total = labels.total()
    return sum(n * math.log(total / labels[a]) for (a, b), n in transitions.items() if a == b)
