"""Chooses how a pair is matched."""

from . import names
from .attributes import unshared
from .fit import fit_of
from .model import Graph, Pairs, Plan

# With fewer of its names in the other graph, a graph has been renamed as a whole.
LEAST_SHARED = 0.05
# Numbers that keep this share of the edges between their nodes, beyond chance, may be real.
LEAST_KEPT = 0.3


def plan_for(original: Graph, perturbed: Graph, method: str, has_golden: bool) -> Plan:
    asked = f"The method was set to {method}."
    if method in ("ids", "jaccard"):
        return Plan(method, asked)
    ignored = unshared(original, perturbed)
    if method == "structure":
        return Plan(method, asked, ignored=ignored)
    if method == "auto" and (has_golden or original.netgamesim or perturbed.netgamesim):
        return Plan(
            "structure", "Ids are not used for NetGameSim or a golden set.", ignored=ignored
        )

    numbered: dict[str, Pairs] = {}
    reason = "The nodes have no names."
    for key in names.KEYS:
        old, new = names.names_of(original, key), names.names_of(perturbed, key)
        if not (names.are_distinct(old) and names.are_distinct(new)):
            continue
        if names.are_numbers(old) and names.are_numbers(new):
            numbered[key] = names.sole_pairs(old, new)
            continue
        pairs = (names.sole_pairs if key == names.ID else names.loose_pairs)(old, new)
        if 2 * len(pairs) < min(len(old), len(new)) and _agree(pairs, numbered.get(names.ID)):
            continue  # Labels that mostly changed on steady ids hold versions or readings.
        if len(pairs) >= LEAST_SHARED * min(len(old), len(new)):
            return Plan("names", f"The nodes' {key}s are names.", key)
        reason = "The graphs have next to no names in common."
    if method == "names":
        # A label that a person numbered is more of a name than an id is.
        return Plan(method, asked, max(numbered, key=names.KEYS.index, default=names.ID))
    if not numbered:
        return Plan("structure", reason, ignored=ignored)

    backing = {key: _backing(original, perturbed, pairs) for key, pairs in numbered.items()}
    key = max(reversed(backing), key=backing.__getitem__)  # In a tie, labels go before ids.
    kept, unopposed = backing[key]
    if kept >= LEAST_KEPT and (
        unopposed or not names.are_bare_numbers(names.names_of(original, key))
    ):
        return by_numbers(key)
    ignored["nodes"] = sorted({*ignored["nodes"], *numbered} - {names.ID})
    reason = f"The nodes' {key}s are numbers that the edges do not bear out."
    return Plan("structure", reason, key, ignored, contested=kept >= LEAST_KEPT)


def by_numbers(key: str) -> Plan:
    method = "ids" if key == names.ID else "names"
    return Plan(method, f"The nodes' {key}s are numbers that the edges bear out.", key)


def _agree(by_labels: Pairs, by_ids: Pairs | None) -> bool:
    return bool(by_labels and by_ids and by_labels.items() <= by_ids.items())


def _backing(original: Graph, perturbed: Graph, pairs: Pairs) -> tuple[float, bool]:
    """The share of edges that the pairs keep beyond chance, and whether most of each node's stay.

    A node that loses most of its edges may be the trace of a renumbering.
    """
    fit = fit_of(original, perturbed, pairs)
    if not fit.possible:
        return float(bool(pairs)), True
    size = len(perturbed.ids)
    chance = len(perturbed.edges) / (size * size / (1 if perturbed.directed else 2))
    balance = dict.fromkeys(pairs, 0)
    for tail, head, _ in original.edges:
        if tail in pairs and head in pairs:
            balance[tail] -= 1
            balance[head] -= 1
    for tail, head in fit.kept:
        balance[tail] += 2
        balance[head] += 2
    kept = (fit.share - chance) / (1 - chance) if chance < 1 else fit.share
    return kept, min(balance.values(), default=0) >= 0
