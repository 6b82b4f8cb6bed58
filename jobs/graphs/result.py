"""The contents of CASE.json."""

import sys
from typing import Any

from msgspec.structs import asdict

from .diff import ranking
from .golden import Golden
from .metrics import measure, misfits, true_diff
from .model import Comparison


def result_of(comparison: Comparison, golden: Golden | None) -> dict[str, Any]:
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    result: dict[str, Any] = {
        "method": comparison.plan.method,
        "reason": comparison.plan.reason,
        "directed": original.directed,
        "similarity": diff.similarity,
        "edges_kept": comparison.edges_kept,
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
    result |= {
        "nodes": asdict(diff.nodes),
        "edges": asdict(diff.edges),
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


def _like_chance(comparison: Comparison) -> str:
    advice = "The graphs may be unrelated, or too much changed to be matched without names."
    if comparison.plan.method != "structure":
        advice = "If the nodes were renamed, try --set method=structure."
    return (
        f"The matching of {comparison.original.file} and {comparison.perturbed.file} explains them"
        f" little better than chance: it keeps {comparison.edges_kept:.0%} of the smaller graph's"
        f" edges. Do not rely on the changes listed. {advice}"
    )
