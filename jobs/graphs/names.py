"""The nodes' names, and whether they are real ones."""

import re
from collections import Counter
from collections.abc import Iterable
from functools import cache, partial

from .label_text import lines_of
from .model import Graph, Pairs, attributes_of

# Where a node's name may stand: in its id, or in one of these attributes.
ID = "id"
KEYS = (ID, "label", "name")
# Labels that repeat more than this are kinds of node, such as the elements in a molecule.
LEAST_DISTINCT = 0.6

_NUMBER = re.compile(r"0x[0-9a-f]+|-?\d+(\.\d+)?", re.I)
_BARE = re.compile(r"[\W_]*([a-z]|node|vertex|id)?[\W_]*(0x[0-9a-f]+|\d+(\.\d+)?)", re.I)


def names_of(graph: Graph, key: str) -> list[str]:
    """Each node's name, or "". As in DOT, an id that is a name stands in for a missing label."""
    ids = [str(id_) for id_ in graph.file_ids or graph.ids]
    if key == ID:
        return ids
    names = labels_of(graph, key)
    if all(names) or are_numbers(ids):
        return names
    return [name or id_ for name, id_ in zip(names, ids)]


def labels_of(graph: Graph, key: str) -> list[str]:
    """Each node's value of that attribute, or ""."""
    value_in = cache(lambda label: str(attributes_of(label).get(key, "")))
    return [value_in(label) for label in graph.labels]


def are_numbers(names: list[str]) -> bool:
    """Whether most differ only by a number, as 7, n7 and Node0x7f do. Programs deal those out."""
    sample = [name for name in names[:: 1 + len(names) // 1000] if name]
    patterns = Counter(_NUMBER.sub("0", name) for name in sample if _NUMBER.search(name))
    return any(
        2 * count > len(sample) and (count > 2 or pattern == "0")
        for pattern, count in patterns.items()
    )


def are_bare_numbers(names: list[str]) -> bool:
    """Unlike host7 or 10.0.0.7, whose numbers a person may well have chosen."""
    sample = names[:: 1 + len(names) // 1000]
    return 2 * sum(bool(_BARE.fullmatch(name)) for name in sample) > len(sample)


def are_distinct(names: list[str]) -> bool:
    return len(set(names) - {""}) >= LEAST_DISTINCT * len(names)


def sole_pairs(old: list[str], new: list[str]) -> Pairs:
    """The nodes whose name no other node of either graph has."""
    old_counts, new_counts = Counter(old), Counter(new)
    place = {name: node for node, name in enumerate(new) if new_counts[name] == 1}
    return {n: place[name] for n, name in enumerate(old) if old_counts[name] == 1 and name in place}


def loose_pairs(old: list[str], new: list[str]) -> Pairs:
    """As `sole_pairs`, but a label is also known by its first line, or without its numbers.

    Labels often hold a reading or a list beside the name, as in a profile or a class diagram.
    """
    pairs = sole_pairs(old, new)
    for shorten in (_first_line, partial(_NUMBER.sub, "0")):
        if len(pairs) < min(len(old), len(new)):
            extend(pairs, sole_pairs(list(map(shorten, old)), list(map(shorten, new))).items())
    return pairs


def extend(pairs: Pairs, more: Iterable[tuple[int, int]]) -> None:
    """Adds those pairs whose nodes are both still free."""
    taken = set(pairs.values())
    for old, new in more:
        if old not in pairs and new not in taken:
            pairs[old] = new
            taken.add(new)


def _first_line(label: str) -> str:
    return next(iter(lines_of(label, record=label.startswith("{"))), "")
