"""CASE.html: one page that needs no network and runs no script."""

from collections import Counter, defaultdict
from html import escape
from typing import Any

from .drawing import Drawing, Picture
from .markup import STYLE, percent, table
from .model import CHANGES, PARTS, Comparison, Id, Sweep
from .overlay import Item, Overlay
from .report_metrics import explain
from .wording import Wording, value_text

MOST_RENAMES = 300
MOST_RANKED = 10

METHODS = {
    "names": "by their names",
    "ids": "by their ids",
    "structure": "by their attributes and surroundings, without their ids",
    "jaccard": "by the Jaccard similarity of the ids that they can reach",
}


def render(case: str, comparison: Comparison, result: dict[str, Any]) -> str:
    overlay, wording = Overlay(comparison), Wording(comparison)
    groups = overlay.groups()
    pictures = Drawing(overlay, wording, comparison.original.directed).pictures(groups)
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f"<title>{escape(case)}: graph comparison</title><style>{STYLE}</style>",
        f"<h1>{escape(case)}</h1>",
        f'<p class="warning">{escape(result["warning"])}</p>' if "warning" in result else "",
        _headline(comparison),
        *map(_sweep, comparison.diff.sweeps),
        _figures(groups, pictures, overlay, wording) if pictures else "",
        _lists(comparison, pictures, overlay, wording) if pictures else "",
        '<h2 id="metrics">Metrics</h2>',
        _summary(comparison),
        _weakest(result["ranking"]["nodes"], wording),
    ]
    if "metrics" in result:
        parts += ["<h2>Against the golden set</h2>", explain(result["metrics"], comparison)]
    return "\n".join([*parts, "</html>\n"])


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
    old, new = (escape(value_text(sweep.attribute, value)) for value in (sweep.old, sweep.new))
    return (
        f"<p><code>{escape(sweep.attribute)}</code> changed from {old} to {new} on"
        f" {sweep.changed:,} of the {sweep.matched:,} matched {sweep.part}. That is not listed for"
        " each.</p>"
    )


def _figures(
    groups: list[list[Item]], pictures: list[Picture], overlay: Overlay, wording: Wording
) -> str:
    kinds = (*CHANGES, "same")
    arrows = "".join(
        f'<marker id="{kind}" class="{kind}" markerUnits="userSpaceOnUse" markerWidth="9"'
        ' markerHeight="8" refX="8" refY="4" orient="auto"><path d="M0 0L9 4L0 8z"/></marker>'
        for kind in kinds
    )
    figures, so_far = [], Counter[int]()
    for number, (group, changes, svg) in enumerate(pictures):
        so_far[group] += 1
        size = len(groups[group])
        caption = f"Group {group + 1}: {size:,} change{'s' * (size > 1)}"
        if len(changes) < size:
            caption = f"Group {group + 1}, part {so_far[group]}: {len(changes)} of {size:,} changes"
        anchors = "".join(f'<i id="p{number}c{n}" class="c{n}"></i>' for n in range(len(changes)))
        # A line has no room for words, so a modified edge is explained below its picture.
        notes = "".join(
            f"<li>{escape(wording.text(item))}</li>"
            for item in changes
            if len(item) == 2 and overlay.states[item] == "modified"
        )
        figures.append(
            f'<figure><figcaption>{caption}</figcaption>{anchors}<div class="wide">{svg}</div>'
            f"{notes and f'<ul>{notes}</ul>'}</figure>"
        )
    drawn, total = sum(len(picture.changes) for picture in pictures), sum(map(len, groups))
    some = f"<p>{drawn:,} of {total:,} changes are shown here. The JSON result has all.</p>"
    return (
        f"{some if drawn < total else ''}<nav>"
        + " ".join(f'<span class="key {kind}">{kind}</span>' for kind in kinds)
        + '<a href="#pictures">Pictures</a><a href="#lists">Lists</a><a href="#metrics">Metrics</a>'
        + f'<svg width="0" height="0" aria-hidden="true">{arrows}</svg></nav>'
        + f'<div class="pictures" id="pictures">{"".join(figures)}</div>'
    )


def _lists(
    comparison: Comparison, pictures: list[Picture], overlay: Overlay, wording: Wording
) -> str:
    def section(title: str, entries: list[str], count: int) -> str:
        if count > len(entries):
            entries.append(f"{count - len(entries):,} more are in the JSON result")
        items = "".join(f"<li>{entry}</li>" for entry in entries)
        return f"<details open><summary>{title} ({count:,})</summary><ul>{items}</ul></details>"

    links = defaultdict(list)
    for number, picture in enumerate(pictures):
        for n, item in enumerate(picture.changes):
            kind = PARTS[len(item) - 1], overlay.states[item]
            links[kind].append((wording.text(item), f"#p{number}c{n}"))
    sections = []
    for part in PARTS:
        for change in CHANGES:
            if count := len(getattr(getattr(comparison.diff, part), change)):
                found = sorted(links[part, change])
                entries = [f'<a href="{link}">{escape(text)}</a>' for text, link in found]
                sections.append(section(f"{change.title()} {part}", entries, count))
    if renames := comparison.renames:
        entries = [
            f"{' may have become '.join(_names(old, new, wording))} (score {score:.2f})"
            for old, new, score in renames[:MOST_RENAMES]
        ]
        sections.append(section("Possible renames", entries, len(renames)))
    return f'<h2 id="lists">Lists</h2><div class="lists">{"".join(sections)}</div>'


def _names(old: Id, new: Id, wording: Wording) -> list[str]:
    return [escape(wording.name((node,))) for node in ((old, False), (new, True))]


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
        f"<p>From {escape(original.file)} to {escape(perturbed.file)}. An added node has its id"
        " from the second, and all else from the first.</p>"
        f"<p>The graphs are <strong>{percent(diff.similarity)} similar</strong>: that share of"
        f" their nodes and edges is unchanged. {len(diff.matches):,} of the original's"
        f" {len(original.ids):,} nodes were matched, which keeps {percent(comparison.edges_kept)}"
        " of the smaller graph's edges.</p>"
        + table(["", "Original", "Perturbed", "Added", "Removed", "Modified"], rows)
    )


def _weakest(ranked: list[tuple[Id, Id, float]], wording: Wording) -> str:
    rows = [
        [*_names(old, new, wording), f"{score:.2f}"]
        for old, new, score in ranked[:MOST_RANKED]
        if score < 1
    ]
    lead = (
        "<p>The matches with the lowest scores. At 1, a node and all its edges are unchanged.</p>"
    )
    return lead + table(["Original", "Perturbed", "Score"], rows) if rows else ""
