"""CASE.html: one page that needs no network and runs no script."""

from html import escape
from typing import Any

from .attributes import own_differences
from .captions import Captions
from .drawing import draw
from .markup import STYLE, ZOOMS, percent, table
from .model import CHANGES, PARTS, Comparison, Edge, Id, Sweep
from .report_metrics import explain

MOST_LISTED = 300
MOST_RANKED = 10

METHODS = {
    "names": "by their names",
    "ids": "by their ids",
    "structure": "by their attributes and surroundings, without their ids",
    "jaccard": "by the Jaccard similarity of the ids that they can reach",
}


def render(case: str, comparison: Comparison, result: dict[str, Any]) -> str:
    wording = Wording(comparison)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(case)}: graph comparison</title><style>{STYLE}</style>",
        f"<h1>{escape(case)}</h1>",
        f'<p class="warning">{escape(result["warning"])}</p>' if "warning" in result else "",
        _headline(comparison),
        *map(_sweep, comparison.diff.sweeps),
        _drawing(comparison),
        _lists(comparison, wording),
        "<h2>Metrics</h2>",
        _summary(comparison),
        _weakest(result["ranking"]["nodes"], wording),
    ]
    if "metrics" in result:
        parts += ["<h2>Against the golden set</h2>", explain(result["metrics"], comparison)]
    return "\n".join([*parts, "</html>\n"])


class Wording:
    """Nodes, edges and their changes as plain text."""

    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison
        graphs = comparison.original, comparison.perturbed
        self.old, self.new = map(Captions, graphs)
        self._partners = dict(comparison.diff.matches)
        self._nodes = [graph.node_labels() for graph in graphs]
        self._edges = [graph.edge_labels() for graph in graphs]

    def node(self, node: Id, change: str) -> str:
        text = (self.new if change == "added" else self.old).text(node)
        if change != "modified":
            return text
        labels = self._nodes[0][node], self._nodes[1][self._partners[node]]
        return f"{text}: {self._difference('nodes', *labels)}"

    def edge(self, edge: Edge, change: str) -> str:
        perturbed, captions = (
            self._comparison.perturbed,
            self.new if change == "added" else self.old,
        )
        text = (" → " if perturbed.directed else " — ").join(map(captions.text, edge))
        if change != "modified":
            return text
        partner = perturbed.edge(self._partners[edge[0]], self._partners[edge[1]])
        return f"{text}: {self._difference('edges', self._edges[0][edge], self._edges[1][partner])}"

    def _difference(self, part: str, old_label: str, new_label: str) -> str:
        swept = [sweep for sweep in self._comparison.diff.sweeps if sweep.part == part]
        changed = own_differences(old_label, new_label, swept).items()
        texts = [f"{name} was {_value(old)}, is {_value(new)}" for name, (old, new) in changed]
        return "; ".join(texts) or "its neighbourhood or its id differs"


def _value(value: object) -> str:
    return "unset" if value is None else str(value).replace("\\n", " ")


def _headline(comparison: Comparison) -> str:
    sentences = []
    for part in PARTS:
        counts = {c: len(getattr(getattr(comparison.diff, part), c)) for c in CHANGES}
        if listed := ", ".join(f"{n:,} {change}" for change, n in counts.items() if n):
            sentences.append(f"{part.title()}: {listed}.")
    swept = ["attributes"] * bool(comparison.diff.sweeps)
    other = swept + ["ids"] * any(old != new for old, new in comparison.diff.matches)
    nothing = f"Only {' and '.join(other)} changed." if other else "Nothing changed."
    way = "" if comparison.original.directed else " Edges have no direction."
    return (
        f"<p><strong>{' '.join(sentences) or nothing}</strong> Nodes were matched"
        f" {METHODS[comparison.plan.method]}. {escape(comparison.plan.reason)}{way}</p>"
    )


def _sweep(sweep: Sweep) -> str:
    return (
        f"<p><code>{escape(sweep.attribute)}</code> changed on {sweep.changed:,} of the"
        f" {sweep.matched:,} matched {sweep.part}, {'' if sweep.uniform else 'for example '}from"
        f" {escape(_value(sweep.old))} to {escape(_value(sweep.new))}. That is not counted as a"
        " modification of each.</p>"
    )


def _drawing(comparison: Comparison) -> str:
    drawing = draw(comparison)
    if not drawing.changes:
        return ""
    kinds = (*CHANGES, "same")
    arrows = "".join(
        f'<marker id="{kind}" class="{kind}" markerUnits="userSpaceOnUse" markerWidth="9"'
        ' markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L9 4L0 8z"/></marker>'
        for kind in kinds
    )
    zooms = " ".join(
        f'<label><input type="radio" name="zoom" id="zoom{n}"{" checked" * (n == 1)}>'
        f"{'fit' if n == 1 else f'{n}&times;'}</label>"
        for n in ZOOMS
    )
    some = f"{drawing.changes_shown:,} of {drawing.changes:,} changes are drawn."
    return (
        "<p>"
        + " ".join(f'<span class="key {kind}">{kind}</span>' for kind in kinds)
        + f" &emsp;Zoom: {zooms} &emsp;{some if drawing.changes_shown < drawing.changes else ''}"
        + f'<svg width="0" height="0" aria-hidden="true">{arrows}</svg></p>'
        + f'<div class="picture" tabindex="0">{drawing.picture}</div>'
    )


def _lists(comparison: Comparison, wording: Wording) -> str:
    def section(title: str, texts: list[str], count: int) -> str:
        if count > len(texts):
            texts.append(f"and {count - len(texts):,} more in the JSON result")
        items = "".join(f"<li>{escape(text)}</li>" for text in texts)
        return f"<details open><summary>{title} ({count:,})</summary><ul>{items}</ul></details>"

    sections = []
    for part in PARTS:
        describe = wording.node if part == "nodes" else wording.edge
        for change in CHANGES:
            if items := getattr(getattr(comparison.diff, part), change):
                texts = [describe(item, change) for item in items[:MOST_LISTED]]
                sections.append(section(f"{change.title()} {part}", texts, len(items)))
    if renames := comparison.renames:
        texts = [
            f"{wording.old.text(old)} may have become {wording.new.text(new)} (score {score:.2f})"
            for old, new, score in renames[:MOST_LISTED]
        ]
        sections.append(section("Possible renames", texts, len(renames)))
    return f'<div class="lists">{"".join(sections)}</div>'


def _summary(comparison: Comparison) -> str:
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    rows = [
        [name, f"{len(old):,}", f"{len(new):,}", *(f"{len(getattr(part, c)):,}" for c in CHANGES)]
        for name, old, new, part in (
            ("Nodes", original.ids, perturbed.ids, diff.nodes),
            ("Edges", original.edges, perturbed.edges, diff.edges),
        )
    ]
    return (
        f"<p>From {escape(original.file)} to {escape(perturbed.file)}. What was added has its id"
        " from the second, and all else from the first.</p>"
        f"<p>The graphs are <strong>{percent(diff.similarity)} similar</strong>: that share of"
        f" their nodes and edges is unchanged. {len(diff.matches):,} of the original's"
        f" {len(original.ids):,} nodes were matched, which keeps {percent(comparison.edges_kept)}"
        " of the smaller graph's edges.</p>"
        + table(["", "Original", "Perturbed", "Added", "Removed", "Modified"], rows)
    )


def _weakest(ranked: list[tuple[Id, Id, float]], wording: Wording) -> str:
    rows = [
        [escape(wording.old.text(old)), escape(wording.new.text(new)), f"{score:.2f}"]
        for old, new, score in ranked[:MOST_RANKED]
        if score < 1
    ]
    lead = (
        "<p>The matches with the lowest scores. At 1, a node and all its edges are unchanged.</p>"
    )
    return lead + table(["Original", "Perturbed", "Score"], rows) if rows else ""
