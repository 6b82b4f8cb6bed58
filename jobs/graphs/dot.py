"""Reads DOT with Graphviz's own parser."""

import os
import re
import tempfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from typing import Any

import pygraphviz

from .model import CaseError, Graph, as_id, as_text, label_of, merge_parallel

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
                return _convert(file, handle)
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


def _convert(file: str, handle: Any) -> Graph:
    charset = (cgraph.agget(handle, b"charset") or b"utf-8").decode()

    def decode(text: bytes | None) -> str:
        return (text or b"").replace(GUARDED_PERCENT, b"%").decode(charset)

    nodes = list(_walk(cgraph.agfstnode, cgraph.agnxtnode, handle))
    position = {int(node): index for index, node in enumerate(nodes)}
    node_label, edge_label = _labeller(handle, NODE, decode), _labeller(handle, EDGE, decode)
    edges = (
        (tail, position[int(cgraph.aghead(edge))], edge_label(edge))
        for tail, node in enumerate(nodes)
        for edge in _walk(cgraph.agfstout, cgraph.agnxtout, handle, node)
    )
    directed = bool(cgraph.agisdirected(handle))
    return Graph(
        file,
        directed,
        ids=[as_id(decode(cgraph.agnameof(node))) for node in nodes],
        labels=[node_label(node) for node in nodes],
        stems=[""] * len(nodes),
        edges=merge_parallel(edges, directed),
        netgamesim=bool(NETGAMESIM_TITLE.match(cgraph.agnameof(handle) or b"")),
    )


def _walk(first: Any, following: Any, handle: Any, *within: Any) -> Iterator[Any]:
    with suppress(StopIteration):
        item = first(handle, *within)
        while item is not None:
            yield item
            item = following(handle, item)


def _labeller(handle: Any, kind: int, decode: Callable[[bytes], str]) -> Callable[[Any], str]:
    """A function from a node or an edge to its label."""
    symbols, symbol = {}, None
    with suppress(StopIteration):
        while symbol := cgraph.agnxtattr(handle, kind, symbol):
            name = cgraph.agattrname(symbol)
            if name not in LAYOUT and not name.startswith(b"_"):
                symbols[decode(name)] = symbol

    @cache
    def label(*values: bytes) -> str:
        return label_of({name: decode(v) for name, v in zip(symbols, values) if v not in UNSET})

    return lambda item: label(*[cgraph.agxget(item, symbol) for symbol in symbols.values()])
