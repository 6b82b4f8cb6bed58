"""The default method's serial step: from anchors to a whole matching."""

from .anchors import Anchor
from .growth import Growth
from .matching import FREE, Matching
from .outline import Outline
from .repair import repair

PASSES = 4
# Repairs never run out in graphs that have little in common, so they get a budget, counted in
# links looked at. A clock would make results differ between runs.
EFFORT_FLOOR = 5_000_000
EFFORT_PER_LINK = 100


def assign(old: Outline, new: Outline, anchors: list[Anchor]) -> list[tuple[int, int]]:
    """The matched nodes, by their places in the two graphs."""
    if (old.labels, old.loops, old.links) == (new.labels, new.loops, new.links):
        return list(zip(old.nodes, new.nodes))
    matching = Matching(old, new)
    growth, everyone = Growth(matching), range(len(new.nodes))
    _place(growth, anchors)
    growth.grow(everyone)
    effort_limit = matching.effort + EFFORT_FLOOR + EFFORT_PER_LINK * sum(map(len, new.links))
    tried: set[int] = set()
    for _ in range(PASSES):
        growth.prune(everyone)
        growth.grow(everyone)
        if not repair(growth, tried, effort_limit):
            break
        matching.calibrate()
    return [(old.nodes[o], new.nodes[n]) for o, n in enumerate(matching.new_of) if n != FREE]


def _place(growth: Growth, anchors: list[Anchor]) -> None:
    """Matches unique labels, then the anchors that their neighbours bear out."""
    matching = growth.matching
    by_label = {label: old for old, label in enumerate(matching.old.labels)}
    for new, label in enumerate(matching.new.labels):
        if matching.is_certain(new):
            matching.match(by_label[label], new)
    placed = []
    for old, new, _ in sorted(anchors, key=lambda anchor: (-anchor[2], anchor)):
        if matching.new_of[old] == FREE and matching.old_of[new] == FREE:
            matching.match(old, new)
            placed.append(new)
    growth.prune(placed)
    # In a large graph, two strangers often share a feature by chance.
    for new in placed:
        if matching.old_of[new] != FREE and not any(matching.agreement(new)[:2]):
            matching.unmatch(matching.old_of[new], new)
