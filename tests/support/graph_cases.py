"""Puts the graph job's modules within reach of tests, and makes graphs for them."""

import os
import random
import sys
from unittest.mock import patch

from harness import REPOSITORY

sys.path += [str(REPOSITORY / "jobs"), str(REPOSITORY)]

# As in a worker. On small matrices, more threads only wait for each other.
with patch.dict(os.environ, OPENBLAS_NUM_THREADS="1"):
    import numpy  # noqa: F401

from graphs import anchors, comparing
from graphs.attributes import without
from graphs.cases import choose, parse
from graphs.dot import read_dot
from graphs.model import SIDES, Graph, Side, unpack
from graphs.outline import outline_of
from graphs.planning import plan_for
from graphs.result import result_of

from benchmarks import alignment
from benchmarks import graphs as benchmark

__all__ = ["alignment", "benchmark", "compare", "compared", "dot", "reordered", "result_for"]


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


def compared(original, perturbed, method="auto"):
    """The comparison that the jobs would make, without the engine."""
    plan = plan_for(original, perturbed, method, has_golden=False)
    if plan.method != "structure":
        return comparing.by_names(original, perturbed, plan)
    old, new = (outline_of(without(graph, plan.ignored)) for graph in (original, perturbed))
    found = anchors.score(*anchors.cut(old, 1), *anchors.cut(new, 1))
    return comparing.by_structure(original, perturbed, plan, old, new, found)


def result_for(suffix, before, after):
    """The result for two files with these texts."""
    texts = zip(SIDES, (before, after))
    packed = choose(
        "c", [parse(f"graphs/c/{side}.{suffix}", text.encode()) for side, text in texts]
    )
    return result_of(compared(*(unpack(packed[side], Side).graph for side in SIDES)), None)


def compare(original, perturbed):
    return compared(original, perturbed, "structure").diff
