"""The default method's shards: pairs of nodes that share something no other node has."""

from collections import Counter

from .outline import Outline

# Each node with its features.
Piece = list[tuple[int, list[int]]]
# An original node, a perturbed node, and how many features they alone share.
Anchor = tuple[int, int, int]

_SHARED = -1


def cut(outline: Outline, pieces: int) -> list[Piece]:
    """Deals out the nodes by their one-hop signature.

    Every feature includes that signature, so a piece holds all nodes that have the feature and
    the anchors do not depend on the number of pieces.
    """
    near, middle, far = outline.signatures
    dealt: list[Piece] = [[] for _ in range(pieces)]
    for node, links in enumerate(outline.links):
        own = near[node]
        features = {own, middle[node], far[node]}
        # One intact neighbour is enough for these, where a signature needs them all.
        for other, link in links.items():
            features.add(hash((own, link, near[other])))
            features.add(hash((own, link, middle[other])))
        dealt[own % pieces].append((node, sorted(features)))
    return dealt


def score(old: Piece, new: Piece) -> list[Anchor]:
    old_holders, new_holders = _sole_holders(old), _sole_holders(new)
    votes = Counter(
        (node, new_holders[feature])
        for feature, node in old_holders.items()
        if feature in new_holders
    )
    return [(old_node, new_node, count) for (old_node, new_node), count in votes.items()]


def _sole_holders(piece: Piece) -> dict[int, int]:
    holders: dict[int, int] = {}
    for node, features in piece:
        for feature in features:
            holders[feature] = _SHARED if feature in holders else node
    return {feature: node for feature, node in holders.items() if node != _SHARED}
