"""Places boxes and the lines between them, with Graphviz."""

from typing import Any, NamedTuple

import pygraphviz

Point = tuple[float, float]

# The shape of a window, which the layout should fill.
WINDOW = 1400, 800
# Layers take long to untangle beyond this.
MOST_LAYERED_EDGES = 250
# Layers show the edges' direction, which is worth somewhat smaller text.
LAYERS_BONUS = 1.4
MARGIN = 8
WAYS = "LR", "TB"
POINTS_PER_INCH = 72


class Layout(NamedTuple):
    """An edge's curve is the points of a cubic spline, and then the tip of its arrow."""

    width: float
    height: float
    centres: list[Point]
    curves: list[list[Point]]

    def scale(self) -> float:
        return min(WINDOW[0] / self.width, WINDOW[1] / self.height, 1.2)


def lay_out(sizes: list[Point], edges: list[tuple[int, int]], directed: bool) -> Layout:
    """The arrangement that a window shows largest."""
    springs = _run("neato", sizes, edges, directed, overlap="false", sep="+7", start=1)
    if not directed or len(edges) > MOST_LAYERED_EDGES:
        return springs
    layers = max(
        (_run("dot", sizes, edges, True, rankdir=way, nodesep=0.15, ranksep=0.4) for way in WAYS),
        key=Layout.scale,
    )
    return layers if LAYERS_BONUS * layers.scale() >= springs.scale() else springs


def _run(
    program: str, sizes: list[Point], edges: list[tuple[int, int]], directed: bool, **settings: Any
) -> Layout:
    """Graphviz sees only numbered boxes, so neither users' text nor fonts affect the layout."""
    graph = pygraphviz.AGraph(strict=False, directed=directed, pack=12, **settings)
    graph.node_attr.update(shape="box", label="", fixedsize=True)
    graph.edge_attr.update(len=1, arrowsize=0.8)
    for number, (width, height) in enumerate(sizes):
        graph.add_node(number, width=width / POINTS_PER_INCH, height=height / POINTS_PER_INCH)
    for number, (tail, head) in enumerate(edges):
        graph.add_edge(tail, head, key=str(number))
    graph.layout(program)
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return x - left + MARGIN, top - y + MARGIN

    centres = [point(graph.get_node(number).attr["pos"]) for number in range(len(sizes))]
    curves = []
    for number, (tail, head) in enumerate(edges):
        words = graph.get_edge(tail, head, str(number)).attr["pos"].split()
        curves.append([point(word) for word in sorted(words, key=lambda word: word[0] == "e")])
    return Layout(right - left + 2 * MARGIN, top - bottom + 2 * MARGIN, centres, curves)
