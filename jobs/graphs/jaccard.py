"""The baseline: nodes correspond when the ids that they can reach are nearly the same."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

from .model import Graph, Id, edge_order

Piece = list[tuple[Id, list[Id]]]
Score = tuple[Id, Id, float]


def cut(graph: Graph, depth: int, pieces: int) -> list[Piece]:
    """Deals out each node that has outgoing edges, with its neighbourhood."""
    heads: list[list[int]] = [[] for _ in graph.ids]
    for tail, head, _ in graph.edges:
        heads[tail].append(head)
        if not graph.directed:
            heads[head].append(tail)
    dealt: list[Piece] = [[] for _ in range(pieces)]
    for node, id_ in enumerate(graph.ids):
        if heads[node]:
            reached = frontier = {node}
            for _ in range(depth):
                frontier = {head for tail in frontier for head in heads[tail]} - reached
                reached = reached | frontier
            dealt[node % pieces].append((id_, [graph.ids[other] for other in reached]))
    return dealt


def candidates(old: Piece, new: Piece, threshold: float) -> Iterator[tuple[int, list[int]]]:
    """For each position in `old`, those in `new` that could reach the threshold.

    Such a pair shares at least `threshold` of either neighbourhood. So with all ids in one order,
    it shares one of the first few of each, and rare ids first make that a sharp test.
    """
    counts = Counter(id_ for _, neighbourhood in old + new for id_ in neighbourhood)
    rank = {id_: place for place, id_ in enumerate(sorted(counts, key=counts.__getitem__))}

    def least_shared(neighbourhood: list[Id]) -> int:
        return math.ceil(threshold * len(neighbourhood) - 1e-9)  # Rounding must lose no pair.

    def prefix(neighbourhood: list[Id]) -> list[int]:
        ranks = sorted(rank[id_] for id_ in neighbourhood)
        spare = len(ranks) - least_shared(neighbourhood)
        # At threshold 0 even strangers pass, so all get one rank in common.
        return ranks[: spare + 1] if spare < len(ranks) else [*ranks, -1]

    holders = defaultdict(list)
    for position, (_, neighbourhood) in enumerate(new):
        for place in prefix(neighbourhood):
            holders[place].append(position)
    for position, (_, mine) in enumerate(old):
        sharing = {other for place in prefix(mine) for other in holders.get(place, ())}
        yield (
            position,
            [
                other
                for other in sharing
                if len(new[other][1]) >= least_shared(mine)
                and len(mine) >= least_shared(new[other][1])
            ],
        )


def score(old: Piece, new: Piece, threshold: float) -> list[Score]:
    """Every pair of one shard whose Jaccard similarity is at least `threshold`."""
    scores = []
    for position, others in candidates(old, new, threshold):
        old_id, mine = old[position][0], set(old[position][1])
        for new_id, theirs in (new[other] for other in others):
            shared = len(mine.intersection(theirs))
            similarity = shared / (len(mine) + len(theirs) - shared)
            if similarity >= threshold:
                scores.append((old_id, new_id, similarity))
    return scores


def assign(scores: list[Score]) -> tuple[dict[Id, Id], set[Id]]:
    """Partners, best score first and equal ids first among those; and which are modified."""
    partners: dict[Id, Id] = {}
    taken, modified = set(), set()
    for old, new, similarity in sorted(
        scores, key=lambda s: (-s[2], s[0] != s[1], edge_order(s[:2]))
    ):
        if old not in partners and new not in taken:
            partners[old] = new
            taken.add(new)
            if old != new or similarity < 1:
                modified.add(old)
    return partners, modified
