"""Reads a golden set: NetGameSim's record of what it changed."""

import re

from msgspec import Struct

from .model import CHANGES, CaseError, Changes, Edge, Id, as_id, as_text

_HEADING = re.compile(r"(nodes|edges|added|removed|modified)\s*:\s*(?:\[(.*)\]|\{\s*\})?", re.I)
_PAIR = re.compile(r"([^:\[\]]+?)\s*:\s*([^:\[\]]+)")
_COMMENT = re.compile(r"(^|\s)#.*")


class Golden(Struct):
    """The changes as listed. A replaced edge stands in all three lists."""

    file: str
    nodes: Changes[Id]
    edges: Changes[Edge]


def read_golden(file: str, data: bytes) -> Golden:
    """Goes line by line: the file has tabs and repeated keys, so it is not YAML."""
    golden = Golden(file, Changes([], [], []), Changes([], [], []))
    section = change = ""
    sections = set()
    for number, raw in enumerate(as_text(data).splitlines(), 1):
        line = _COMMENT.sub("", raw).strip()
        if line in ("", "---", "..."):
            continue
        heading, pair = _HEADING.fullmatch(line), _PAIR.fullmatch(line)
        name, listed = (heading[1].lower(), (heading[2] or "").strip()) if heading else ("", "")
        if name in ("nodes", "edges") and not listed:
            section, change = name, ""
            sections.add(section)
        elif name in CHANGES and section == "nodes":
            change = name
            getattr(golden.nodes, change).extend(_id(n) for n in listed.split(",") if n.strip())
        elif heading and section == "edges" and not listed:
            change = name
        elif pair and section == "edges" and change:
            getattr(golden.edges, change).append((_id(pair[1]), _id(pair[2])))
        elif pair and (section, change) == ("nodes", "added"):
            golden.nodes.added.append(_id(pair[2]))  # The left id is the node that it hangs from.
        else:
            raise CaseError(
                f"line {number}: {line[:60]!r} does not belong here. Expected Nodes: or Edges:,"
                " then Modified:, Removed: or Added:, with [1, 2] for nodes or lines like 1: 2"
            )
    if len(sections) < 2:
        raise CaseError("a golden set needs both a Nodes: and an Edges: section")
    return golden


def _id(text: str) -> Id:
    return as_id(text.strip().strip("\"'"))
