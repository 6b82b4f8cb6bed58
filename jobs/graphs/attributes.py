"""How attributes differ, and changes made nearly everywhere, as when a graph is restyled."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from functools import cache, partial
from typing import Any

from msgspec.structs import replace

from .model import PARALLEL, PARTS, Graph, Sweep, as_label, attributes_of, merge_labels

NEARLY_ALL = 0.9
# Fewer changes than this are quickly read one by one.
LEAST_SWEPT = 3
# An attribute whose values the graphs share less than this cannot help to match them.
LEAST_SHARED = 0.25

# The names of attributes, for "nodes" and for "edges".
Names = dict[str, list[str]]
# How often each original label became each perturbed one.
Transitions = Counter[tuple[str, str]]
# The old and the new value of each attribute that changed. `None` stands for unset.
Differences = dict[str, tuple[Any, Any]]


def values_of(label: str) -> dict[str, Any]:
    """The attributes. Parallel edges give their number, and a list where their values differ."""
    attributes = attributes_of(label)
    if not isinstance(edges := attributes.get(PARALLEL), list):
        return attributes
    values: dict[str, Any] = {PARALLEL: len(edges)}
    for name in sorted({name for edge in edges for name in edge}):
        found = sorted((edge.get(name) for edge in edges), key=str)
        values[name] = found[0] if found[0] == found[-1] else str(found)
    return values


def differences(old_label: str, new_label: str) -> Differences:
    if old_label == new_label:
        return {}
    old, new = values_of(old_label), values_of(new_label)
    values = {name: (old.get(name), new.get(name)) for name in old | new}
    changed = {name: pair for name, pair in values.items() if pair[0] != pair[1]}
    # Parallel edges can trade values among themselves.
    return changed or {PARALLEL: (old_label, new_label)}


def common_changes(transitions: Transitions, share: float) -> dict[str, Counter[tuple[Any, Any]]]:
    """The attributes that changed on at least that share of the matches, and how they did."""
    enough = max(LEAST_SWEPT, share * transitions.total())
    if sum(count for (old, new), count in transitions.items() if old != new) < enough:
        return {}
    changes: dict[str, Counter[tuple[Any, Any]]] = defaultdict(Counter)
    for labels, count in transitions.items():
        for name, values in differences(*labels).items():
            changes[name][values] += count
    changes.pop(PARALLEL, None)
    return {name: counts for name, counts in sorted(changes.items()) if counts.total() >= enough}


def sweeps(part: str, transitions: Transitions) -> list[Sweep]:
    total = transitions.total()
    return [
        Sweep(part, name, count, total, old, new)
        for name, counts in common_changes(transitions, NEARLY_ALL).items()
        for (old, new), count in counts.most_common(1)
        if count >= max(LEAST_SWEPT, NEARLY_ALL * total)
    ]


def own_differences(old_label: str, new_label: str, swept: Iterable[Sweep]) -> Differences:
    """What the sweeps leave unsaid. Where all others turned blue, a node that turned red counts."""
    changed = differences(old_label, new_label)
    for sweep in swept:
        if changed.get(sweep.attribute) == (sweep.old, sweep.new):
            del changed[sweep.attribute]
    return changed


def unshared(original: Graph, perturbed: Graph) -> Names:
    """The attributes that have changed on most nodes or edges, however these are matched."""
    return {
        "nodes": _unshared(original.labels, perturbed.labels),
        "edges": _unshared(*([edge[2] for edge in g.edges] for g in (original, perturbed))),
    }


def _unshared(old_labels: list[str], new_labels: list[str]) -> list[str]:
    enough = LEAST_SHARED * min(len(old_labels), len(new_labels))
    if (Counter(old_labels) & Counter(new_labels)).total() >= enough:
        return []
    old, new = ([values_of(label) for label in labels] for labels in (old_labels, new_labels))

    def shared(name: str) -> int:
        return (Counter(v.get(name) for v in old) & Counter(v.get(name) for v in new)).total()

    return sorted(name for name in set[str]().union(*old, *new) if shared(name) < enough)


def without(graph: Graph, names: Names) -> Graph:
    if not any(names.values()):
        return graph
    node, edge = (cache(partial(_without, names=names[part])) for part in PARTS)
    return replace(
        graph,
        labels=[node(label) for label in graph.labels],
        stems=[stem and node(stem) for stem in graph.stems],
        edges=[(tail, head, edge(label)) for tail, head, label in graph.edges],
    )


def _without(label: str, names: Collection[str]) -> str:
    attributes = attributes_of(label)
    edges = attributes[PARALLEL] if isinstance(attributes.get(PARALLEL), list) else [attributes]
    return merge_labels([as_label({k: v for k, v in e.items() if k not in names}) for e in edges])
