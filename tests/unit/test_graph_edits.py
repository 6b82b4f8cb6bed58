"""After one random edit to a named graph, the result lists that edit and nothing else."""

import json
import random
from copy import deepcopy
from xml.sax.saxutils import escape, quoteattr

import pytest
from graph_cases import result_for

WORDS = [
    "ant",
    "bee",
    "cod",
    "doe",
    "elk",
    "fox",
    "gnu",
    "hen",
    "ibis",
    "jay",
    "koi",
    "lynx",
    "mole",
    "newt",
    "owl",
    "pug",
    "ray",
    "seal",
    "toad",
]
NODE_EDITS = ["add node", "remove node", "label", "node value"]
EDGE_EDITS = ["add edge", "remove edge", "edge value"]


def random_graph(dice, naming):
    """Nodes by id and edges by their ends, each with its attributes."""
    words = dice.sample(WORDS, dice.randrange(4, 14))
    nodes = {}
    for number, word in enumerate(words):
        label = {"timed": f"{word}\\n{dice.random():.2%}"}.get(naming, word.title())
        nodes[word if naming == "ids" else number] = {"label": label}
    ids = list(nodes)
    if naming == "repeats":
        nodes[ids[0]] = dict(nodes[ids[1]])
    for attributes in nodes.values():
        attributes |= {"color": dice.choice(["red", "blue"]), "cluster": dice.choice("xy")}
    ends = [ids[:2], ids[1:3], *(dice.choices(ids, k=2) for _ in range(dice.randrange(20)))]
    values = ({"weight": str(dice.randrange(9)), "key": dice.choice("pq")} for _ in ends)
    return nodes, dict(zip(map(tuple, ends), values))


def edit(dice, kind, nodes, edges):
    """Changes the graph, and returns what the result must list."""
    node, edge = dice.choice(list(nodes)), dice.choice(list(edges))
    match kind:
        case "add node":
            new = "yak" if isinstance(node, str) else len(nodes)
            nodes[new], edges[node, new] = {"label": "Yak", "cluster": "x"}, {"weight": "1"}
            return {("nodes", "added"): {new}, ("edges", "added"): {(node, new)}}
        case "remove node":
            del nodes[node]
            gone = {ends for ends in edges if node in ends}
            for ends in gone:
                del edges[ends]
            return {("nodes", "removed"): {node}, ("edges", "removed"): gone}
        case "label":
            others = {other["label"] for other in nodes.values()} - {nodes[node]["label"]}
            nodes[node]["label"] = dice.choice(["Zebra", dice.choice(sorted(others))])
        case "node value":
            nodes[node]["color"] = "green"
        case "cluster":
            nodes[node]["cluster"] = {"x": "y", "y": "x"}[nodes[node]["cluster"]]
        case "add edge":
            ends = dice.choice([(a, b) for a in nodes for b in nodes if (a, b) not in edges])
            edges[ends] = {"weight": "1"}
            return {("edges", "added"): {ends}}
        case "remove edge":
            del edges[edge]
            return {("edges", "removed"): {edge}}
        case "edge value":
            edges[edge][dice.choice(["weight", "key"])] = "90000"
            return {("edges", "modified"): {edge}}
    return {("nodes", "modified"): {node}}


def as_dot(nodes, edges):
    def listed(values):
        return " ".join(f'{k}="{v}"' for k, v in values.items() if k != "cluster")

    lines = [f"subgraph cluster_{v['cluster']} {{ {n} [{listed(v)}] }}" for n, v in nodes.items()]
    lines += [f"{a} -> {b} [{listed(v)}]" for (a, b), v in edges.items()]
    return "\n".join(["digraph {", *lines, "}"])


def as_graphml(nodes, edges):
    def data(values):
        return "".join(
            f'<data key="{k}">{escape(v)}</data>' for k, v in values.items() if k != "cluster"
        )

    keys = [f'<key id="{k}" attr.name="{k}"/>' for k in ("label", "color", "weight", "key")]
    lines = []
    for group in "xy":
        members = {quoteattr(str(n)): v for n, v in nodes.items() if v["cluster"] == group}
        inner = "".join(f"<node id={n}>{data(v)}</node>" for n, v in members.items())
        lines.append(f'<node id="{group}"><graph>{inner}</graph></node>')
    lines += [f'<edge source="{a}" target="{b}">{data(v)}</edge>' for (a, b), v in edges.items()]
    return "".join(
        ["<graphml>", *keys, '<graph edgedefault="directed">', *lines, "</graph></graphml>"]
    )


def as_gml(nodes, edges):
    def listed(values):
        return " ".join(f'{k} "{v}"' for k, v in values.items())

    lines = [f"node [ id {n} {listed(v)} ]" for n, v in nodes.items()]
    lines += [f"edge [ source {a} target {b} {listed(v)} ]" for (a, b), v in edges.items()]
    return "\n".join(["graph [ directed 1", *lines, "]"])


def as_json(nodes, edges):
    links = [{"source": a, "target": b, **values} for (a, b), values in edges.items()]
    listed = [{"id": node, **values} for node, values in nodes.items()]
    return json.dumps({"directed": True, "nodes": listed, "links": links})


def as_csv(nodes, edges):
    rows = [f"{a},{b},{v['weight']},{v.get('key', '')}" for (a, b), v in edges.items()]
    return "\n".join(["source,target,weight,key", *rows])


def as_txt(nodes, edges):
    lines = [f"{a} {b} {values!r}" for (a, b), values in edges.items()]
    return "\n".join(["# Directed graph", *lines])


WRITERS = {"dot": as_dot, "graphml": as_graphml, "gml": as_gml, "json": as_json}
EDGE_LISTS = {"csv": as_csv, "txt": as_txt}
# Names stand in the ids, or else in labels beside numbered ids. GML's ids are always numbers.
FORMATS = [
    *((suffix, naming) for suffix in WRITERS for naming in ("labels", "timed", "repeats")),
    *((suffix, "ids") for suffix in WRITERS | EDGE_LISTS if suffix != "gml"),
]


def shuffled(dice, items):
    return dict(dice.sample(list(items.items()), len(items)))


@pytest.mark.parametrize(("suffix", "naming"), FORMATS)
def test_one_edit_is_listed_and_nothing_else(suffix, naming):
    write = (WRITERS | EDGE_LISTS)[suffix]
    kinds = EDGE_EDITS if suffix in EDGE_LISTS else [*NODE_EDITS, "cluster", *EDGE_EDITS]
    for seed in range(80):
        dice, kind = random.Random(seed), kinds[seed % len(kinds)]
        before = random_graph(dice, naming)
        after = deepcopy(before)
        expected = edit(dice, kind, *after)
        if suffix in EDGE_LISTS:  # A node is there only as the end of an edge.
            old, new = ({end for ends in edges for end in ends} for _, edges in (before, after))
            expected |= {("nodes", "added"): new - old, ("nodes", "removed"): old - new}
        texts = write(*before), write(*(shuffled(dice, items) for items in after))
        result = result_for(suffix, *texts)

        labels = [[values["label"] for values in nodes.values()] for nodes, _ in (before, after)]
        ids = {node: node for node in before[0] | after[0]}
        if suffix == "gml" and all(len(set(names)) == len(names) for names in labels):
            ids = {values["label"]: n for n, values in [*before[0].items(), *after[0].items()]}
        listed = {
            (part, change): {ids[i] if part == "nodes" else (ids[i[0]], ids[i[1]]) for i in items}
            for part in ("nodes", "edges")
            for change, items in result[part].items()
            if items
        }
        assert listed == {key: items for key, items in expected.items() if items}, (seed, kind)
        assert result["attributes"] == []
        assert result["similarity"] < 1
