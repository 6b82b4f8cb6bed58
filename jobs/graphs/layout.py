"""Places boxes and the lines between them, with Graphviz."""

from typing import NamedTuple

import pygraphviz

Point = tuple[float, float]

# The room for a picture in a laptop's window, in pixels.
WINDOW = 1200, 620
MARGIN = 8
POINTS_PER_INCH = 72


class Layout(NamedTuple):
    """An edge's curve is the points of a cubic spline, and then the tip of its arrow."""

    width: float
    height: float
    centres: list[Point]
    curves: list[list[Point]]

    def excess(self) -> float:
        """Above 1, the picture is larger than the window."""
        return max(self.width / WINDOW[0], self.height / WINDOW[1])


def lay_out(sizes: list[Point], edges: list[tuple[int, int]], directed: bool) -> Layout:
    """From left to right, unless that is too large and from top to bottom is less so."""
    across = _run(sizes, edges, directed, "LR")
    if across.excess() <= 1:
        return across
    return min(across, _run(sizes, edges, directed, "TB"), key=Layout.excess)


def _run(sizes: list[Point], edges: list[tuple[int, int]], directed: bool, way: str) -> Layout:
    """Graphviz sees only numbered boxes, so neither users' text nor fonts affect the layout."""
    statements = [
        f"rankdir={way} nodesep=0.12 ranksep=0.5",
        'node [shape=box label="" fixedsize=true]',
        f"edge [arrowsize=0.8 dir={'forward' if directed else 'none'}]",
        *(
            f"{number} [width={width / POINTS_PER_INCH:.3f} height={height / POINTS_PER_INCH:.3f}]"
            for number, (width, height) in enumerate(sizes)
        ),
        *(f"{tail} -> {head}" for tail, head in edges),
    ]
    graph = pygraphviz.AGraph(string=f"digraph {{ {'; '.join(statements)} }}")
    graph.layout("dot")
    left, bottom, right, top = map(float, graph.graph_attr["bb"].split(","))

    def point(text: str) -> Point:
        x, y = map(float, text.split(",")[-2:])
        return x - left + MARGIN, top - y + MARGIN

    centres = [point(graph.get_node(number).attr["pos"]) for number in range(len(sizes))]
    curves = []
    for tail, head in edges:
        words = graph.get_edge(tail, head).attr["pos"].split()
        curves.append([point(word) for word in sorted(words, key=lambda word: word[0] == "e")])
    return Layout(right - left + 2 * MARGIN, top - bottom + 2 * MARGIN, centres, curves)
