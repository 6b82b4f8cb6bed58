"""Both graphs laid over each other, and their changes cut into parts that fit a picture."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import islice

from .model import Comparison, Id

# An id, and whether it is the perturbed graph's: an added node may reuse a removed one's id.
Node = tuple[Id, bool]
# A node alone, or the two ends of an edge.
Item = tuple[Node, ...]

# More than this is no longer taken in at a glance.
MOST_NODES = 16
MOST_EDGES = 22
# A picture with fewer nodes is filled up with neighbours, to show where its changes lie.
FEW_NODES = 6


class Overlay:
    """`states` tells of each node and edge whether it is the same, or else how it changed."""

    def __init__(self, comparison: Comparison) -> None:
        original, diff = comparison.original, comparison.diff
        states: dict[Item, str] = {((id_, False),): "same" for id_ in original.ids}
        states |= {((a, False), (b, False)): "same" for a, b in original.edge_labels()}
        for change in ("removed", "modified"):
            states |= {((id_, False),): change for id_ in getattr(diff.nodes, change)}
            states |= {((a, False), (b, False)): change for a, b in getattr(diff.edges, change)}
        states |= {((id_, True),): "added" for id_ in diff.nodes.added}
        matched = {new: (old, False) for old, new in diff.matches}
        for a, b in diff.edges.added:
            states[matched.get(a, (a, True)), matched.get(b, (b, True))] = "added"
        self.states = states
        # For each node: its neighbours, and the changes of itself and of its edges.
        self._neighbours: dict[Node, list[Node]] = defaultdict(list)
        self._changes: dict[Node, list[Item]] = defaultdict(list)
        for item, state in states.items():
            if len(item) == 2:
                self._neighbours[item[0]].append(item[1])
                self._neighbours[item[1]].append(item[0])
            if state != "same":
                for node in dict.fromkeys(item):
                    self._changes[node].append(item)

    def groups(self) -> list[list[Item]]:
        """The changes that touch the same or neighbouring nodes, the largest group first."""
        seen: set[Node] = set()
        groups = []
        for start in self._changes:
            if start in seen:
                continue
            seen.add(start)
            members = [start]
            for node in members:
                for other in self._neighbours[node]:
                    if other in self._changes and other not in seen:
                        seen.add(other)
                        members.append(other)
            groups.append(self._in_order(members))
        return sorted(groups, key=len, reverse=True)

    def _in_order(self, members: list[Node]) -> list[Item]:
        """Each node's changes in a row, followed by those of the changed nodes next to it."""

        def is_same(node: Node) -> bool:
            return self.states[node,] == "same"

        order: dict[Item, None] = {}
        done: set[Node] = set()
        pending = sorted(members, key=lambda node: (not is_same(node), len(self._changes[node])))
        while pending:
            if (node := pending.pop()) in done:
                continue
            done.add(node)
            for item in self._changes[node]:
                order[item] = None
                changed_ends = [end for end in item if not is_same(end)]
                order.update(dict.fromkeys((end,) for end in changed_ends))
                pending += changed_ends
        return list(order)

    def around(self, changes: list[Item]) -> list[Item]:
        """All that a picture of these changes shows: its nodes, and then its edges."""
        nodes = dict.fromkeys(node for item in changes for node in item)
        near = (other for node in list(nodes) for other in self._neighbours[node][:FEW_NODES])
        for other in near:
            if len(nodes) < FEW_NODES and self.states[other,] == "same":
                nodes[other] = None
        edges = [item for item in changes if len(item) == 2]
        same = ((a, b) for a in nodes for b in nodes if self.states.get((a, b)) == "same")
        return [*((n,) for n in nodes), *islice(same, max(0, MOST_EDGES - len(edges))), *edges]


def parts_of(group: list[Item]) -> Iterator[list[Item]]:
    part: list[Item] = []
    nodes: set[Node] = set()
    edges = 0
    for item in group:
        edges += len(item) - 1
        if len(nodes.union(item)) > MOST_NODES or edges > MOST_EDGES:
            yield part
            part, nodes, edges = [], set(), len(item) - 1
        part.append(item)
        nodes.update(item)
    yield part
