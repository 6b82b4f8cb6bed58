"""Extends a matching along edges, and cuts it back where the neighbours object."""

import heapq
from collections.abc import Iterable
from itertools import islice

from .lookup import Lookup
from .matching import FREE, Matching

# A node with more neighbours is not revisited whenever one of them changes, which would take
# quadratic time.
HUB = 32
# How much of the runner-up's score counts against the best: the lead decides, then the score.
RUNNER_UP = 0.9

Choice = tuple[float, int, int]


class Growth:
    def __init__(self, matching: Matching) -> None:
        self.matching = matching
        self._around_hubs: dict[int, Lookup] = {}

    def candidates(self, new: int) -> list[int]:
        """The neighbours of the partners of the node's neighbours, free or not."""
        matching = self.matching
        found: dict[int, object] = {}
        partners = (matching.old_of[other] for other in matching.new.links[new])
        for partner in islice((old for old in partners if old != FREE), HUB):
            links = matching.old.links[partner]
            if len(links) <= HUB:
                found.update(links)
                continue
            if partner not in self._around_hubs:
                self._around_hubs[partner] = Lookup(matching, list(links))
            found.update(dict.fromkeys(self._around_hubs[partner].like(new)))
        # A hub does not shrink to a leaf, and would be costly to compare with each of them.
        most_links = HUB + 4 * len(matching.new.links[new])
        return [old for old in found if len(matching.old.links[old]) <= most_links]

    def grow(self, nodes: Iterable[int]) -> None:
        """Matches outwards from the perturbed `nodes`, always where the choice is clearest."""
        matching, links = self.matching, self.matching.new.links
        queue: list[Choice] = []
        latest: dict[int, Choice | None] = {}

        def consider(new: int) -> None:
            latest[new] = choice = self._choose(new)
            if choice:
                heapq.heappush(queue, choice)

        for new in nodes:
            if matching.old_of[new] == FREE:
                consider(new)
        while queue:
            _, new, old = choice = heapq.heappop(queue)
            if latest[new] is not choice:
                continue
            if matching.new_of[old] != FREE or matching.gain(old, new) <= 0:
                consider(new)
                continue
            matching.match(old, new)
            for other in links[new]:
                is_due = len(links[other]) <= HUB or other not in latest
                if is_due and matching.old_of[other] == FREE:
                    consider(other)

    def prune(self, nodes: Iterable[int]) -> None:
        """Unmatches, worst first, the pairs that half of their matched neighbours contradict."""
        matching, links = self.matching, self.matching.new.links

        def support(new: int) -> int:
            if matching.old_of[new] == FREE or matching.is_certain(new):
                return 1
            same, different, one_sided = matching.agreement(new)
            return same + different - one_sided if one_sided else 1

        queue = sorted((value, new) for new in nodes if (value := support(new)) <= 0)
        while queue:
            was, new = heapq.heappop(queue)
            if (now := support(new)) > 0:
                continue
            if now > was:
                heapq.heappush(queue, (now, new))
                continue
            matching.unmatch(matching.old_of[new], new)
            for other in links[new]:
                if len(links[other]) <= HUB:
                    heapq.heappush(queue, (support(other), other))
        self._around_hubs.clear()

    def _choose(self, new: int) -> Choice | None:
        """The best free candidate, behind a priority that is lower for a clearer lead."""
        matching = self.matching
        scores = [
            (gain + matching.promise(old, new), old)
            for old in self.candidates(new)
            if matching.new_of[old] == FREE and (gain := matching.gain(old, new)) > 0
        ]
        if not scores:
            return None
        scores.sort()
        best, old = scores.pop()
        runner_up = max(scores[-1][0], 0) if scores else 0
        return RUNNER_UP * runner_up - best, new, old
