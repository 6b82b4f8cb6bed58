"""From a pair and its scored shards to a comparison, by whichever method was planned."""

from . import by_name, jaccard, structure
from .anchors import Anchor
from .diff import diff_graphs
from .fit import fit_of, is_like_chance
from .model import Comparison, Graph, Pairs, Plan, edge_order
from .outline import Outline
from .planning import by_numbers

# Numbers in doubt stand unless the structure finds a matching with under this share of their
# changes. A search always finds a few edges more than the truth has.
OVERRULING = 0.6


def by_names(original: Graph, perturbed: Graph, plan: Plan) -> Comparison:
    pairs = by_name.assign(original, perturbed, plan)
    comparison = _compare(original, perturbed, plan, pairs)
    comparison.renames = by_name.renames(original, perturbed, plan.key, pairs)
    return comparison


def by_structure(
    original: Graph, perturbed: Graph, plan: Plan, old: Outline, new: Outline, anchors: list[Anchor]
) -> Comparison:
    pairs = structure.assign(original, perturbed, old, new, anchors)
    if plan.contested:

        def changes(pairs: Pairs) -> int:
            kept = fit_of(original, perturbed, pairs).kept
            return len(original.edges) + len(perturbed.edges) - 2 * len(kept)

        numbered = by_numbers(plan.key)
        if changes(pairs) >= OVERRULING * changes(by_name.assign(original, perturbed, numbered)):
            return by_names(original, perturbed, numbered)
    return _compare(original, perturbed, plan, pairs)


def by_jaccard(
    original: Graph, perturbed: Graph, plan: Plan, scores: list[jaccard.Score]
) -> Comparison:
    scores.sort(key=lambda score: edge_order(score[:2]))
    partners, modified = jaccard.assign(scores)
    old, new = ({id_: n for n, id_ in enumerate(graph.ids)} for graph in (original, perturbed))
    fit = fit_of(original, perturbed, {old[o]: new[n] for o, n in partners.items()})
    diff = diff_graphs(original, perturbed, partners, modified)
    like_chance = is_like_chance(original, fit, searched=False)
    return Comparison(plan, original, perturbed, diff, fit.share, like_chance, scores=scores)


def _compare(original: Graph, perturbed: Graph, plan: Plan, pairs: Pairs) -> Comparison:
    partners = {original.ids[old]: perturbed.ids[new] for old, new in pairs.items()}
    fit = fit_of(original, perturbed, pairs)
    like_chance = is_like_chance(original, fit, searched=plan.method == "structure")
    renamed = [old for old, new in partners.items() if old != new] if plan.ids_are_names else []
    diff = diff_graphs(original, perturbed, partners, renamed=renamed)
    return Comparison(plan, original, perturbed, diff, fit.share, like_chance)
