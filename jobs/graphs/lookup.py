"""Finds original nodes that resemble a perturbed one, without trying them all."""

from collections import defaultdict
from itertools import combinations

from .matching import FREE, Matching
from .outline import Outline

PER_FEATURE = 6
LINKS_USED = 4


class Lookup:
    """Holds `nodes` in order of preference, and forgets those that it finds matched."""

    def __init__(self, matching: Matching, nodes: list[int]) -> None:
        self._matching = matching
        self._holders: dict[object, list[int]] = defaultdict(list)
        for node in reversed(nodes):
            for feature in _features(matching.old, node):
                self._holders[feature].append(node)

    def like(self, new: int) -> list[int]:
        """A few free nodes for each feature of `new`."""
        found = []
        for feature in _features(self._matching.new, new):
            holders, free = self._holders[feature], list[int]()
            while holders and len(free) < PER_FEATURE:
                if self._matching.new_of[node := holders.pop()] == FREE:
                    free.append(node)
            holders += reversed(free)
            found += free
        return list(dict.fromkeys(found))


def _features(outline: Outline, node: int) -> list[object]:
    """The most telling come first. The stem is the same for all nodes of a DOT graph."""
    links = sorted(outline.links[node].values())[:LINKS_USED]
    return [
        *(round_[node] for round_ in reversed(outline.signatures)),
        *dict.fromkeys(combinations(links, 2)),
        *dict.fromkeys(links),
        outline.labels[node],
        outline.stems[node],
    ]
