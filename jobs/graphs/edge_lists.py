"""Reads edge lists, and settles whether the order of their ends means anything."""

import csv
import re
from collections.abc import Iterator
from typing import Any

from msgspec.structs import replace

from .model import CaseError, Graph, as_id, label_of, merge_labels, merge_parallel, plain_text
from .names import ID, are_bare_numbers, names_of

# The headings that mark the columns of an edge's ends.
ENDS = [
    *(("source", "target"), ("from", "to"), ("src", "dst"), ("tail", "head"), ("parent", "child")),
    *(("node1", "node2"), ("id1", "id2"), ("source", "destination")),
]
# With this many edges turned round, and this share, the lists name their ends in any order.
LEAST_TURNED = 5
TURNED_SHARE = 0.2
MOST_TITLES = 5
_HEAD_THEM = "Head the columns source and target"

_MARKS = re.compile(r"[\t;,|]")
# A row of a table whose first name merely begins like a comment.
_HASHTAG = re.compile(r"[#%][^\s#%][^\t;,]*[\t;,](?! )")
_NETWORKX = re.compile(r"[^{]*?([ \t;,])\{('.*)?\}\s*")
# SNAP states the direction in a comment, and Gephi in a column.
_DIRECTION = re.compile(r"(?im)^#\s*((?:un)?directed) graph\b")
_INDEX = re.compile(r"(edge|row)?[ _]?(id|index|#)?")
_MISSING = {"", "-", "na", "n/a", "nan", "null", "none"}
# In 1,500 the comma may part thousands, so that stays text.
_DECIMAL_COMMA = re.compile(r"-?(0,\d+|\d+,(\d{1,2}|\d{4,}))")

# Each with its number.
Lines = list[tuple[int, str]]
Row = tuple[str, str, dict[str, Any]]


def read_edge_list(file: str, data: bytes) -> Graph:
    """Unless the file says, the graph is directed until `settle_direction` has seen the pair."""
    text = plain_text(data)
    lines = _without_comments(text)
    if by_networkx := _NETWORKX.fullmatch(lines[0][1]):
        rows = _networkx_rows(lines, by_networkx[1])
    else:
        rows = list(_rows(lines))
    stated = {word.lower() for word in _DIRECTION.findall(text[:1000])}
    for _, _, attributes in rows:
        attributes.pop("id", None)  # Programs deal these out anew.
        if (word := str(attributes.get("type")).lower()) in ("directed", "undirected"):
            stated.add(word)
    place: dict[str, int] = {}
    # A line that is repeated is still one edge.
    edges = dict.fromkeys(
        (place.setdefault(a, len(place)), place.setdefault(b, len(place)), label_of(attributes))
        for a, b, attributes in rows
    )
    ids, size = [as_id(name) for name in place], len(place)
    merged, known = merge_parallel(edges, directed=True), len(stated) == 1
    graph = Graph(
        file, True, ids, [label_of({})] * size, [""] * size, merged, direction_known=known
    )
    return _undirected(graph) if stated == {"undirected"} else graph


def _without_comments(text: str) -> Lines:
    lines: Lines = []
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if not line.lstrip().startswith(("#", "%")):
            if line.strip().strip(",;"):
                lines.append((number, line))
        elif _HASHTAG.match(line):
            if not (lines or _ends(_MARKS.split(line))):
                raise CaseError(f"line {number} may be a comment or an edge. {_HEAD_THEM}")
            lines.append((number, line))
    if not lines:
        raise CaseError("it holds no edge")
    return lines


def _networkx_rows(lines: Lines, separator: str) -> list[Row]:
    """Lines such as `a b {'weight': 2}`."""
    import networkx

    rows: list[Row] = []

    class Collector(networkx.DiGraph):  # type: ignore[misc]
        """NetworkX's own graphs would merge parallel edges, or drop an attribute named `key`."""

        def add_edge(self, tail: str, head: str, /, **attributes: Any) -> None:
            rows.append((tail, head, attributes))

    texts = (line for _, line in lines)
    try:
        networkx.parse_edgelist(texts, comments=None, delimiter=separator, create_using=Collector)
    except TypeError as error:
        raise CaseError(f"not a valid edge list: {str(error)[:200].rstrip('.')}") from None
    if len(rows) < len(lines):
        raise CaseError("not a valid edge list: a line names only one node")
    return rows


def _rows(lines: Lines) -> Iterator[Row]:
    # Spreadsheets put titles above the headings.
    headed = (n for n, (_, line) in enumerate(lines[:MOST_TITLES]) if _ends(_MARKS.split(line)))
    lines = lines[next(headed, 0) :]
    first = re.sub(r'"[^"]*"', "", lines[0][1].strip())
    separator = next((mark for mark in "\t;,|" if mark in first), " ")
    rows = list(_split(lines, separator))
    top = rows[0][1]
    ends, headings = _ends(top), [heading.lower() for heading in top]
    if ends or (len(rows) > 1 and _is_heading(top, rows[1][1], rows[-1][1])):
        if not ends and len(top) > 2 and _INDEX.fullmatch(headings[0]):
            raise CaseError(f"line {rows[0][0]} does not say where the nodes are. {_HEAD_THEM}")
        del rows[0]
    elif separator != " " and not any(map(_is_number, top)) and _occurs_once(top[:2], lines):
        raise CaseError(f"line {rows[0][0]} may be a heading or an edge. {_HEAD_THEM}")
    else:
        headings = ["", "", "weight"]
    tail, head = ends or (0, 1)
    for number, row in rows:
        if len(row) <= max(tail, head) or not (row[tail] and row[head]):
            raise CaseError(f"line {number} does not name two nodes")
        if not (ends or headings[0] or all(map(_is_weight, row[2:]))):
            raise CaseError(
                f"line {number} is not two nodes and a weight. Quote names that hold spaces, or"
                " head the columns source, target and so on"
            )
        names = [*headings, *(f"column {n + 1}" for n in range(len(headings), len(row)))]
        values = {
            names[n]: cell for n, cell in enumerate(row) if n not in (tail, head) and names[n]
        }
        if _DECIMAL_COMMA.fullmatch(values.get("weight", "")):
            values["weight"] = values["weight"].replace(",", ".")
        yield row[tail], row[head], values


def _split(lines: Lines, separator: str) -> Iterator[tuple[int, list[str]]]:
    """The cells of each row, with the number of its last line."""
    texts = (line.strip().replace("\t", " ") if separator == " " else line for _, line in lines)
    reader = csv.reader(
        (f"{text}\n" for text in texts), delimiter=separator, skipinitialspace=True, strict=True
    )
    try:
        for row in reader:
            end = row.index("#", 2) if "#" in row[2:] and separator == " " else None
            yield lines[reader.line_num - 1][0], [cell.strip() for cell in row[:end]]
    except csv.Error as error:
        raise CaseError(f"line {lines[reader.line_num - 1][0]}: {error}") from None


def _ends(headings: list[str]) -> list[int] | None:
    words = (re.sub(r"[\W_]", "", heading.lower()) for heading in headings)
    plain = [re.sub(r"(node)?(id|name)?$", "", word) for word in words]
    return next(([plain.index(a), plain.index(b)] for a, b in ENDS if {a, b} <= {*plain}), None)


def _is_heading(first: list[str], *others: list[str]) -> bool:
    """Whether the first line has a word above a column of numbers."""
    columns = zip(first, *others)
    return any(not _is_weight(top) and all(map(_is_number, rest)) for top, *rest in columns) and (
        not any(map(_is_number, first))
    )


def _occurs_once(names: list[str], lines: Lines) -> bool:
    return len(lines) > 1 and not any(name in line for _, line in lines[1:] for name in names)


def _is_number(text: str) -> bool:
    return bool(re.fullmatch(r"[-+]?(\d+\.?\d*|\.\d+)(e[-+]?\d+)?", text, re.I))


def _is_weight(text: str) -> bool:
    return text.lower() in _MISSING or _is_number(text.replace(",", ""))


def settle_direction(original: Graph, perturbed: Graph, directed: bool | None) -> list[Graph]:
    """Both graphs, with a direction chosen for any whose file states none."""
    graphs = [original, perturbed]
    if directed is None:
        stated = [graph.directed for graph in graphs if graph.direction_known]
        directed = stated[0] if stated else _order_matters(original, perturbed)
    return [g if g.direction_known or directed else _undirected(g) for g in graphs]


def _order_matters(original: Graph, perturbed: Graph) -> bool:
    """Lists of numbers are mostly undirected networks, and lists of names mostly dependencies."""
    if are_bare_numbers(names_of(original, ID)):
        return False
    old, new = original.edge_labels().keys(), perturbed.edge_labels().keys()
    # For each list, whether its edges are also listed the other way: all, none, or some of them.
    returned = [{(b, a) in edges for a, b in edges if a != b} for edges in (old, new)]
    both_ways = (len(e) >= LEAST_TURNED and r == {True} for e, r in zip((old, new), returned))
    if any(both_ways) and {True, False} not in returned:
        return False
    same, turned = len(old & new), sum((b, a) in new for a, b in old - new)
    return bool(same or turned) and turned < max(LEAST_TURNED, TURNED_SHARE * (same + turned))


def _undirected(graph: Graph) -> Graph:
    """An edge that is listed both ways is one edge."""
    labels: dict[tuple[int, int], set[str]] = {}
    for tail, head, label in graph.edges:
        labels.setdefault((min(tail, head), max(tail, head)), set()).add(label)
    edges = [(tail, head, merge_labels(list(found))) for (tail, head), found in labels.items()]
    return replace(graph, directed=False, edges=edges)
