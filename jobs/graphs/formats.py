"""Reads GraphML, GML and node-link JSON, through NetworkX."""

import json
import re
import warnings
from collections import Counter
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any
from xml.etree import ElementTree

from msgspec.structs import replace

from .model import (
    CaseError,
    Graph,
    as_id,
    as_label,
    attributes_of,
    in_clusters,
    label_of,
    merge_parallel,
    plain_text,
)
from .names import labels_of

# NetworkX merges edges by an attribute named "key", so that goes by this name until it is read.
_KEY = "mrun_key"
_GML_WORD = re.compile(r'"[^"]*"|#.*|\w+')


def read_graphml(file: str, data: bytes) -> Graph:
    from networkx.readwrite.graphml import GraphMLReader

    with _reading("GraphML"):
        root = ElementTree.fromstring(data.lstrip())
        if root.tag == "graphml":  # NetworkX finds nothing outside GraphML's namespace.
            root.set("xmlns", GraphMLReader.NS_GRAPHML)
        ids = [node.get("id") for node in root.iterfind(".//{*}node")]
        groups = {
            str(member.get("id")): str(group.get("id"))
            for group in root.iterfind(".//{*}node")
            for member in group.iterfind("{*}graph/{*}node")
        }
        _flatten(root)
        _declare_keys(root)
        graphs = list(GraphMLReader(force_multigraph=True)(string=ElementTree.tostring(root)))
    if len(graphs) != 1:
        raise CaseError("more than one graph" if graphs else "it holds no graph")
    _check_ids(ids, graphs[0])
    _note_groups(graphs[0].nodes, groups)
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


def _declare_keys(root: ElementTree.Element) -> None:
    """NetworkX applies a default only if it is declared for nodes, or for edges, and not both."""
    for key in root.findall("{*}key"):
        if key.get("attr.name") == "key":
            key.set("attr.name", _KEY)
        for default in key.findall("{*}default"):
            if not default.text:  # NetworkX would read it as the word None.
                key.remove(default)
        if key.get("for", "all") == "all":
            key.set("for", "node")
            twin = {**key.attrib, "for": "edge", "id": f"{key.get('id')} of edges"}
            ElementTree.SubElement(root, key.tag, twin).extend(key)


def _note_groups(nodes: Any, groups: Mapping[str, str]) -> None:
    """A group goes by its label if no other has the same, since yEd deals out the ids anew."""
    labels = {group: nodes[group].get("label") for group in groups.values()}
    counts = Counter(labels.values())
    for member, group in groups.items():
        name = labels[group] if labels[group] and counts[labels[group]] == 1 else group
        nodes[member].update(in_clusters(nodes[member], [str(name)]))


def read_gml(file: str, data: bytes) -> Graph:
    import networkx

    # Without this line, NetworkX refuses parallel edges.
    text = re.sub(r"(?m)^\s*graph\s*\[", r"\g<0> multigraph 1 ", plain_text(data))
    text = _GML_WORD.sub(lambda word: _KEY if word[0] == "key" else word[0], text)
    with _reading("GML"):
        graph = networkx.parse_gml(text.splitlines(), label=None)
    for _, _, attributes in graph.edges(data=True):
        attributes.pop("id", None)  # As in GraphML.
    return _convert(file, graph)


def name_gml_pair(original: Graph, perturbed: Graph) -> list[Graph]:
    """GML's ids are just places, so results call the nodes by their labels if those all differ."""
    graphs = [original, perturbed]
    labels = [labels_of(graph, "label") for graph in graphs]
    if any(len(set(names) - {""}) < len(names) for names in labels):
        return graphs
    return [
        replace(graph, ids=list(map(as_id, names)), file_ids=graph.ids)
        for graph, names in zip(graphs, labels)
    ]


def name_lone_gml(graph: Graph) -> Graph:
    """Beside another format, a label that no other node has stands for that format's id."""
    names = labels_of(graph, "label")
    counts = Counter(names)
    ids, labels = list(graph.ids), list(graph.labels)
    for node, name in enumerate(names):
        if name and counts[name] == 1:
            ids[node] = as_id(name)
            attributes = attributes_of(labels[node])
            del attributes["label"]
            labels[node] = as_label(attributes)
    return replace(graph, ids=ids, labels=labels) if len(set(ids)) == len(ids) else graph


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
        (edges,) = keys
        for edge in content[edges]:
            edge[_KEY] = edge.pop("key", None)
        graph = networkx.node_link_graph(content, edges=edges)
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
        detail = detail.replace(_KEY, "key")[:200].rstrip(".")
        raise CaseError(f"not valid {format_}: {detail}") from None


def _check_ids(listed: list[Any], graph: Any) -> None:
    """NetworkX merges nodes of one id, and makes up any node that only an edge names."""
    counts = Counter(map(str, listed))
    if twice := [id_ for id_, count in counts.items() if count > 1]:
        raise CaseError(f"two nodes have the id {twice[0]}")
    if unknown := [node for node in graph if str(node) not in counts]:
        raise CaseError(f"an edge ends at {unknown[0]}, which is not among the nodes")


def _convert(file: str, graph: Any) -> Graph:
    def label(kind: str, attributes: dict[str, Any]) -> str:
        defaults = graph.graph.get(f"{kind}_default") if isinstance(graph.graph, dict) else None
        values = (defaults or {}) | attributes
        return label_of({"key" if name == _KEY else name: value for name, value in values.items()})

    # In JSON, an edge may give the id "7" as 7.
    place = {name: n for n, name in enumerate(dict.fromkeys(map(str, graph)))}
    nodes = {str(node): values for node, values in reversed(list(graph.nodes(data=True)))}
    edges = [(place[str(a)], place[str(b)], label("edge", v)) for a, b, v in graph.edges(data=True)]
    return Graph(
        file,
        graph.is_directed(),
        ids=list(map(as_id, place)),
        labels=[label("node", nodes[name]) for name in place],
        stems=[""] * len(place),
        edges=merge_parallel(edges, graph.is_directed()),
    )
