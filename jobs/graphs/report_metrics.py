"""The report's section on the golden set."""

from typing import Any

from .markup import percent, table
from .model import CHANGES, Comparison


def explain(metrics: dict[str, Any], comparison: Comparison) -> str:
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
        [name, percent(value) if isinstance(value := metrics[name], float) else f"{value:,}", text]
        for name, text in meanings.items()
    ]
    changes = [
        [
            f"{change.title()} {part}",
            *(f"{metrics[part][change][name]:,}" for name in ("golden", "found", "right")),
            *(percent(metrics[part][change][name]) for name in ("precision", "recall", "F1")),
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
        + table(["Metric", "Value", "Meaning"], links, "words")
        + table(["Change", "In golden set", "Found", "Right", "Precision", "Recall", "F1"], changes)
        + ("" if any(comparison.original.stems) else hidden)
    )
