"""A partial matching of two outlines, and how well it explains the perturbed one.

Gains are logarithms of odds: how much likelier the perturbed graph is with a pair matched than
with one node removed and the other added. A change that hits one in twenty costs about 3.
"""

import math
from collections import Counter
from collections.abc import Iterable
from functools import cache

from .outline import NO_EDGE, Outline

FREE = -1
# An original node, a perturbed node, and whether they were matched or unmatched.
Step = tuple[int, int, bool]

REMOVED_NODE = 2.5
ADDED_NODE = 3.0
MODIFIED_NODE = 3.0
# A modification never changes a stem.
OTHER_STEM = 40.0
# A label that just one node has in each graph outweighs any change of edges.
UNIQUE_LABEL = 1e6
# An edge out of nowhere, beyond the rarity of its label. An added leaf brings its edge for free.
ADDED_EDGE = 4.0
# Also the cost of an edge that is added against an existing one.
MODIFIED_EDGE = 4.0
# An edge that vanishes while both ends stay. `calibrate` lowers this where it is common.
REMOVED_EDGE = 8.0


class Matching:
    """`old` nodes are the original's, `new` nodes the perturbed graph's."""

    def __init__(self, old: Outline, new: Outline, trusts_labels: bool = True) -> None:
        self.old, self.new = old, new
        self.new_of = [FREE] * len(old.nodes)
        self.old_of = [FREE] * len(new.nodes)
        self.effort = 0
        self._steps: list[Step] | None = None
        self._gained = 0.0
        self._removed_edge = REMOVED_EDGE
        self._stray_edge = REMOVED_EDGE / 2
        self._edges = old.edges | new.edges | {NO_EDGE: (NO_EDGE, NO_EDGE)}
        self._label_rarity = _rarity(Counter(old.labels + new.labels))
        self._stem_rarity = _rarity(Counter(old.stems + new.stems))
        self._edge_rarity = _rarity(self._count_edges())
        self._unique_labels = _unique(old.labels) & _unique(new.labels) if trusts_labels else set()
        self._cached_link_gain = cache(self._link_gain)

    def match(self, old: int, new: int) -> None:
        self._record(old, new, True)
        self.new_of[old], self.old_of[new] = new, old

    def unmatch(self, old: int, new: int) -> None:
        self._record(old, new, False)
        self.new_of[old] = self.old_of[new] = FREE

    def begin(self) -> None:
        """Starts a trial."""
        self._steps, self._gained = [], 0.0

    def take_back(self) -> tuple[float, list[Step]]:
        """Ends the trial and undoes it. Returns what it gained, and how."""
        steps, self._steps = self._steps or [], None
        self.replay([(old, new, not matched) for old, new, matched in reversed(steps)])
        return self._gained, steps

    def replay(self, steps: list[Step]) -> None:
        for old, new, matched in steps:
            (self.match if matched else self.unmatch)(old, new)

    def is_certain(self, new: int) -> bool:
        return self.new.labels[new] in self._unique_labels

    def gain(self, old: int, new: int) -> float:
        """What the pair is worth, given all other pairs."""
        old_links, new_links = self.old.links[old], self.new.links[new]
        new_of, old_of, link_gain = self.new_of, self.old_of, self._cached_link_gain
        self.effort += 1 + len(old_links) + len(new_links)
        total = self._node_gain(old, new)
        for other, link in old_links.items():
            if new_of[other] != FREE:
                total += link_gain(link, new_links.get(new_of[other], NO_EDGE))
        for other, link in new_links.items():
            if old_of[other] != FREE and old_of[other] not in old_links:
                total += link_gain(NO_EDGE, link)
        return total

    def promise(self, old: int, new: int) -> float:
        """A guess at what the pair will add to its gain once its free neighbours are matched."""
        new_of, old_of = self.new_of, self.old_of
        spare: dict[int, int] = {}
        total = 0.0
        for other, link in self.old.links[old].items():
            if new_of[other] == FREE:
                spare[link] = spare.get(link, 0) + 1
                total -= REMOVED_NODE / 2
        for other, link in self.new.links[new].items():
            if old_of[other] != FREE:
                continue
            if spare.get(link):
                spare[link] -= 1
                total += (REMOVED_NODE + self._cached_link_gain(link, link) - ADDED_EDGE) / 2
            else:
                total -= ADDED_NODE / 2
        for old_round, new_round in zip(self.old.signatures, self.new.signatures):
            if old_round[old] != new_round[new]:
                break
            total += 1
        return total

    def agreement(self, new: int) -> tuple[int, int, int]:
        """Counts a pair's matched neighbours: by the same link, by another, on one side only."""
        old_links, new_links = self.old.links[self.old_of[new]], self.new.links[new]
        new_of, old_of = self.new_of, self.old_of
        same = different = one_sided = 0
        for other, link in old_links.items():
            if new_of[other] == FREE:
                continue
            found = new_links.get(new_of[other])
            if found == link:
                same += 1
            elif found is None:
                one_sided += 1
            else:
                different += 1
        for other in new_links:
            one_sided += old_of[other] != FREE and old_of[other] not in old_links
        return same, different, one_sided

    def pairs(self) -> dict[int, int]:
        """The matched nodes, by their places in the two graphs."""
        old, new = self.old.nodes, self.new.nodes
        return {old[o]: new[n] for o, n in enumerate(self.new_of) if n != FREE}

    def survival(self) -> tuple[int, int, int]:
        """Counts the links between matched nodes: in both graphs, only before, and only after."""
        new_of, old_of, new_links = self.new_of, self.old_of, self.new.links
        kept = [
            new_of[other] in new_links[new]
            for old, new in enumerate(new_of)
            if new != FREE
            for other in self.old.links[old]
            if new_of[other] != FREE
        ]
        after = sum(old_of[n] != FREE for new in new_of if new != FREE for n in new_links[new])
        return sum(kept), kept.count(False), after - sum(kept)

    def calibrate(self, trusted: bool = False) -> None:
        """Learns from the pairs so far how often edges vanish between surviving nodes.

        Mistakes look like new edges, so only `trusted` pairs teach how often those appear.
        """
        kept, lost, gained = self.survival()
        if lost:
            least = 1.0 if trusted else 2.0
            self._removed_edge = min(REMOVED_EDGE, max(least, math.log((kept + lost) / lost)))
        self._stray_edge = min(self._stray_edge, self._removed_edge / 2)
        if trusted and gained:
            self._stray_edge = min(self._stray_edge, math.log((kept + gained) / gained) / 2)
        self._cached_link_gain.cache_clear()

    def _record(self, old: int, new: int, matched: bool) -> None:
        if self._steps is not None:
            self._steps.append((old, new, matched))
            self._gained += self.gain(old, new) * (1 if matched else -1)

    def _node_gain(self, old: int, new: int) -> float:
        label, stem = self.new.labels[new], self.new.stems[new]
        total = REMOVED_NODE + ADDED_NODE
        if label == self.old.labels[old]:
            total += UNIQUE_LABEL if label in self._unique_labels else self._label_rarity[label]
        elif stem == self.old.stems[old]:
            total += self._stem_rarity[stem] - MODIFIED_NODE
        else:
            total -= OTHER_STEM
        if self.old.loops[old] or self.new.loops[new]:
            total += self._edge_gain(self.old.loops[old], self.new.loops[new], False)
        links = self.new.links[new]
        if len(links) == 1:
            (link,) = links.values()
            if not (self.new.directed and self._edges[link][0]):  # It may be an added leaf.
                total -= ADDED_EDGE
        return total

    def _link_gain(self, old_link: int, new_link: int) -> float:
        (old_out, old_in), (new_out, new_in) = self._edges[old_link], self._edges[new_link]
        total = self._edge_gain(old_out, new_out, bool(old_in and new_in))
        if self.new.directed:
            total += self._edge_gain(old_in, new_in, bool(old_out and new_out))
        return total

    def _edge_gain(self, old_label: int, new_label: int, has_reverse: bool) -> float:
        if new_label == NO_EDGE:
            return -self._removed_edge if old_label else 0.0
        if new_label == old_label:
            return ADDED_EDGE + self._edge_rarity[new_label]
        if old_label or has_reverse:
            return ADDED_EDGE - MODIFIED_EDGE
        return -self._stray_edge

    def _count_edges(self) -> Counter[int]:
        counts: Counter[int] = Counter()
        for outline in (self.old, self.new):
            counts.update(
                self._edges[link][0] for links in outline.links for link in links.values()
            )
            counts.update(outline.loops)
        del counts[NO_EDGE]
        return counts


def _rarity(counts: Counter[int]) -> dict[int, float]:
    total = counts.total()
    return {value: math.log(total / count) for value, count in counts.items()}


def _unique(values: Iterable[int]) -> set[int]:
    return {value for value, count in Counter(values).items() if count == 1}
