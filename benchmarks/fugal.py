"""FUGAL in NumPy, as the peer of graph_diff.

The method and its settings are those of Bommakanti, Vonteri, Skitsas, Ranu, Mottin and Karras,
"FUGAL: Feature-fortified Unrestricted Graph Alignment", NeurIPS 2024.
"""

import json
import sys

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

Matrix = NDArray[np.float64]

ROUNDS = 15
STEPS = 10
SINKHORN_STEPS = 500
SINKHORN_ERROR = 1e-3


def align(old: Matrix, new: Matrix, mu: float = 1.0) -> list[int]:
    """Each old node's partner, given symmetric adjacency matrices of one size."""
    distances = mu * cdist(_features(old), _features(new))
    plan = np.full(old.shape, 1 / len(old))
    for sharpness in range(ROUNDS):
        for step in range(1, STEPS + 1):
            gradient = distances - 2 * (old @ plan @ new) + sharpness * (1 - 2 * plan)
            plan += 2 / (2 + step) * (_sinkhorn(gradient) - plan)
    return list(linear_sum_assignment(plan, maximize=True)[1])


def _features(adjacency: Matrix) -> Matrix:
    """Degree and clustering, and the neighbours' means of both."""
    degree = adjacency.sum(axis=1)
    closed = (adjacency @ adjacency * adjacency).sum(axis=1)
    own = np.column_stack([degree, closed / np.maximum(degree * (degree - 1), 1)])
    return np.hstack([own, adjacency @ own / np.maximum(degree, 1)[:, None]])


def _sinkhorn(cost: Matrix) -> Matrix:
    # Shifting a row or a column changes no result, and keeps the exponential in range.
    cost = cost - cost.min(axis=1, keepdims=True)
    kernel: Matrix = np.exp(np.maximum(cost.min(axis=0) - cost, -200))
    rows = np.ones(len(cost))
    for step in range(SINKHORN_STEPS):
        columns = 1 / (rows @ kernel)
        rows = 1 / (kernel @ columns)
        if step % 10 == 0 and np.square(rows @ kernel * columns - 1).sum() < SINKHORN_ERROR:
            break
    kernel *= rows[:, None] * columns
    return kernel


def main(*paths: str) -> None:
    """Prints the matches of two edge lists as JSON. The smaller graph gets isolated nodes."""
    lists = [np.loadtxt(path, dtype=int) for path in paths]
    ids = [np.unique(edges) for edges in lists]
    size = max(map(len, ids))
    old, new = matrices = np.zeros((2, size, size))
    for matrix, edges, known in zip(matrices, lists, ids):
        tails, heads = np.searchsorted(known, edges).T
        matrix[tails, heads] = matrix[heads, tails] = 1
    pairs = zip(ids[0], align(old, new))
    print(json.dumps([(int(id_), int(ids[1][n])) for id_, n in pairs if n < len(ids[1])]))


if __name__ == "__main__":
    main(*sys.argv[1:])
