"""Matching by names: the partners that they give, and likely renames."""

import heapq
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from difflib import SequenceMatcher

from msgspec.structs import replace

from . import structure
from .model import Graph, Id, Pairs, Plan, id_order
from .names import ID, KEYS, extend, labels_of, loose_pairs, names_of, sole_pairs
from .outline import outline_of

# Two nodes stand in one place if they share this much of the neighbours that both graphs have.
SAME_PLACE = 0.5
LEAST_RENAME_SCORE = 0.5
# A neighbour or a piece of a name that more added nodes share says nothing of any one of them.
MOST_SHARING = 50
RENAME_CANDIDATES = 5


def assign(original: Graph, perturbed: Graph, plan: Plan) -> Pairs:
    """Nodes of one name are partners. So are others that agree in two of id, label and place."""
    graphs = original, perturbed
    old, new = (names_of(graph, plan.key) for graph in graphs)
    pairs = sole_pairs(old, new)
    if plan.method == "ids" or len(pairs) == min(len(old), len(new)):
        return pairs
    if plan.key == ID:
        for key in KEYS[1:]:
            before, after = (labels_of(graph, key) for graph in graphs)
            by_label = {o: n for o, n in sole_pairs(before, after).items() if before[o]}
            extend(pairs, _in_place(*graphs, pairs, by_label, SAME_PLACE))
        return pairs

    by_id = sole_pairs(names_of(original, ID), names_of(perturbed, ID))
    by_both = {o: n for o, n in by_id.items() if old[o] == new[n]}
    extend(pairs, (p for p in _in_place(*graphs, pairs, by_id, 1) if p[0] in by_both))
    extend(pairs, _by_edges(*graphs, old, new, pairs))
    extend(pairs, by_both.items())
    extend(pairs, loose_pairs(old, new).items())
    extend(pairs, _in_place(*graphs, pairs, by_id, SAME_PLACE))
    extend(pairs, _namesakes(old, new, pairs))
    return pairs


def _in_place(
    original: Graph, perturbed: Graph, pairs: Pairs, candidates: Pairs, least: float
) -> list[tuple[int, int]]:
    """The free candidates that share enough of their neighbours, if all candidates are right."""
    assumed = dict(pairs)
    extend(assumed, candidates.items())
    free = {old: new for old, new in assumed.items() if old not in pairs}
    before = _surroundings(original, free, assumed)
    after = _surroundings(perturbed, free.values(), {new: new for new in assumed.values()})
    return [
        (old, new)
        for old, new in free.items()
        if len(before[old] & after[new]) >= least * len(before[old] | after[new])
    ]


def _by_edges(
    original: Graph, perturbed: Graph, old: list[str], new: list[str], pairs: Pairs
) -> list[tuple[int, int]]:
    """Free nodes of one name, where that name repeats or is missing."""
    if not any(_namesakes(old, new, pairs)):
        return []
    # A name of its own holds each pair that is settled.
    old, new = list(old), list(new)
    for o, n in pairs.items():
        old[o] = new[n] = f"\0{o}"
    before, after = (
        outline_of(replace(graph, labels=names, stems=names))
        for graph, names in ((original, old), (perturbed, new))
    )
    grown = structure.grow(before, after, []).matching.pairs()
    return [(o, n) for o, n in grown.items() if old[o] == new[n]]


def _namesakes(old: list[str], new: list[str], pairs: Pairs) -> Iterator[tuple[int, int]]:
    """Free nodes of one name, paired in the order of their files."""
    spare, taken = defaultdict(list), set(pairs.values())
    for node in reversed(range(len(new))):
        if node not in taken:
            spare[new[node]].append(node)
    for node, name in enumerate(old):
        if node not in pairs and spare[name]:
            yield node, spare[name].pop()


def renames(
    original: Graph, perturbed: Graph, key: str, pairs: Pairs
) -> list[tuple[Id, Id, float]]:
    """Removed and added nodes that may be one, by their neighbours and spelling. Best first."""
    taken = {new: new for new in pairs.values()}
    removed = [node for node in range(len(original.ids)) if node not in pairs]
    added = [node for node in range(len(perturbed.ids)) if node not in taken]
    if not (removed and added):
        return []
    old = {original.ids[n]: near for n, near in _surroundings(original, removed, pairs).items()}
    new = {perturbed.ids[n]: near for n, near in _surroundings(perturbed, added, taken).items()}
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


def _surroundings(graph: Graph, nodes: Iterable[int], partners: Pairs) -> dict[int, set[object]]:
    """Each node's matched neighbours, as perturbed nodes, with the direction of the edge."""
    around: dict[int, set[object]] = {node: set() for node in nodes}
    for tail, head, _ in graph.edges:
        for node, other, outwards in ((tail, head, graph.directed), (head, tail, False)):
            if node in around and other in partners:
                around[node].add((partners[other], outwards))
    return around
