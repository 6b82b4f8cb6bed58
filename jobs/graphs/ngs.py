"""Reads NetGameSim's two encodings of a graph. Both are parsed as data: no code runs."""

import json
import math
from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from .model import CaseError, Graph, as_id, as_label, as_text, attributes_of, merge_parallel

JAVA_MAGIC = b"\xac\xed\x00\x05"
NODE_CLASS = "NetGraphAlgebraDefs.NodeObject"
EDGE_CLASS = "NetGraphAlgebraDefs.Action"
# What NetGameSim draws anew when it modifies a node.
REDRAWN = ("storedValue", "propValueRange", "maxBranchingFactor")


class Node(Struct, rename="camel"):
    id: int
    children: int
    props: int
    current_depth: int
    prop_value_range: int
    max_depth: int
    max_branching_factor: int
    max_properties: int
    stored_value: float
    valuable_data: bool = False


class End(Struct):
    """An edge's copy of a node may be stale, so only its id counts."""

    id: int


class Action(Struct, rename="camel"):
    """An edge. `from_id` and `to_id` are payload, not its ends."""

    action_type: int
    from_node: End
    to_node: End
    from_id: int
    to_id: int
    cost: float
    resulting_value: int | None = None


def read_ngs(file: str, data: bytes) -> Graph:
    nodes, actions = _read_java(data) if data.startswith(JAVA_MAGIC) else _read_json(data)
    position: dict[int, int] = {}
    labels, stems, edges = [], [], []
    for node in nodes:
        if node.id in position:
            raise CaseError(f"two nodes have the id {node.id}")
        position[node.id] = len(position)
        attributes = msgspec.to_builtins(node)
        del attributes["id"]
        labels.append(as_label(attributes))
        stems.append(as_label({k: v for k, v in attributes.items() if k not in REDRAWN}))
    for action in actions:
        attributes = msgspec.to_builtins(action)
        tail, head = attributes.pop("fromNode")["id"], attributes.pop("toNode")["id"]
        if tail not in position or head not in position:
            raise CaseError(f"the edge {tail} -> {head} has an end that is not among the nodes")
        edges.append((position[tail], position[head], as_label(attributes)))
    ids = [as_id(str(id_)) for id_ in position]
    return Graph(
        file, True, ids, labels, stems, merge_parallel(edges, directed=True), netgamesim=True
    )


def weight_of(cost: float) -> float:
    """The weight that NetGameSim writes to DOT for an edge's cost."""
    return float(max(1, math.floor(10 * cost)))


def weights_only(graph: Graph) -> Graph:
    """What .ngs and DOT both hold of a graph, for a pair that has one of each."""

    def weight_label(label: str) -> str:
        attributes = attributes_of(label)
        is_action = "actionType" in attributes
        weight = weight_of(attributes["cost"]) if is_action else attributes.get("weight")
        return as_label({"weight": weight})

    size = len(graph.ids)
    edges = [(tail, head, weight_label(label)) for tail, head, label in graph.edges]
    return replace(graph, labels=[as_label({})] * size, stems=[""] * size, edges=edges)


def _read_json(data: bytes) -> tuple[list[Node], list[Action]]:
    rest = as_text(data).strip()
    if not rest.startswith("["):
        raise CaseError("neither Java serialisation nor JSON arrays of nodes and edges")
    nodes, end = json.JSONDecoder().raw_decode(rest)
    if end == len(rest):
        raise CaseError("the array of edges is missing after the array of nodes")
    return msgspec.convert(nodes, list[Node]), msgspec.json.decode(rest[end:], type=list[Action])


def _read_java(data: bytes) -> tuple[list[Node], list[Action]]:
    from javaobj.v2.main import loads

    try:
        root = loads(data)
        items = [item for written in root.annotations.values() for item in written]
    except Exception as error:  # javaobj has no error type of its own.
        raise CaseError(f"damaged or cut short Java serialisation ({error!r})") from error
    nodes = [_fields(item) for item in items if _class_of(item) == NODE_CLASS]
    actions = [_fields(item) for item in items if _class_of(item) == EDGE_CLASS]
    if not nodes:
        raise CaseError("Java serialisation that holds no NetGameSim nodes")
    for action in actions:
        for end in ("fromNode", "toNode"):
            action[end] = _fields(action.get(end))
        # A scala.Some holds a boxed integer; scala.None has no fields.
        boxed = _fields(action.get("resultingValue")).get("value")
        action["resultingValue"] = _fields(boxed).get("value")
    return msgspec.convert(nodes, list[Node]), msgspec.convert(actions, list[Action])


def _class_of(item: object) -> str | None:
    return getattr(getattr(item, "classdesc", None), "name", None)


def _fields(item: object) -> dict[str, Any]:
    by_class = getattr(item, "field_data", {})
    return {field.name: value for fields in by_class.values() for field, value in fields.items()}
