"""From matched nodes to what was added, removed and modified."""

from .model import Changes, Diff, Edge, Graph, Id, edge_order, id_order


def diff_graphs(
    original: Graph, perturbed: Graph, partners: dict[Id, Id], modified: set[Id] | None = None
) -> Diff:
    """`modified` is a method's own verdict on the nodes. Without it, their labels decide."""
    if modified is None:
        old_labels, new_labels = original.node_labels(), perturbed.node_labels()
        modified = {old for old, new in partners.items() if old_labels[old] != new_labels[new]}
    nodes = Changes(
        added=sorted(set(perturbed.ids).difference(partners.values()), key=id_order),
        removed=sorted(set(original.ids).difference(partners), key=id_order),
        modified=sorted(modified, key=id_order),
    )

    edges: Changes[Edge] = Changes([], [], [])
    unexplained = perturbed.edge_labels()
    for (tail, head), label in original.edge_labels().items():
        new_label = None
        if tail in partners and head in partners:
            new_label = unexplained.pop(perturbed.edge(partners[tail], partners[head]), None)
        if new_label != label:
            (edges.removed if new_label is None else edges.modified).append((tail, head))
    edges.added = sorted(unexplained, key=edge_order)
    edges.removed.sort(key=edge_order)
    edges.modified.sort(key=edge_order)

    old_size = len(original.ids) + len(original.edges)
    both_sizes = old_size + len(perturbed.ids) + len(perturbed.edges)
    unchanged = old_size - sum(len(c.removed) + len(c.modified) for c in (nodes, edges))
    matches = sorted(partners.items(), key=lambda match: id_order(match[0]))
    return Diff(matches, nodes, edges, 2 * unchanged / both_sizes if both_sizes else 1.0)
