"""What a node is called in the report."""

import re
from html import unescape

from .model import Graph, Id, attributes_of

_LINE_END = re.compile(r"\\[nlr]|\n|<br\b[^<>]*>|</tr>", re.I)
_TAG = re.compile(r"</?(b|i|u|o|s|sub|sup|font|table|tr|td|hr|vr)\b[^<>]*>", re.I)


class Captions:
    def __init__(self, graph: Graph) -> None:
        self._labels = graph.node_labels()

    def lines(self, node: Id) -> list[str]:
        """The node's label as Graphviz would show it, or else its name or id."""
        attributes = attributes_of(self._labels[node])
        label = str(attributes.get("label") or attributes.get("name") or "")
        lines = _LINE_END.split(label.replace("\\N", str(node)))
        if _TAG.search(label):
            lines = [unescape(_TAG.sub(" ", line)) for line in lines]
        return [" ".join(line.split()) for line in lines if line.strip()] or [str(node)]

    def text(self, node: Id) -> str:
        """One line, with the id that the JSON result uses."""
        text = " ".join(self.lines(node))
        return (
            str(node) if f"{text} ".lower().startswith(f"{node} ".lower()) else f"{text} ({node})"
        )
