"""Nodes, edges and their changes as plain text."""

from collections import Counter

from .attributes import Differences
from .diff import modifications
from .label_text import lines_of
from .model import Comparison, attributes_of
from .overlay import Item, Node

# A label with more lines is known by its first.
FEW_LINES = 4


class Wording:
    def __init__(self, comparison: Comparison) -> None:
        self._labels = comparison.original.node_labels(), comparison.perturbed.node_labels()
        self._arrow = " → " if comparison.original.directed else " — "
        nodes, edges = modifications(comparison)
        self._modified: dict[Item, Differences] = {((n, False),): c for n, c in nodes.items()}
        self._modified |= {((a, False), (b, False)): c for (a, b), c in edges.items()}

    def lines(self, node: Node) -> list[str]:
        """The node's label as Graphviz would show it, or else its name or id."""
        attributes = attributes_of(self._labels[node[1]][node[0]])
        label = str(attributes.get("label") or attributes.get("name") or "")
        return self._lines(label, (node,)) or [str(node[0])]

    def brief(self, node: Node) -> list[str]:
        """Enough of the label to know the node by, without the lines that have changed."""
        first, *rest = self.lines(node)
        if change := self._modified.get((node,), {}).get("label"):
            kept = self._value("label", change[1], (node,))
            rest = [line for line in rest if line in kept]
        return [first, *rest] if len(rest) < FEW_LINES else [first]

    def name(self, item: Item) -> str:
        """One line, with the ids that the JSON result uses where the labels do not tell them."""
        return self._arrow.join(map(self._name, item))

    def differences(self, item: Item) -> list[str]:
        """What was modified. Of a label, only the lines that differ are told."""
        if item not in self._modified:
            return []
        texts = []
        changed = self._modified[item]
        for name in sorted(changed, key=lambda name: name != "label"):
            before, after = (self._value(name, value, item) for value in changed[name])
            lost, gained = _missing(before, after), _missing(after, before)
            which = "" if name == "label" else f"{name}: "
            if len(lost) == len(gained) == 1:
                texts.append(f"{name} was {lost[0]}, is {gained[0]}")
            elif lost or gained:
                texts += [f"- {which}{line}" for line in lost]
                texts += [f"+ {which}{line}" for line in gained]
            else:
                texts.append(f"{name} changed in its order or markup")
        return texts or ["its neighbourhood or its id differs"]

    def text(self, item: Item) -> str:
        return ": ".join(filter(None, [self.name(item), "; ".join(self.differences(item))]))

    def _name(self, node: Node) -> str:
        lines, id_ = self.brief(node), str(node[0])
        text = " ".join(lines)
        if id_.lower().endswith(f".{lines[0]}".lower()) or id_.lower() == lines[0].lower():
            return id_
        return f"{text} ({id_})"

    def _value(self, attribute: str, value: object, item: Item) -> list[str]:
        if value is not None and attribute.endswith("label"):
            return self._lines(str(value), item)
        return [value_text(attribute, value)]

    def _lines(self, label: str, item: Item) -> list[str]:
        if len(item) == 2:
            return lines_of(label)
        ((id_, is_new),) = item
        shape = str(attributes_of(self._labels[is_new][id_]).get("shape"))
        return lines_of(label.replace("\\N", str(id_)), record=shape.endswith("record"))


def value_text(attribute: str, value: object) -> str:
    if value is None:
        return "unset"
    return " ".join(lines_of(str(value))) if attribute.endswith("label") else str(value)


def _missing(lines: list[str], others: list[str]) -> list[str]:
    return list((Counter(lines) - Counter(others)).elements())
