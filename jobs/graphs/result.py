"""The contents of CASE.json."""

import sys
from typing import Any

from msgspec.structs import asdict

from .diff import modifications, ranking
from .golden import Golden
from .metrics import measure, misfits, true_diff
from .model import Comparison, Diff


def result_of(comparison: Comparison, golden: Golden | None) -> dict[str, Any]:
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    # `mrun show` has room for the first fields only.
    result: dict[str, Any] = {
        "node_changes": _counts(diff, "nodes"),
        "edge_changes": _counts(diff, "edges"),
        "similarity": _rounded(diff.similarity),
        "edges_kept": _rounded(comparison.edges_kept),
        "method": comparison.plan.method,
        "directed": original.directed,
        "reason": comparison.plan.reason,
    }
    warnings = [_like_chance(comparison)] if comparison.like_chance else []
    if golden:
        truth = true_diff(original, perturbed, golden)
        result["metrics"] = measure(diff, truth)
        if unlisted := misfits(original, perturbed, truth):
            warnings.append(
                f"{golden.file} does not fit these graphs, so the metrics mean little. Going by"
                f" ids, it leaves out {unlisted:,} of the added or removed nodes and edges."
                " Is it from another case, or were the nodes renamed?"
            )
    if warnings:
        result["warning"] = " ".join(warnings)
        print("".join(filter(str.isprintable, result["warning"])), file=sys.stderr)
    nodes, edges = modifications(comparison)
    result |= {
        "nodes": asdict(diff.nodes),
        "edges": asdict(diff.edges),
        "modifications": {
            "nodes": list(nodes.items()),
            "edges": [(*edge, changed) for edge, changed in edges.items()],
        },
        "attributes": [asdict(sweep) for sweep in diff.sweeps],
        "renames": comparison.renames,
        "matches": diff.matches,
        "ranking": ranking(comparison),
    }
    if comparison.scores is not None:
        modified = set(diff.nodes.modified)
        result["nodes"]["same"] = [old for old, _ in diff.matches if old not in modified]
        result["scores"] = comparison.scores
    return result


def _counts(diff: Diff, part: str) -> str:
    """Such as "+2 -0 ~1, color": added, removed, modified, and what changed nearly everywhere."""
    changes = getattr(diff, part)
    counts = f"+{len(changes.added)} -{len(changes.removed)} ~{len(changes.modified)}"
    return ", ".join([counts, *(sweep.attribute for sweep in diff.sweeps if sweep.part == part)])


def _rounded(share: float) -> float:
    """Never to 0 or 1, which would claim too much."""
    return share if share in (0, 1) else min(max(round(share, 3), 0.001), 0.999)


def _like_chance(comparison: Comparison) -> str:
    advice = "The graphs may be unrelated, or too much changed to be matched without names."
    if comparison.plan.method != "structure":
        advice = "If the nodes were renamed, try --set method=structure."
    return (
        f"The matching of {comparison.original.file} and {comparison.perturbed.file} explains them"
        f" little better than chance: it keeps {comparison.edges_kept:.0%} of the smaller graph's"
        f" edges. Do not rely on the changes listed. {advice}"
    )
