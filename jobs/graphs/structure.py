"""Matching without names: from anchors, or else from the shape as a whole, to a whole matching."""

from .anchors import Anchor
from .attributes import common_changes, without
from .fit import Fit, fit_of
from .growth import Growth
from .matching import FREE, Matching
from .model import PARTS, Graph, Pairs
from .outline import NO_EDGE, Outline, outline_of
from .repair import repair

PASSES = 4
# Repairs never run out in graphs that have little in common, so they get a budget, counted in
# links looked at. A clock would make results differ between runs.
EFFORT_FLOOR = 5_000_000
EFFORT_PER_LINK = 100
# The relaxation leaves little to repair.
SMALL_EFFORT = 500_000
# Growth from anchors has worked if it keeps this share of the edges, and few pairs are at odds.
SETTLED_SHARE = 0.7
FEW_AT_ODDS = 0.02
# In a graph that is larger, the relaxation sees too little to better a matching that mostly fits.
LARGE = 4000
# An attribute that differs within this share of the relaxation's pairs is taken to mislead.
MISLEADING = 0.5


def assign(
    original: Graph, perturbed: Graph, old: Outline, new: Outline, anchors: list[Anchor]
) -> Pairs:
    if (old.labels, old.loops, old.links) == (new.labels, new.loops, new.links):
        return dict(zip(old.nodes, new.nodes))
    growth = grow(old, new, anchors)
    matching = growth.matching
    effort = EFFORT_FLOOR + EFFORT_PER_LINK * sum(map(len, new.links))

    def fit(matching: Matching) -> Fit:
        return fit_of(original, perturbed, matching.pairs())

    large = len(new.nodes) > LARGE
    possible = min(sum(map(len, outline.links)) for outline in (old, new))

    def fits(at_odds: float) -> bool:
        kept, lost, gained = matching.survival()
        return kept >= SETTLED_SHARE * possible and (large or lost + gained <= at_odds * kept)

    # Repairs get far where edges have labels. Without any, they cannot save a bad start.
    promising = len({label for label, _ in old.edges.values()} - {NO_EDGE}) > 1 or fits(FEW_AT_ODDS)
    if promising:
        _improve(growth, effort)
        if fits(at_odds=0):
            return matching.pairs()
    relaxed = _relax(original, perturbed, old, new)
    if not promising and fit(matching).worth >= SETTLED_SHARE * fit(relaxed).worth:
        _improve(growth, effort if large else SMALL_EFFORT)
    return max(matching, relaxed, key=lambda found: fit(found).worth).pairs()


def grow(old: Outline, new: Outline, anchors: list[Anchor]) -> Growth:
    growth = Growth(Matching(old, new))
    _place(growth, anchors)
    growth.grow(range(len(new.nodes)))
    return growth


def _improve(growth: Growth, effort: int) -> None:
    matching, everyone = growth.matching, range(len(growth.matching.old_of))
    effort_limit = matching.effort + effort
    tried: set[int] = set()
    for _ in range(PASSES):
        growth.prune(everyone)
        growth.grow(everyone)
        if not repair(growth, tried, effort_limit):
            break
        matching.calibrate()


def _relax(original: Graph, perturbed: Graph, old: Outline, new: Outline) -> Matching:
    from .relaxation import align  # SciPy takes longer to import than most pairs take to match.

    pairs = {old.nodes[o]: new.nodes[n] for o, n in align(old, new)}
    fit = fit_of(original, perturbed, pairs)
    misleading = {part: list(common_changes(getattr(fit, part), MISLEADING)) for part in PARTS}
    if any(misleading.values()):
        old, new = (outline_of(without(graph, misleading)) for graph in (original, perturbed))
    old_place, new_place = ({node: n for n, node in enumerate(o.nodes)} for o in (old, new))
    matching = Matching(old, new, trusts_labels=False)
    for old_node, new_node in pairs.items():
        matching.match(old_place[old_node], new_place[new_node])
    growth, everyone = Growth(matching), range(len(new.nodes))
    if len(pairs) < min(len(old.nodes), len(new.nodes)):  # These are only the seeds of the rest.
        growth.prune(everyone)
        matching.calibrate(trusted=True)
        growth.grow(everyone)
        _improve(growth, EFFORT_PER_LINK * sum(map(len, new.links)))
    matching.calibrate(trusted=True)
    # The relaxation pairs even a removed node with an added one.
    for node in everyone:
        if (partner := matching.old_of[node]) != FREE and matching.gain(partner, node) <= 0:
            matching.unmatch(partner, node)
    growth.grow(everyone)
    repair(growth, set(), matching.effort + SMALL_EFFORT)
    return matching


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
