"""Draws the changes and their surroundings, with both graphs laid over each other."""

import math
from collections import defaultdict
from html import escape
from itertools import chain, zip_longest
from typing import NamedTuple

from .extra import pygraphviz
from .model import CHANGES, Comparison, Id

# More than this is no longer readable.
MOST_NODES = 90
MOST_NEIGHBOURS = 8
RADIUS = 14
EDGE_LENGTH = 62
MARGIN = 24

# An id, and whether it is the perturbed graph's: an added node may reuse a removed one's id.
Node = tuple[Id, bool]
Point = tuple[float, float]


class Drawing(NamedTuple):
    pictures: list[str]
    changes_shown: int
    changes: int


def draw(comparison: Comparison) -> Drawing:
    """One SVG picture for each connected part of what is shown."""
    nodes, edges = _overlay(comparison)
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for tail, head in edges:
        neighbours[tail].append(head)
        neighbours[head].append(tail)

    # The kinds of change take turns, so that a large graph still shows some of each.
    kinds = [[(node,) for node in nodes if nodes[node] == c] for c in CHANGES]
    turns = zip_longest(*kinds, *([e for e in edges if edges[e] == c] for c in CHANGES))
    changes = [change for change in chain.from_iterable(turns) if change]
    shown: dict[Node, None] = {}
    for change in changes:
        if len(shown) >= MOST_NODES:
            break
        shown.update(dict.fromkeys(change))
        # The edges of an added or removed node are shown with that node.
        if len(change) == 1 or all(nodes[end] in ("same", "modified") for end in change):
            for node in change:
                shown.update(dict.fromkeys(neighbours[node][:MOST_NEIGHBOURS]))

    pictures = []
    for part in _connected_parts(shown, neighbours):
        inner = {(a, b): edges[a, b] for a in part for b in part if (a, b) in edges}
        pictures.append(_picture({n: nodes[n] for n in part}, inner, comparison.original.directed))
    in_view = sum(all(node in shown for node in change) for change in changes)
    return Drawing(pictures, in_view, len(changes))


def _overlay(comparison: Comparison) -> tuple[dict[Node, str], dict[tuple[Node, Node], str]]:
    """Every node and edge of either graph, with what became of it."""
    original, diff = comparison.original, comparison.diff
    nodes = {(id_, False): "same" for id_ in original.ids}
    edges = {((a, False), (b, False)): "same" for a, b in original.edge_labels()}
    for change in ("removed", "modified"):
        nodes.update(((id_, False), change) for id_ in getattr(diff.nodes, change))
        edges.update((((a, False), (b, False)), change) for a, b in getattr(diff.edges, change))
    nodes.update(((id_, True), "added") for id_ in diff.nodes.added)
    matched = {new: (old, False) for old, new in diff.matches}
    for a, b in diff.edges.added:
        edges[matched.get(a, (a, True)), matched.get(b, (b, True))] = "added"
    return nodes, edges


def _connected_parts(
    shown: dict[Node, None], neighbours: dict[Node, list[Node]]
) -> list[list[Node]]:
    parts, left = [], set(shown)
    for start in shown:
        if start in left:
            left.remove(start)
            part = [start]
            for node in part:
                found = [other for other in dict.fromkeys(neighbours[node]) if other in left]
                left.difference_update(found)
                part += found
            parts.append(part)
    return sorted(parts, key=len, reverse=True)


def _lay_out(nodes: list[Node], edges: list[tuple[Node, Node]]) -> dict[Node, Point]:
    """Graphviz sees only numbered dots, so neither users' text nor fonts affect the layout."""
    graph = pygraphviz.AGraph(overlap="false", sep="+6", start=1)
    graph.node_attr.update(shape="point", label="", width=2 * RADIUS / 72)
    graph.edge_attr.update(len=EDGE_LENGTH / 72)
    graph.add_nodes_from(range(len(nodes)))
    graph.add_edges_from((nodes.index(a), nodes.index(b)) for a, b in edges if a != b)
    graph.layout("neato")
    places = [graph.get_node(number).attr["pos"].split(",") for number in range(len(nodes))]
    return {node: (float(x) + MARGIN, float(y) + MARGIN) for node, (x, y) in zip(nodes, places)}


def _picture(nodes: dict[Node, str], edges: dict[tuple[Node, Node], str], directed: bool) -> str:
    places = _lay_out(list(nodes), list(edges))
    shapes = []
    for (tail, head), change in edges.items():
        path = _edge_path(places[tail], places[head], bent=(head, tail) in edges)
        arrow = f' marker-end="url(#{change})"' if directed else ""
        title = escape(f"{tail[0]} {'→' if directed else '—'} {head[0]}: {change}")
        shapes.append(f'<path class="{change}" d="{path}"{arrow}><title>{title}</title></path>')
    for node, change in nodes.items():
        (x, y), name = places[node], str(node[0])
        text = name if len(name) <= 12 else name[:11] + "…"
        shapes.append(
            f'<g class="{change}" transform="translate({x:.0f} {y:.0f})">'
            f'<title>{escape(name)}: {change}</title><circle r="{RADIUS}"/>'
            f"<text>{escape(text)}</text></g>"
        )
    width, height = (round(max(axis)) + MARGIN + RADIUS for axis in zip(*places.values()))
    return (
        f'<svg class="picture" role="img" aria-label="{len(nodes)} nodes around changes"'
        f' width="{width}" viewBox="0 0 {width} {height}">{"".join(shapes)}</svg>'
    )


def _edge_path(start: Point, end: Point, bent: bool) -> str:
    """From rim to rim. An edge with a reverse is bent, so that both can be seen."""
    (x1, y1), (x2, y2) = start, end
    if start == end:
        return f"M{x1 - 7:.0f} {y1 - RADIUS + 2:.0f}c-14 -28 28 -28 15 -1"
    bend = 0.2 if bent else 0
    middle = ((x1 + x2) / 2 + bend * (y2 - y1), (y1 + y2) / 2 - bend * (x2 - x1))

    def rim(centre: Point) -> str:
        share = (RADIUS + 1) / math.dist(centre, middle)
        return " ".join(f"{c + share * (m - c):.0f}" for c, m in zip(centre, middle))

    return f"M{rim(start)}Q{middle[0]:.0f} {middle[1]:.0f} {rim(end)}"
