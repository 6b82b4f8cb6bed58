"""Corrects choices that looked right at the time, and places detached parts of the graph."""

from bisect import bisect_left

from .growth import HUB, Growth
from .lookup import Lookup
from .matching import FREE, Matching, Step

# How many candidates of a node have their consequences worked out.
TRIALS = 4
# How much less alike a candidate may look than the pair that it would break up.
SLACK = 4
# Less than this is rounding.
LEAST_GAIN = 1e-6


def repair(growth: Growth, tried: set[int], effort_limit: int) -> bool:
    """Tries other partners for each node that is free or at odds with a neighbour.

    Returns whether any was better. `tried` collects the situations seen, which later passes skip.
    Stops early once the matching's effort passes the limit.
    """
    matching = growth.matching
    old_links, new_links = matching.old.links, matching.new.links
    # A detached node's partner has lost its neighbours too, so few of them can be matched.
    free = sorted(
        (old for old, new in enumerate(matching.new_of) if new == FREE),
        key=lambda old: sum(matching.new_of[other] != FREE for other in old_links[old]),
    )
    lookup = Lookup(matching, free)
    improved = False
    # Nodes with many links are the easiest to recognise, and their neighbours follow.
    for new in sorted(range(len(new_links)), key=lambda new: -len(new_links[new])):
        if matching.effort > effort_limit:
            break
        one_sided = 0
        if matching.old_of[new] != FREE:
            _, different, one_sided = matching.agreement(new)
            if matching.is_certain(new) or not (different or one_sided):
                continue
        candidates = growth.candidates(new)
        if one_sided or not candidates:
            candidates += lookup.like(new)
        rivals = (matching.new_of[old] for old in candidates)
        situation = hash((new, matching.old_of[new], *candidates, *rivals))
        if situation in tried:
            continue
        tried.add(situation)
        trials = [_trial(growth, old, new) for old in _shortlist(matching, new, candidates)]
        gained, steps = max(trials, key=lambda trial: trial[0], default=(0.0, []))
        if gained > LEAST_GAIN:
            matching.replay(steps)
            improved = True
    return improved


def _shortlist(matching: Matching, new: int, candidates: list[int]) -> list[int]:
    partner = matching.old_of[new]
    ranked = sorted(
        ((_likeness(matching, old, new), old) for old in set(candidates) - {partner}), reverse=True
    )

    def may_replace(likeness: float, old: int, other: int) -> bool:
        if FREE in (old, other):
            return True
        return (
            not matching.is_certain(other) and likeness >= _likeness(matching, old, other) - SLACK
        )

    return [
        old
        for likeness, old in ranked[:TRIALS]
        if may_replace(likeness, partner, new) and may_replace(likeness, old, matching.new_of[old])
    ]


def _likeness(matching: Matching, old: int, new: int) -> float:
    """Compares the nodes' own links, since the pairs around them are in doubt."""
    old_links = sorted(matching.old.links[old].values())
    new_links = matching.new.links[new].values()
    shared = 0
    for link in new_links:
        place = bisect_left(old_links, link)
        if place < len(old_links) and old_links[place] == link:
            del old_links[place]
            shared += 1
    lost, extra = len(old_links), len(new_links) - shared
    # Removals explain lost links; little explains extra ones. The gain only breaks ties.
    return 2 * shared - 2 * extra - lost + matching.gain(old, new) / 100


def _trial(growth: Growth, old: int, new: int) -> tuple[float, list[Step]]:
    """Forces a pair, matches its surroundings anew, and takes it all back."""
    matching = growth.matching
    links, rival = matching.new.links, matching.new_of[old]
    near = [*links[new], *(matching.new_of[other] for other in matching.old.links[old])]
    near += links[rival] if rival != FREE else ()
    near = [n for n in near if n != FREE and len(links[n]) <= HUB and not matching.is_certain(n)]
    freed = [node for node in dict.fromkeys([new, rival, *near]) if node != FREE]
    matching.begin()
    for node in freed:
        if matching.old_of[node] != FREE:
            matching.unmatch(matching.old_of[node], node)
    matching.match(old, new)
    growth.grow(freed)
    return matching.take_back()
