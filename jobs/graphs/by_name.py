"""Matching by names: the partners that they give, and likely renames."""

import heapq
from collections import Counter, defaultdict
from difflib import SequenceMatcher

from msgspec.structs import replace

from . import structure
from .model import Diff, Graph, Id, Pairs, id_order
from .names import ID, names_of, sole_pairs
from .outline import outline_of

LEAST_RENAME_SCORE = 0.5
# A neighbour or a piece of a name that more added nodes share says nothing of any one of them.
MOST_SHARING = 50
RENAME_CANDIDATES = 5


def assign(original: Graph, perturbed: Graph, key: str) -> Pairs:
    """Nodes of one name are partners. Where a name repeats or is missing, the edges decide."""
    old, new = names_of(original, key), names_of(perturbed, key)
    pairs = sole_pairs(old, new)
    if (Counter(old) & Counter(new)).total() == len(pairs):
        return pairs
    outlines = [
        outline_of(replace(graph, labels=names, stems=names))
        for graph, names in ((original, old), (perturbed, new))
    ]
    grown = structure.grow(outlines[0], outlines[1], []).matching.pairs()
    pairs |= {o: n for o, n in grown.items() if old[o] == new[n]}
    spare, taken = defaultdict(list), set(pairs.values())
    for node in reversed(outlines[1].nodes):
        if node not in taken:
            spare[new[node]].append(node)
    for node in outlines[0].nodes:
        if node not in pairs and spare[old[node]]:
            pairs[node] = spare[old[node]].pop()
    return pairs


def renames(original: Graph, perturbed: Graph, key: str, diff: Diff) -> list[tuple[Id, Id, float]]:
    """Removed and added nodes that may be one, by their neighbours and spelling. Best first."""
    if not (diff.nodes.removed and diff.nodes.added):
        return []
    old = _surroundings(original, diff.nodes.removed, dict(diff.matches))
    new = _surroundings(perturbed, diff.nodes.added, {n: n for _, n in diff.matches})
    old_names, new_names = (dict(zip(g.ids, names_of(g, key))) for g in (original, perturbed))

    def clues(name: str, around: set[object]) -> list[object]:
        return [*around, *{name.lower()[start : start + 4] for start in range(len(name) - 3)}]

    holders = defaultdict(list)
    for node, around in new.items():
        for clue in clues(new_names[node], around):
            holders[clue].append(node)
    scored = []
    for node, around in old.items():
        groups = (holders.get(clue, ()) for clue in clues(old_names[node], around))
        votes = Counter(other for group in groups if len(group) <= MOST_SHARING for other in group)
        ranked = [(-count, id_order(other)) for other, count in votes.items()]
        for _, (_, other) in heapq.nsmallest(RENAME_CANDIDATES, ranked):
            spelling = 0.0
            if isinstance(node, str) or key != ID:
                texts = old_names[node].lower()[:200], new_names[other].lower()[:200]
                spelling = SequenceMatcher(None, *texts).ratio()
            either = around | new[other]
            place = len(around & new[other]) / len(either) if either else spelling**2
            if (score := round(0.6 * place + 0.4 * spelling, 3)) >= LEAST_RENAME_SCORE:
                scored.append((node, other, score))
    found, old_taken, new_taken = [], set(), set()
    for node, other, score in sorted(scored, key=lambda s: (-s[2], id_order(s[0]), id_order(s[1]))):
        if node not in old_taken and other not in new_taken:
            found.append((node, other, score))
            old_taken.add(node)
            new_taken.add(other)
    return found


def _surroundings(graph: Graph, nodes: list[Id], partners: dict[Id, Id]) -> dict[Id, set[object]]:
    """Each node's matched neighbours, by their perturbed ids, with the direction of the edge."""
    around: dict[Id, set[object]] = {node: set() for node in nodes}
    for tail, head, _ in graph.edges:
        a, b = graph.ids[tail], graph.ids[head]
        for node, other, outwards in ((a, b, graph.directed), (b, a, False)):
            if node in around and other in partners:
                around[node].add((partners[other], outwards))
    return around
