"""Puts the graph job's modules within reach of tests, and makes graphs for them."""

import random
import sys

from harness import REPOSITORY

sys.path += [str(REPOSITORY / "jobs"), str(REPOSITORY)]

from graphs import anchors, structure
from graphs.diff import diff_graphs
from graphs.dot import read_dot
from graphs.model import Graph
from graphs.outline import outline_of

from benchmarks import graphs as benchmark

__all__ = ["benchmark", "compare", "dot", "reordered"]


def dot(body, kind="digraph"):
    return read_dot("test.dot", f"{kind} {{ {body} }}".encode())


def reordered(graph, seed=1):
    """The same graph, as a file in another order would give it."""
    dice = random.Random(seed)
    order = dice.sample(range(len(graph.ids)), len(graph.ids))
    place = {node: index for index, node in enumerate(order)}
    edges = [(place[tail], place[head], label) for tail, head, label in graph.edges]
    dice.shuffle(edges)
    columns = ([column[n] for n in order] for column in (graph.ids, graph.labels, graph.stems))
    return Graph(graph.file, graph.directed, *columns, edges)


def compare(original, perturbed):
    """The default method's diff, without the engine."""
    old, new = outline_of(original), outline_of(perturbed)
    found = anchors.score(*anchors.cut(old, 1), *anchors.cut(new, 1))
    partners = {original.ids[o]: perturbed.ids[n] for o, n in structure.assign(old, new, found)}
    return diff_graphs(original, perturbed, partners)
