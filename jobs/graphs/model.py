"""Graphs, the differences between two of them, and how both travel between jobs."""

import json
import math
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress
from typing import Any, Generic, TypeVar

import msgspec
import webencodings
from msgspec import Struct, field

T = TypeVar("T")

Id = int | str
Edge = tuple[Id, Id]
# Matched nodes, by their places in the original and in the perturbed graph.
Pairs = dict[int, int]

SIDES = ("original", "perturbed")
CHANGES = ("added", "removed", "modified")
PARTS = ("nodes", "edges")
# The one attribute of merged edges, which lists the attributes of each.
PARALLEL = "parallel edges"
# The attribute that says which DOT clusters or GraphML group a node lies in.
CLUSTER = "cluster"

_encode_label = msgspec.json.Encoder(order="sorted").encode


class CaseError(Exception):
    """A file of a case is missing or broken."""


class Graph(Struct):
    """A node is a position in `ids`, `labels` and `stems`.

    A label is all attributes of a node or an edge as JSON text. A stem is the part of a node's
    label that a modification leaves alone. An undirected edge's tail is its lower end. Where
    results call the nodes by their labels, `file_ids` holds the ids that the file gave them.
    """

    file: str
    directed: bool
    ids: list[Id]
    labels: list[str]
    stems: list[str]
    edges: list[tuple[int, int, str]]
    netgamesim: bool = False
    direction_known: bool = True
    file_ids: list[Id] = field(default_factory=list)

    def edge(self, tail: Id, head: Id) -> Edge:
        """The one spelling of an edge, which has two in an undirected graph."""
        if self.directed or id_order(tail) <= id_order(head):
            return tail, head
        return head, tail

    def node_labels(self) -> dict[Id, str]:
        return dict(zip(self.ids, self.labels))

    def edge_labels(self) -> dict[Edge, str]:
        ids = self.ids
        return {self.edge(ids[tail], ids[head]): label for tail, head, label in self.edges}


class Changes(Struct, Generic[T]):
    """What is added has the perturbed graph's ids; the rest has the original's."""

    added: list[T]
    removed: list[T]
    modified: list[T]


class Sweep(Struct):
    """One change of an attribute, from `old` to `new`, on nearly all `matched` nodes or edges."""

    part: str
    attribute: str
    changed: int
    matched: int
    old: Any
    new: Any


class Diff(Struct):
    matches: list[tuple[Id, Id]]
    nodes: Changes[Id]
    edges: Changes[Edge]
    similarity: float
    sweeps: list[Sweep] = field(default_factory=list)


class Plan(Struct):
    """How a pair is matched, and why.

    `key` says where the nodes' names stand. The matcher does not see the `ignored` attributes of
    nodes and of edges. A `contested` plan gives way to the `key`'s numbers, if they do as well.
    """

    method: str
    reason: str
    key: str = "id"
    ignored: dict[str, list[str]] = field(default_factory=dict)
    contested: bool = False

    @property
    def ids_are_names(self) -> bool:
        """Then a node that is found under another id has been modified."""
        return (self.method, self.key) == ("names", "id")


class Side(Struct):
    """One graph of a pair, on its way to being matched."""

    graph: Graph
    plan: Plan


class Comparison(Struct):
    """A matched pair of graphs. Only the Jaccard method has `scores`."""

    plan: Plan
    original: Graph
    perturbed: Graph
    diff: Diff
    edges_kept: float
    like_chance: bool
    renames: list[tuple[Id, Id, float]] = field(default_factory=list)
    scores: list[tuple[Id, Id, float]] | None = None


def as_text(data: bytes) -> str:
    """UTF-8 unless a byte-order mark says otherwise. Other bytes survive, for DOT's `charset`."""
    text: str = webencodings.decode(data, "utf-8", errors="surrogateescape")[0]
    return text


def plain_text(data: bytes) -> str:
    """For formats that cannot name another encoding, so that any other byte is an error."""
    text: str = webencodings.decode(data, "utf-8", errors="strict")[0]
    return text


def as_id(name: str) -> Id:
    """A number if it reads back as `name`, so that DOT, .ngs and golden sets agree on ids."""
    # Longer numbers would lose digits in many JSON readers.
    if len(name) < 16 and name.isdecimal() and str(int(name)) == name:
        return int(name)
    return name


def id_order(id_: Id) -> tuple[bool, Id]:
    return isinstance(id_, str), id_


def edge_order(edge: Edge) -> tuple[bool | Id, ...]:
    return *id_order(edge[0]), *id_order(edge[1])


def as_label(attributes: Mapping[str, object]) -> str:
    return _encode_label(attributes).decode()


def as_value(value: object) -> str:
    """Values are text, as in DOT, so that a graph is the same in every format."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    return value if isinstance(value, str) else json.dumps(value, sort_keys=True, default=str)


def label_of(values: Mapping[str, object]) -> str:
    """The label for attributes as a file gives them."""
    attributes: dict[str, Any] = {
        str(name): as_value(value) for name, value in values.items() if value not in (None, "")
    }
    with suppress(KeyError, ValueError):
        if math.isfinite(weight := float(attributes["weight"])):
            attributes["weight"] = weight  # "2" and "2.0" are one weight.
    return as_label(attributes)


def in_clusters(values: Mapping[str, object], clusters: Iterable[str]) -> dict[str, object]:
    """A node's attributes with its clusters, which follow any value of its own by that name."""
    names = filter(None, [as_value(values.get(CLUSTER, "")), *clusters])
    return {**values, CLUSTER: " / ".join(names)}


def attributes_of(label: str) -> dict[str, Any]:
    attributes: dict[str, Any] = json.loads(label)
    return attributes


def merge_parallel(
    edges: Iterable[tuple[int, int, str]], directed: bool
) -> list[tuple[int, int, str]]:
    """Results name an edge by its ends, so edges with the same ends become one."""
    labels: dict[tuple[int, int], list[str]] = {}
    for tail, head, label in edges:
        ends = (tail, head) if directed or tail <= head else (head, tail)
        labels.setdefault(ends, []).append(label)
    return [(a, b, merge_labels(_without_counters(found))) for (a, b), found in labels.items()]


def _without_counters(labels: list[str]) -> list[str]:
    """NetworkX numbers the edges between two nodes 0, 1, 2 under `key`. Any other key counts."""
    if '"key":' not in labels[0]:
        return labels
    edges = list(map(attributes_of, labels))
    counted = {edge.pop("key", None) for edge in edges} == set(map(str, range(len(edges))))
    return list(map(as_label, edges)) if counted else labels


def merge_labels(labels: list[str]) -> str:
    if len(labels) == 1:
        return labels[0]
    return as_label({PARALLEL: [attributes_of(label) for label in sorted(labels)]})


def pack(value: object) -> bytes:
    """Bytes pass between jobs far more cheaply than a million small objects, and labels repeat."""
    return zlib.compress(msgspec.msgpack.encode(value), level=1)


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=kind)
