"""Searches for the permutation that keeps most edges: the quadratic assignment problem.

Like FUGAL (Bommakanti et al., NeurIPS 2024), it relaxes the permutation to a doubly stochastic
plan, which a prior guides and Sinkhorn steps keep balanced. The steps differ: each neighbour adds
a logarithm of odds, so that a hub cannot drown out the rest.
"""

from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment

Dense = NDArray[Any]
Adjacency = Any  # A sparse array, or a dense one where that multiplies faster.
# Both graphs' outgoing edges, and if they are directed, also their incoming ones.
Views = list[tuple[Adjacency, Adjacency]]


class Attempt(NamedTuple):
    prior_weight: float
    # How much an edge is discounted for its triangles. Any two cliques fit each other, so only the
    # edges between cliques tell them apart.
    discount: float
    # Whether the regions that fit best so far are held in place.
    holds: bool


ATTEMPTS = [
    Attempt(1.0, 0.0, holds=False),
    Attempt(0.5, 1.0, holds=False),
    Attempt(0.5, 0.0, holds=True),
    Attempt(0.5, 0.5, holds=True),
    Attempt(0.5, 0.0, holds=True),
]
# Further attempts are made only while the cells of all their plans stay within this number.
MOST_CELLS = 12_000_000
# Attempts end once they keep all edges, or two keep as many, to within this share.
TOLERANCE = 0.003
HELD_SHARE = 0.3
HELD_ODDS = 5
STEPS = 40
SINKHORN_STEPS = 25
# How much the neighbours count in the first step and in the last.
SHARPNESS = 0.7, 1.5
# The odds that an edge is kept. They are set low, since early plans are mostly wrong.
KEPT_ODDS = 0.2
# Smaller exponents give denormal numbers, which are slow.
LEAST_EXPONENT = -40
DENSE_SHARE = 0.05
SWAP_ROUNDS = 20


def search(views: Views, prior: Dense) -> Dense:
    """Each row's column. `prior` holds the logarithm of each pair's odds."""
    a, b = views[0]
    best, most = np.arange(len(prior)), -1.0
    for attempt in ATTEMPTS[: max(1, MOST_CELLS // prior.size)]:
        start = prior * np.float32(attempt.prior_weight)
        if attempt.holds:
            held = _best_regions(a, b[best][:, best])
            start[held, best[held]] += HELD_ODDS
        weighted = [(_weigh(x, attempt.discount), _weigh(y, attempt.discount)) for x, y in views]
        partners = linear_sum_assignment(_plan(weighted, start), maximize=True)[1]
        _swap(views, partners)
        kept = (a * b[partners][:, partners]).sum() / max(1, min(a.nnz, b.nnz))
        confirmed = not attempt.holds and abs(kept - most) <= TOLERANCE
        if kept > most:
            best, most = partners, kept
        if confirmed or most >= 1 - TOLERANCE:
            break
    return best


def _weigh(edges: Adjacency, discount: float) -> Adjacency:
    if not (discount and edges.nnz):
        return edges
    either, weighted = edges.maximum(edges.T), edges.copy()
    weights = (1 + (either @ either).toarray()[edges.nonzero()]) ** -discount
    weighted.data = weights / weights.mean()
    return weighted


def _best_regions(a: Adjacency, placed: Adjacency) -> Dense:
    """The nodes that keep most of their edges, averaged over a few hops around them."""
    a, placed = a.maximum(a.T), placed.maximum(placed.T)
    degree = np.maximum(a.sum(axis=1), 1)
    share = (a * placed).sum(axis=1) / np.clip(placed.sum(axis=1), 1, degree)
    for _ in range(6):
        share = (share + a @ share / degree) / 2
    return np.flatnonzero(share >= np.quantile(share, 1 - HELD_SHARE))


def _plan(views: Views, prior: Dense) -> Dense:
    """How likely each pair is."""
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


def _swap(views: Views, partners: Dense) -> None:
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
