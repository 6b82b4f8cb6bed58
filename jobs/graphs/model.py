"""Graphs, the differences between two of them, and how both travel between jobs."""

import json
import zlib
from collections.abc import Iterable, Mapping
from typing import Any, Generic, TypeVar

import msgspec
import webencodings
from msgspec import Struct

T = TypeVar("T")

Id = int | str
Edge = tuple[Id, Id]

SIDES = ("original", "perturbed")
CHANGES = ("added", "removed", "modified")

_encode_label = msgspec.json.Encoder(order="sorted").encode


class CaseError(Exception):
    """A file of a case is missing or broken."""


class Graph(Struct):
    """A node is a position in `ids`, `labels` and `stems`.

    A label is all attributes of a node or an edge as JSON text. A stem is the part of a node's
    label that a modification leaves alone.
    """

    file: str
    directed: bool
    ids: list[Id]
    labels: list[str]
    stems: list[str]
    edges: list[tuple[int, int, str]]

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


class Diff(Struct):
    matches: list[tuple[Id, Id]]
    nodes: Changes[Id]
    edges: Changes[Edge]
    similarity: float


class Comparison(Struct):
    """A matched pair of graphs. Only the Jaccard method has `scores`."""

    method: str
    original: Graph
    perturbed: Graph
    diff: Diff
    scores: list[tuple[Id, Id, float]] | None = None


def as_text(data: bytes) -> str:
    """UTF-8 unless a byte-order mark says otherwise. Other bytes survive, for DOT's `charset`."""
    text: str = webencodings.decode(data, "utf-8", errors="surrogateescape")[0]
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
    return [(tail, head, _merge_labels(found)) for (tail, head), found in labels.items()]


def _merge_labels(labels: list[str]) -> str:
    if len(labels) == 1:
        return labels[0]
    return as_label({"parallel edges": [attributes_of(label) for label in sorted(labels)]})


def pack(value: object) -> bytes:
    """Bytes pass between jobs far more cheaply than a million small objects, and labels repeat."""
    return zlib.compress(msgspec.msgpack.encode(value), level=1)


def unpack(packed: bytes, kind: type[T]) -> T:
    return msgspec.msgpack.decode(zlib.decompress(packed), type=kind)
