"""A graph as the default method sees it: attributes and shape, but no ids."""

from collections import Counter
from functools import cache
from hashlib import blake2b

from msgspec import Struct

from .model import Graph

NO_EDGE = 0
ROUNDS = 3
# Nodes and edges that further rounds may visit, to tell apart the nodes of a regular graph.
ORDER_EFFORT = 500_000


class Outline(Struct):
    """Labels and stems are hashes here, so they compare across graphs.

    A link is what lies between a node and one neighbour: a hash that `edges` turns into the labels
    of the outgoing and the incoming edge. A node's signature of round k hashes all that is within
    k + 1 hops. Nodes stand in the order of their signatures, which keeps the file's order out of
    every tie but those between look-alikes; `nodes` leads back to their places in the graph.
    """

    directed: bool
    nodes: list[int]
    labels: list[int]
    stems: list[int]
    loops: list[int]
    links: list[dict[int, int]]
    edges: dict[int, tuple[int, int]]
    signatures: list[list[int]]


def outline_of(graph: Graph) -> Outline:
    @cache
    def digest(text: str) -> int:
        return int.from_bytes(blake2b(text.encode(), digest_size=7).digest()) + 1

    labels = {(tail, head): digest(label) for tail, head, label in graph.edges}
    loops = [NO_EDGE] * len(graph.ids)
    links: list[dict[int, int]] = [{} for _ in graph.ids]
    edges: dict[int, tuple[int, int]] = {}
    for (tail, head), label in labels.items():
        if tail == head:
            loops[tail] = label
            continue
        back = labels.get((head, tail), NO_EDGE) if graph.directed else label
        links[tail][head] = there = hash((label, back))
        links[head][tail] = here = hash((back, label))
        edges[there], edges[here] = (label, back), (back, label)

    signatures = []
    last = [hash((digest(label), loop)) for label, loop in zip(graph.labels, loops)]
    for _ in range(ROUNDS):
        last = _widen(last, links)
        signatures.append(last)
    nodes = _order(last, links, rounds=ORDER_EFFORT // (1 + len(last) + len(labels)))
    place = [0] * len(nodes)
    for index, node in enumerate(nodes):
        place[node] = index
    return Outline(
        graph.directed,
        nodes,
        labels=[digest(graph.labels[node]) for node in nodes],
        stems=[digest(graph.stems[node]) for node in nodes],
        loops=[loops[node] for node in nodes],
        links=[dict(sorted([(place[n], link) for n, link in links[m].items()])) for m in nodes],
        edges=edges,
        signatures=[[round_[node] for node in nodes] for round_ in signatures],
    )


def _order(signatures: list[int], links: list[dict[int, int]], rounds: int) -> list[int]:
    """The nodes in an order that equal graphs share, however their files list them."""
    for _ in range(rounds):
        kinds = len(set(signatures))
        signatures = _widen(signatures, links)
        counts = Counter(signatures)
        if len(counts) == kinds:
            # What still looks alike is symmetric. Marking one node breaks its symmetry.
            tied = [own for own, around in zip(signatures, links) if around and counts[own] > 1]
            if not tied:
                break
            signatures[signatures.index(min(tied))] += 1
    return sorted(range(len(signatures)), key=signatures.__getitem__)


def _widen(signatures: list[int], links: list[dict[int, int]]) -> list[int]:
    """The next round. Unlike those of strings, Python's hashes of integers never vary."""
    return [
        hash((own, *sorted([hash((link, signatures[other])) for other, link in around.items()])))
        for own, around in zip(signatures, links)
    ]
