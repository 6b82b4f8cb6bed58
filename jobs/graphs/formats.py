"""Reads GraphML, GML and node-link JSON, through NetworkX."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from .model import CaseError, Graph, as_id, as_value, label_of, merge_parallel, plain_text


def read_graphml(file: str, data: bytes) -> Graph:
    from networkx.readwrite.graphml import GraphMLReader

    with _reading("GraphML"):
        root = ElementTree.fromstring(data.lstrip())
        if root.tag == "graphml":  # NetworkX finds nothing outside GraphML's namespace.
            root.set("xmlns", GraphMLReader.NS_GRAPHML)
        ids = [node.get("id") for node in root.iterfind(".//{*}node")]
        _flatten(root)
        graphs = list(GraphMLReader(force_multigraph=True)(string=ElementTree.tostring(root)))
    if len(graphs) != 1:
        raise CaseError("more than one graph" if graphs else "it holds no graph")
    _check_ids(ids, graphs[0])
    return _convert(file, graphs[0])


def _flatten(root: ElementTree.Element) -> None:
    """Moves the contents of nested graphs to the top, where NetworkX would leave most out."""
    for top in root.findall("{*}graph"):
        for node in top.findall(".//{*}node"):
            node.attrib.pop("yfiles.foldertype", None)
            for inner in node.findall("{*}graph"):
                node.remove(inner)
                top.extend([*inner.findall("{*}node"), *inner.findall("{*}edge")])
    for edge in root.iterfind(".//{*}edge"):
        edge.attrib.pop("id", None)  # Programs deal these out anew, and NetworkX merges by them.
    for drawn in root.iterfind(".//{*}Geometry/.."):  # Where yEd has drawn a node does not count.
        for place in drawn.findall("{*}Geometry"):
            drawn.remove(place)


def read_gml(file: str, data: bytes) -> Graph:
    """A node's label is its id if all have a different one, since GML's own ids are just places."""
    import networkx

    # Without this line, NetworkX refuses parallel edges.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", plain_text(data))
    with _reading("GML"):
        graph = networkx.parse_gml(text.splitlines(), label=None)
    for _, _, attributes in graph.edges(data=True):
        attributes.pop("id", None)  # As in GraphML.
    labels = {node: as_value(label) for node, label in graph.nodes(data="label", default="")}
    if len(set(labels.values()) - {""}) < len(labels):
        return _convert(file, graph)
    for _, attributes in graph.nodes(data=True):
        del attributes["label"]
    return _convert(file, graph, labels)


def read_node_link(file: str, data: bytes) -> Graph:
    import networkx

    with _reading("node-link JSON"):
        content = json.loads(plain_text(data))
        keys = content.keys() & {"edges", "links"} if isinstance(content, dict) else set()
        if len(keys) != 1 or "nodes" not in content:
            raise ValueError('expected an object with "nodes", and with "edges" or "links"')
        stated = content.get("directed")
        if not isinstance(stated, bool | None):
            raise ValueError('"directed" must be true or false')
        content |= {"multigraph": True, "directed": stated is not False}
        graph = networkx.node_link_graph(content, edges=keys.pop())
        for *_, key, attributes in graph.edges(keys=True, data=True):
            if isinstance(key, str):  # A number only counts parallel edges.
                attributes["key"] = key
        ids = [node.get("id", place) for place, node in enumerate(content["nodes"])]
    _check_ids([tuple(id_) if isinstance(id_, list) else id_ for id_ in ids], graph)
    converted = _convert(file, graph)
    converted.direction_known = stated is not None
    return converted


@contextmanager
def _reading(format_: str) -> Iterator[None]:
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:  # NetworkX lets through whatever a malformed file makes it raise.
        detail = f"{error} is missing or unknown" if isinstance(error, KeyError) else str(error)
        raise CaseError(f"not valid {format_}: {detail[:200].rstrip('.')}") from None


def _check_ids(listed: list[Any], graph: Any) -> None:
    """NetworkX merges nodes of one id, and makes up any node that only an edge names."""
    counts = Counter(map(str, listed))
    if twice := [id_ for id_, count in counts.items() if count > 1]:
        raise CaseError(f"two nodes have the id {twice[0]}")
    if unknown := [node for node in graph if str(node) not in counts]:
        raise CaseError(f"an edge ends at {unknown[0]}, which is not among the nodes")


def _convert(file: str, graph: Any, names: Mapping[Any, str] | None = None) -> Graph:
    def label(kind: str, attributes: dict[str, Any]) -> str:
        defaults = graph.graph.get(f"{kind}_default") if isinstance(graph.graph, dict) else None
        return label_of((defaults or {}) | attributes)

    # In JSON, an edge may give the id "7" as 7.
    place = {name: n for n, name in enumerate(dict.fromkeys(map(str, graph)))}
    nodes = {str(node): (node, values) for node, values in reversed(list(graph.nodes(data=True)))}
    edges = [(place[str(a)], place[str(b)], label("edge", v)) for a, b, v in graph.edges(data=True)]
    return Graph(
        file,
        graph.is_directed(),
        ids=[as_id(names[nodes[name][0]] if names else name) for name in place],
        labels=[label("node", nodes[name][1]) for name in place],
        stems=[""] * len(place),
        edges=merge_parallel(edges, graph.is_directed()),
    )
