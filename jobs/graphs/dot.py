"""Reads DOT with Graphviz's own parser."""

import os
import re
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import pygraphviz

from .label_text import lines_of
from .model import (
    CaseError,
    Graph,
    as_id,
    as_text,
    attributes_of,
    in_clusters,
    label_of,
    merge_parallel,
)

# The thin binding reads a large graph several times as fast as `AGraph`'s node and edge objects.
cgraph = pygraphviz.graphviz
NODE, EDGE = 1, 2

# A layout program writes these, and changes them all when one node moves.
LAYOUT = {b"pos", b"width", b"height", b"rects", b"lp", b"xlp", b"head_lp", b"tail_lp"}
# Graphviz's spellings of "not set"; \N stands for the node's id.
UNSET = {b"", b"\\N"}
# Graphviz renames a node whose id starts with %, unless something stands before that.
GUARDED_PERCENT = b"\x01%"
# Graphviz stops at the brace that closes the graph. This shows whether that was the last one.
END_MARK = b"mrun_end"
# A brace with nothing but comments after it. It may itself stand in a comment or a string.
LAST_BRACE = re.compile(rb"\}(?=(?:[\s;\x1a]|//.*|(?<=\n)#.*|/\*(?s:.*?)\*/)*+\Z)")
NETGAMESIM_TITLE = re.compile(rb"Net Graph with \d+ nodes")


def read_dot(file: str, data: bytes) -> Graph:
    source = as_text(data).encode(errors="surrogateescape").replace(b'"%', b'"' + GUARDED_PERCENT)
    for brace in LAST_BRACE.finditer(source):
        end = brace.start()
        handle = _parse(source[:end] + b" graph[%b=1]" % END_MARK + source[end:])
        try:
            if cgraph.agget(handle, END_MARK):
                return _convert(file, handle, keyed=b"key" in source)
        finally:
            cgraph.agclose(handle)
    cgraph.agclose(_parse(source))
    raise CaseError("more than one graph, or a } that closes the graph too early")


def _parse(source: bytes) -> Any:
    """Graphviz reads only from a file, and names the faulty line only on standard error."""
    with tempfile.TemporaryFile() as stream, tempfile.TemporaryFile() as complaints:
        stream.write(source)
        stream.seek(0)
        standard_error = os.dup(2)
        os.dup2(complaints.fileno(), 2)
        try:
            return cgraph.agread(stream, None)
        except ValueError:
            complaints.seek(0)
            complaint = complaints.readline(200).decode(errors="replace").strip()
            detail = complaint.removeprefix("Error: ") or "it holds no graph"
            raise CaseError(f"not valid DOT: {detail}") from None
        finally:
            os.dup2(standard_error, 2)
            os.close(standard_error)


def _convert(file: str, handle: Any, keyed: bool) -> Graph:
    charset = (cgraph.agget(handle, b"charset") or b"utf-8").decode()

    def decode(text: bytes | None) -> str:
        return (text or b"").replace(GUARDED_PERCENT, b"%").decode(charset)

    nodes = list(_walk(cgraph.agfstnode, cgraph.agnxtnode, handle))
    position = {int(node): index for index, node in enumerate(nodes)}
    node_label, edge_label = _labeller(handle, NODE, decode), _labeller(handle, EDGE, decode)
    labels = [node_label(node) for node in nodes]
    clusters = defaultdict(list)
    for cluster, name in _clusters(handle, decode):
        for node in _walk(cgraph.agfstnode, cgraph.agnxtnode, cluster):
            clusters[position[int(node)]].append(name)
    for place, names in clusters.items():
        labels[place] = label_of(in_clusters(attributes_of(labels[place]), names))
    # Graphviz keeps an edge's `key` as its name, and not among its attributes.
    edges = (
        (
            tail,
            position[int(cgraph.aghead(edge))],
            edge_label(edge, keyed and cgraph.agnameof(edge)),
        )
        for tail, node in enumerate(nodes)
        for edge in _walk(cgraph.agfstout, cgraph.agnxtout, handle, node)
    )
    directed = bool(cgraph.agisdirected(handle))
    return Graph(
        file,
        directed,
        ids=[as_id(decode(cgraph.agnameof(node))) for node in nodes],
        labels=labels,
        stems=[""] * len(nodes),
        edges=merge_parallel(edges, directed),
        netgamesim=bool(NETGAMESIM_TITLE.match(cgraph.agnameof(handle) or b"")),
    )


def _clusters(graph: Any, decode: Callable[[bytes], str]) -> Iterator[tuple[Any, str]]:
    """Each cluster before those within it, with its name and any label of its own."""
    inner = [(cgraph.agnameof(g) or b"", g) for g in _walk(cgraph.agfstsubg, _next_subgraph, graph)]
    for name, subgraph in sorted(inner, key=lambda named: named[0]):
        if name.lower().startswith(b"cluster") or cgraph.agget(subgraph, b"cluster") == b"true":
            label = cgraph.agget(subgraph, b"label")
            own = label and label != cgraph.agget(graph, b"label")
            title = " ".join(lines_of(decode(label))) if own else ""
            yield subgraph, f"{decode(name)} ({title})" if title else decode(name)
        yield from _clusters(subgraph, decode)


def _next_subgraph(_: Any, subgraph: Any) -> Any:
    return cgraph.agnxtsubg(subgraph)


def _walk(first: Any, following: Any, handle: Any, *within: Any) -> Iterator[Any]:
    with suppress(StopIteration):
        item = first(handle, *within)
        while item is not None:
            yield item
            item = following(handle, item)


def _labeller(handle: Any, kind: int, decode: Callable[[bytes], str]) -> Callable[..., str]:
    """A function from a node, or an edge and its key, to its label."""
    symbols, symbol = {}, None
    with suppress(StopIteration):
        while symbol := cgraph.agnxtattr(handle, kind, symbol):
            name = cgraph.agattrname(symbol)
            if name not in LAYOUT and not name.startswith(b"_"):
                symbols[decode(name)] = symbol

    @cache
    def label(key: bytes | None, *values: bytes) -> str:
        found = {name: decode(v) for name, v in zip(symbols, values) if v not in UNSET}
        return label_of(found | {"key": decode(key)} if key else found)

    return lambda item, key=None: label(key, *[cgraph.agxget(item, s) for s in symbols.values()])
