"""Aligns two graphs by their shape as a whole, where too much has changed for anchors to hold.

Like FUGAL (Bommakanti et al., NeurIPS 2024), it relaxes the quadratic assignment to a doubly
stochastic plan, which features of degree and clustering guide and Sinkhorn steps keep balanced.
The steps differ: each neighbour adds a logarithm of odds, so that a hub cannot drown out the rest.
"""

from collections import Counter
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .outline import NO_EDGE, Outline

Dense = NDArray[Any]
Adjacency = Any  # A sparse array, or a dense one where that multiplies faster.

# Time and memory grow with the square of this. Of a larger graph, the best connected take part.
MOST_NODES = 4000
STEPS = 40
SINKHORN_STEPS = 25
FEATURE_WEIGHT = 4.0
# How much the neighbours count in the first step and in the last.
SHARPNESS = 0.7, 1.5
# The odds that an edge is kept. They are set low, since early plans are mostly wrong.
KEPT_ODDS = 0.2
# The most that an equal label adds. It is little, because labels may be what misled the anchors.
LABEL_WEIGHT = 2.0
# Without noise, the plan would stay evenly split between the images of a symmetry.
NOISE = 0.05
# Smaller exponents give denormal numbers, which are slow.
LEAST_EXPONENT = -40
DENSE_SHARE = 0.05
SWAP_ROUNDS = 20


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
    partners = linear_sum_assignment(_plan(views, prior), maximize=True)[1]
    _swap(views, partners)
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


def _plan(views: list[tuple[Adjacency, Adjacency]], prior: Dense) -> Dense:
    """How likely each pair is. A view is both graphs' outgoing edges, or their incoming ones."""
    terms = []
    for a, b in views:
        # How much likelier than by chance it is that a kept edge joins two nodes of such degrees.
        chance = np.outer(np.maximum(a.sum(axis=1), 1), np.maximum(b.sum(axis=0), 1))
        back = np.outer(np.maximum(a.sum(axis=0), 1), np.maximum(b.sum(axis=1), 1))
        odds = np.float32(KEPT_ODDS * max(a.nnz, b.nnz))
        if a.nnz > DENSE_SHARE * prior.size:
            a, b = a.toarray(), b.toarray()
        terms.append((a, b, odds / back, odds / chance))
    prices = np.zeros(len(prior), np.float32)
    plan = _sinkhorn(prior.copy(), prices)
    for sharpness in np.geomspace(*SHARPNESS, STEPS, dtype=np.float32):
        support = np.zeros_like(prior)
        for a, b, old_odds, new_odds in terms:
            support += a @ np.log1p((b @ plan.T).T * old_odds)
            support += (b @ np.log1p(a @ plan * new_odds).T).T
        # Half a step: with whole ones, neighbours would trade places for ever.
        plan += _sinkhorn(prior + sharpness / 2 * support, prices)
        plan /= 2
    return plan


def _sinkhorn(gains: Dense, prices: Dense) -> Dense:
    """Turns `gains` into a plan, in place. The columns' `prices` carry over to the next call."""
    gains -= prices
    gains -= gains.max(axis=1, keepdims=True)
    best = gains.max(axis=0)
    gains -= best
    plan = np.exp(np.maximum(gains, LEAST_EXPONENT, out=gains), out=gains)
    rows: Dense = np.ones(len(plan), np.float32)
    for _ in range(SINKHORN_STEPS):
        columns = 1 / (rows @ plan)
        rows = 1 / (plan @ columns)
    plan *= rows[:, None]
    plan *= columns
    prices += best - np.log(columns)
    prices -= prices.mean()
    return np.asarray(plan)


def _swap(views: list[tuple[Adjacency, Adjacency]], partners: Dense) -> None:
    """Lets two nodes trade partners wherever that keeps more edges."""
    either: Adjacency = sum(a for a, _ in views)
    for _ in range(SWAP_ROUNDS):
        placed = [(a, b[partners][:, partners]) for a, b in views]
        kept: Any = sum((a @ b.T).toarray() for a, b in placed)
        gains = kept - kept.diagonal()[:, None]
        # The sums above miss what becomes of the edges between the two nodes themselves.
        gains += (either * sum(b for _, b in placed)).toarray() / len(views)
        gains = gains + gains.T
        others, best = gains.argmax(axis=1), gains.max(axis=1)
        if best.max() <= 0:
            return
        stale = np.zeros(len(partners), bool)
        for node in np.argsort(-best, kind="stable")[: np.count_nonzero(best > 0)]:
            pair = [node, others[node]]
            if not stale[pair].any():
                partners[pair] = partners[pair[::-1]]
                stale[pair] = stale[either[pair].indices] = True
