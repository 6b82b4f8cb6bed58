"""CASE.html: one page that needs no network and runs no script."""

from collections.abc import Iterable
from html import escape
from typing import Any

from .drawing import draw
from .model import CHANGES, Comparison, Edge, Id, attributes_of

MOST_LISTED = 300

STYLE = """
:root { color-scheme: light dark; --line: #8884 }
body { font: 16px/1.5 system-ui, sans-serif; max-width: 62rem; margin: 2rem auto; padding: 0 1rem;
  overflow-wrap: break-word }
h1 { margin-bottom: 0 } h2 { margin-top: 2rem }
table { border-collapse: collapse; margin: 1rem 0 }
th, td { padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: right }
th:first-child, .words td:last-child, .words th:last-child { text-align: left }
summary { cursor: pointer } .wide { overflow-x: auto }
.warning { border-left: 4px solid #c77700; background: #c7770022; padding: .5rem 1rem }
.same { --tone: #8b929b } .added { --tone: #1a9e5c }
.removed { --tone: #e0443e; --dashes: 5 3 } .modified { --tone: #3b82f6; --thick: 3.5 }
.key { border: 2px solid var(--tone); border-radius: 1rem; padding: 0 .6rem }
.key.removed { border-style: dashed } .key.modified { border-width: 4px }
.pictures { display: flex; flex-wrap: wrap; gap: .5rem; align-items: flex-start }
.picture { max-width: 100%; border: 1px solid var(--line); border-radius: 6px }
.picture path, .picture circle { fill: none; stroke: var(--tone); stroke-width: var(--thick, 2);
  stroke-dasharray: var(--dashes, none) }
.picture .same { --thick: 1 }
.picture circle { fill: color-mix(in srgb, var(--tone) 18%, Canvas) }
.picture text { font-size: 11px; text-anchor: middle; dominant-baseline: central; fill: CanvasText }
marker path { fill: var(--tone) }
"""

METHODS = {
    "structure": "by their attributes and surroundings, without their ids",
    "jaccard": "by the Jaccard similarity of the ids that they can reach",
}


def render(case: str, comparison: Comparison, result: dict[str, Any]) -> str:
    warning = f'<p class="warning">{escape(result["warning"])}</p>' if "warning" in result else ""
    return "\n".join(
        [
            '<!doctype html><html lang="en"><meta charset="utf-8">',
            '<meta name="viewport" content="width=device-width, initial-scale=1">',
            f"<title>{escape(case)}: graph comparison</title><style>{STYLE}</style>",
            f"<h1>{escape(case)}</h1>",
            _summary(comparison),
            "<h2>Against the golden set</h2>",
            warning,
            _metrics(result["metrics"], comparison)
            if "metrics" in result
            else "<p>This case has no golden.yaml, so the result is not scored.</p>",
            "<h2>The changes and their surroundings</h2>",
            _drawing(comparison),
            _lists(comparison),
            "</html>\n",
        ]
    )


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
        f"<p>From {escape(original.file)} to {escape(perturbed.file)}.</p>"
        f"<p>The graphs are <strong>{_percent(diff.similarity)} similar</strong>: that share of"
        f" their nodes and edges is unchanged. {len(diff.matches):,} of the original's"
        f" {len(original.ids):,} nodes were matched, {METHODS[comparison.method]}.</p>"
        + _table(["", "Original", "Perturbed", "Added", "Removed", "Modified"], rows)
    )


def _metrics(metrics: dict[str, Any], comparison: Comparison) -> str:
    right, dropped, missed, wrong = (metrics[name] for name in ("ATL", "DTL", "CTL", "WTL"))
    good, total = metrics["GTL"], metrics["RTL"]
    meanings = {
        "ATL": "Nodes matched to the right partner.",
        "DTL": "Removed nodes, rightly left without a partner.",
        "CTL": "Surviving nodes, wrongly left without a partner.",
        "WTL": "Nodes matched to a wrong partner.",
        "GTL": f"Good decisions: {right:,} + {dropped:,}.",
        "BTL": f"Bad decisions: {missed:,} + {wrong:,}.",
        "RTL": "All decisions, one for each original node.",
        "ACC": f"Right matches among all decisions: {right:,} of {total:,}. A removed node"
        " cannot be matched, so even a perfect result stays below 100% if there is one.",
        "VPR": f"Good decisions among all: {good:,} of {total:,}. Perfect is 100%.",
        "BTLR": f"Wrong matches among all decisions: {wrong:,} of {total:,}. Perfect is 0%.",
        "precision": f"Of the {right + wrong:,} matches made, the share that is right.",
        "recall": "Of the surviving nodes, the share that got the right partner.",
        "F1": "Precision and recall in one figure, high only if both are.",
    }
    links = [
        [name, _percent(value) if isinstance(value := metrics[name], float) else f"{value:,}", text]
        for name, text in meanings.items()
    ]
    changes = [
        [
            f"{change.title()} {part}",
            *(f"{metrics[part][change][name]:,}" for name in ("golden", "found", "right")),
            *(_percent(metrics[part][change][name]) for name in ("precision", "recall", "F1")),
        ]
        for part in ("nodes", "edges")
        for change in CHANGES
    ]
    hidden = (
        "<p>NetGameSim's DOT files hold no node attributes and only rounded weights. Only its .ngs"
        " files show modified nodes, and modified edges that keep their weight.</p>"
    )
    return (
        f"<p>The golden set records what really changed. By it, <strong>{good:,} of {total:,}"
        " original nodes were judged rightly</strong>.</p>"
        + _table(["Metric", "Value", "Meaning"], links, "words")
        + _table(
            ["Change", "In golden set", "Found", "Right", "Precision", "Recall", "F1"], changes
        )
        + ("" if any(comparison.original.stems) else hidden)
    )


def _drawing(comparison: Comparison) -> str:
    drawing = draw(comparison)
    if not drawing.changes:
        return "<p>Nothing changed.</p>"
    kinds = (*CHANGES, "same")
    arrows = "".join(
        f'<marker id="{kind}" class="{kind}" markerUnits="userSpaceOnUse" markerWidth="9"'
        ' markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L9 4L0 8z"/></marker>'
        for kind in kinds
    )
    return (
        f"<p>{drawing.changes_shown:,} of {drawing.changes:,} changes are drawn. Added nodes have"
        " their ids from the perturbed graph, all others from the original.</p><p>"
        + " ".join(f'<span class="key {kind}">{kind}</span>' for kind in kinds)
        + f'<svg width="0" height="0" aria-hidden="true">{arrows}</svg></p>'
        + f'<div class="pictures">{"".join(drawing.pictures)}</div>'
    )


def _lists(comparison: Comparison) -> str:
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    partners = dict(diff.matches)
    old_nodes, new_nodes = original.node_labels(), perturbed.node_labels()
    old_edges, new_edges = original.edge_labels(), perturbed.edge_labels()

    def node_text(node: Id, change: str) -> str:
        if change != "modified":
            return str(node)
        return f"{node}: {_difference(old_nodes[node], new_nodes[partners[node]])}"

    def edge_text(edge: Edge, change: str) -> str:
        text = f"{edge[0]} {'→' if original.directed else '—'} {edge[1]}"
        if change != "modified":
            return text
        new_edge = perturbed.edge(partners[edge[0]], partners[edge[1]])
        return f"{text}: {_difference(old_edges[edge], new_edges[new_edge])}"

    sections = []
    for part, describe in (("nodes", node_text), ("edges", edge_text)):
        for change in CHANGES:
            if items := getattr(getattr(diff, part), change):
                texts = [escape(describe(item, change)) for item in items[:MOST_LISTED]]
                if len(items) > MOST_LISTED:
                    texts.append(f"and {len(items) - MOST_LISTED:,} more in the JSON result")
                sections.append(
                    f"<details><summary>{change.title()} {part} ({len(items):,})</summary><p>"
                    f"{('<br>' if change == 'modified' else ', ').join(texts)}</p></details>"
                )
    return "<h2>The changes by name</h2>" + "".join(sections) if sections else ""


def _difference(old_label: str, new_label: str) -> str:
    old, new = attributes_of(old_label), attributes_of(new_label)
    differences = [
        f"{name} was {old.get(name, 'unset')}, is {new.get(name, 'unset')}"
        for name in old | new
        if old.get(name) != new.get(name)
    ]
    return "; ".join(differences) or "its neighbourhood or its id differs"


def _table(headings: list[str], rows: Iterable[list[str]], style: str = "") -> str:
    head = "".join(f"<th>{heading}</th>" for heading in headings)
    body = "".join(
        f"<tr><th>{name}</th>{''.join(f'<td>{cell}</td>' for cell in cells)}</tr>"
        for name, *cells in rows
    )
    return f'<div class="wide"><table class="{style}"><tr>{head}</tr>{body}</table></div>'


def _percent(share: float) -> str:
    """Never rounds to 0% or 100%, which would claim too much."""
    return f"{share:.0%}" if share in (0, 1) else f"{min(max(share, 0.001), 0.999):.1%}"
