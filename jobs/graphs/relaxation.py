"""Aligns two graphs by their shape as a whole, where too much has changed for anchors to hold.

This turns outlines into matrices, and what the nodes look like into a prior for the search.
"""

from collections import Counter

import numpy as np
from scipy import sparse
from scipy.spatial.distance import cdist

from .outline import NO_EDGE, Outline
from .quadratic import Adjacency, Dense, search

# Time and memory grow with the square of this. Of a larger graph, the best connected take part.
MOST_NODES = 4000
FEATURE_WEIGHT = 4.0
# The most that an equal label adds. It is little, because labels may be what misled the anchors.
LABEL_WEIGHT = 2.0
# Without noise, the plan would stay evenly split between the images of a symmetry.
NOISE = 0.05


def align(old: Outline, new: Outline) -> list[tuple[int, int]]:
    """Pairs of nodes, by their places in the outlines. The smaller graph is matched whole."""
    size = min(MOST_NODES, max(len(old.nodes), len(new.nodes)))
    (old_nodes, a, old_features), (new_nodes, b, new_features) = _core(old, size), _core(new, size)
    prior = _resemblance(old_features, new_features)
    prior[: len(old_nodes), : len(new_nodes)] += _label_odds(
        [old.labels[node] for node in old_nodes], [new.labels[node] for node in new_nodes]
    ) + _link_likeness([old.links[n] for n in old_nodes], [new.links[n] for n in new_nodes])
    prior += NOISE * np.random.default_rng(0).standard_normal(prior.shape, np.float32)
    views = [(a, b), (a.T.tocsr(), b.T.tocsr())] if old.directed else [(a, b)]
    partners = search(views, prior)
    return [
        (node, new_nodes[partner])
        for node, partner in zip(old_nodes, partners)
        if partner < len(new_nodes)
    ]


def _core(outline: Outline, size: int) -> tuple[list[int], Adjacency, Dense]:
    """The nodes that take part, and their edges and features, padded with isolated nodes."""
    count = max(size, len(outline.nodes))
    ends = [
        (tail, head)
        for tail, links in enumerate(outline.links)
        for head, link in links.items()
        if outline.edges[link][0] != NO_EDGE
    ]
    tails, heads = np.array(ends, np.int32).reshape(-1, 2).T
    edges = sparse.csr_array((np.ones(len(ends), np.float32), (tails, heads)), (count, count))
    either = edges.maximum(edges.T)
    degree = either.sum(axis=1)
    triangles = np.zeros(count)
    for node, links in enumerate(outline.links):
        triangles[node] = sum(len(links.keys() & outline.links[n].keys()) for n in links)
    clustering = triangles / np.maximum(degree * (degree - 1), 1)
    around = either @ np.column_stack([degree, clustering]) / np.maximum(degree, 1)[:, None]
    features = [np.log1p(degree), clustering, np.log1p(around[:, 0]), around[:, 1]]
    if outline.directed:
        features += [np.log1p(edges.sum(axis=0)), np.log1p(edges.sum(axis=1))]
    core = np.sort(np.argsort(-degree, kind="stable")[:size])
    nodes = core[core < len(outline.nodes)].tolist()
    return nodes, edges[core][:, core], np.column_stack(features)[core]


def _resemblance(old: Dense, new: Dense) -> Dense:
    """Each graph's features are centred apart, since losing edges lowers all its degrees."""
    old, new = old - old.mean(axis=0), new - new.mean(axis=0)
    spread = np.vstack([old, new]).std(axis=0) + 0.05
    spread[1:] *= 2  # The degree counts double.
    return np.asarray(-FEATURE_WEIGHT * cdist(old / spread, new / spread), np.float32)


def _label_odds(old: list[int], new: list[int]) -> Dense:
    counts = Counter(old)
    rarity = np.log([len(old) / counts[label] for label in old], dtype=np.float32)
    return np.asarray(np.equal.outer(old, new) * np.minimum(rarity, LABEL_WEIGHT)[:, None])


def _link_likeness(old: list[dict[int, int]], new: list[dict[int, int]]) -> Dense:
    """The cosine of two nodes' counts of each kind of link. The steps see no labels of edges."""
    kinds: dict[int, int] = {}
    entries = [
        (node, kinds.setdefault(link, len(kinds)))
        for node, links in enumerate(old + new)
        for link in links.values()
    ]
    places = np.array(entries, np.int32).reshape(-1, 2).T
    shape = len(old) + len(new), len(kinds) + 1
    counts = sparse.csr_array((np.ones(len(entries), np.float32), tuple(places)), shape)
    units = sparse.diags_array(np.maximum((counts * counts).sum(axis=1), 1) ** -0.5) @ counts
    return np.asarray(LABEL_WEIGHT * (units[: len(old)] @ units[len(old) :].T).toarray())
