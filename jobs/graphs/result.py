"""The contents of CASE.json."""

import sys
from typing import Any

from msgspec.structs import asdict

from .golden import Golden
from .metrics import measure, misfits, true_diff
from .model import Comparison


def result_of(comparison: Comparison, golden: Golden | None) -> dict[str, Any]:
    original, perturbed, diff = comparison.original, comparison.perturbed, comparison.diff
    result: dict[str, Any] = {"method": comparison.method, "similarity": diff.similarity}
    if golden:
        truth = true_diff(original, perturbed, golden)
        result["metrics"] = measure(diff, truth)
        if unlisted := misfits(original, perturbed, truth):
            result["warning"] = (
                f"{golden.file} does not fit these graphs, so the metrics mean little. Going by"
                f" ids, it leaves out {unlisted:,} of the added or removed nodes and edges."
                " Is it from another case, or were the nodes renamed?"
            )
            print(result["warning"], file=sys.stderr)
    result |= {"nodes": asdict(diff.nodes), "edges": asdict(diff.edges), "matches": diff.matches}
    if comparison.scores is not None:
        modified = set(diff.nodes.modified)
        result["nodes"]["same"] = [old for old, _ in diff.matches if old not in modified]
        result["scores"] = comparison.scores
    return result
