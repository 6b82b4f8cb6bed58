"""Draws the changes and their surroundings, with both graphs laid over each other."""

import textwrap
from collections import defaultdict
from html import escape
from itertools import chain, zip_longest
from typing import NamedTuple
from unicodedata import east_asian_width

from .captions import Captions
from .layout import Point, lay_out
from .model import CHANGES, Comparison, Id

# More than this is no longer readable.
MOST_NODES = 90
MOST_NEIGHBOURS = 8
MOST_EDGES = 400
# A graph this small is drawn whole.
FEW_NODES = 60
# Of the style sheet's monospace font.
LETTER_WIDTH, LINE_HEIGHT = 7.3, 15
LINE_LETTERS = 40

# An id, and whether it is the perturbed graph's: an added node may reuse a removed one's id.
Node = tuple[Id, bool]


class Drawing(NamedTuple):
    picture: str
    changes_shown: int
    changes: int


def draw(comparison: Comparison) -> Drawing:
    nodes, edges = _overlay(comparison)
    neighbours: dict[Node, list[Node]] = defaultdict(list)
    for tail, head in edges:
        neighbours[tail].append(head)
        neighbours[head].append(tail)

    # The kinds of change take turns, so that a large graph still shows some of each.
    kinds = [[(node,) for node in nodes if nodes[node] == c] for c in CHANGES]
    turns = zip_longest(*kinds, *([e for e in edges if edges[e] == c] for c in CHANGES))
    changes = [change for change in chain.from_iterable(turns) if change]
    most_neighbours = MOST_NEIGHBOURS if len(changes) < MOST_NODES // 3 else MOST_NEIGHBOURS // 4
    shown: dict[Node, None] = {}
    for change in changes:
        if len(shown) >= MOST_NODES:
            break
        shown.update(dict.fromkeys(change))
        # The edges of an added or removed node are shown with that node.
        if len(change) == 1 or all(nodes[end] in ("same", "modified") for end in change):
            for node in change:
                shown.update(dict.fromkeys(neighbours[node][:most_neighbours]))

    if not changes:
        return Drawing("", 0, 0)
    if len(nodes) <= FEW_NODES:
        shown = dict.fromkeys(nodes)
    between = [edge for edge in edges if edge[0] in shown and edge[1] in shown]
    if len(between) > MOST_EDGES:
        # Of the unchanged edges, those that touch a change say most about it.
        touched = {node for change in changes for node in change}
        between.sort(key=lambda edge: (edges[edge] == "same", touched.isdisjoint(edge)))
        del between[MOST_EDGES:]
        joined = {end for edge in between for end in edge}
        shown = {node: None for node in shown if node in joined or nodes[node] != "same"}
    picture = _picture(
        comparison, {node: nodes[node] for node in shown}, {e: edges[e] for e in reversed(between)}
    )
    changes_shown = sum(nodes[n] != "same" for n in shown) + sum(
        edges[e] != "same" for e in between
    )
    return Drawing(picture, changes_shown, len(changes))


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


def _picture(
    comparison: Comparison, nodes: dict[Node, str], edges: dict[tuple[Node, Node], str]
) -> str:
    old, new = Captions(comparison.original), Captions(comparison.perturbed)
    directed, place = comparison.original.directed, {node: n for n, node in enumerate(nodes)}

    def captions(node: Node) -> Captions:
        return new if node[1] else old

    partners = dict(comparison.diff.matches)

    def text_of(node: Node) -> list[str]:
        own = captions(node).lines(node[0])
        if nodes[node] == "modified":
            after = new.lines(partners[node[0]])
            own += [f"→ {line}" for line in after if line not in [*own, str(partners[node[0]])]]
        return [part for line in own for part in textwrap.wrap(line, LINE_LETTERS)]

    lines = [text_of(node) for node in nodes]
    sizes = [_size(text) for text in lines]
    layout = lay_out(sizes, [(place[tail], place[head]) for tail, head in edges], directed)
    shapes = []
    for (ends, change), curve in zip(edges.items(), layout.curves):
        start, *rest = (f"{x:.0f} {y:.0f}" for x, y in curve)
        tip = f"L{rest.pop()}" if len(rest) % 3 else ""
        arrow = f' marker-end="url(#{change})"' if directed else ""
        title = (" → " if directed else " — ").join(captions(end).text(end[0]) for end in ends)
        shapes.append(
            f'<path class="{change}" d="M{start}C{" ".join(rest)}{tip}"{arrow}>'
            f"<title>{escape(title)}: {change}</title></path>"
        )
    for (node, change), text, (w, h), (x, y) in zip(nodes.items(), lines, sizes, layout.centres):
        rows = "".join(
            f'<text y="{LINE_HEIGHT * (n - (len(text) - 1) / 2):g}">{escape(line)}</text>'
            for n, line in enumerate(text)
        )
        shapes.append(
            f'<g class="{change}" transform="translate({x:.0f} {y:.0f})">'
            f"<title>{escape(captions(node).text(node[0]))}: {change}</title>"
            f'<rect x="{-w / 2:g}" y="{-h / 2:g}" width="{w}" height="{h}" rx="6"/>{rows}</g>'
        )
    return (
        f'<svg role="img" aria-label="{len(nodes)} nodes around changes"'
        f' style="--width: {layout.width:.0f}px; --shape: {layout.width / layout.height:.3f}"'
        f' viewBox="0 0 {layout.width:.0f} {layout.height:.0f}">{"".join(shapes)}</svg>'
    )


def _size(lines: list[str]) -> Point:
    widths = (sum(2 if east_asian_width(c) in "WF" else 1 for c in line) for line in lines)
    return round(LETTER_WIDTH * max(widths, default=1)) + 14, LINE_HEIGHT * max(len(lines), 1) + 9
