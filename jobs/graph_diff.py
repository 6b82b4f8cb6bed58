"""What changed between two graphs, whatever their nodes are called.

Each folder in fs_map/graphs/ is a case: `original` and `perturbed` as .dot or .ngs, and optionally
golden.yaml. Its results are CASE.json and CASE.html. The steps are graph_parse, graph_score,
graph_assign, and this one, which compares with the golden set.
"""

from collections.abc import Iterator

from graphs.golden import Golden
from graphs.model import Comparison, unpack
from graphs.report import render
from graphs.result import result_of

AFTER = ["graph_assign.py", "graph_parse.py"]


def map(
    source: tuple[str, str | tuple[str, str]], packed: bytes
) -> Iterator[tuple[str, tuple[str, bytes]]]:
    match source:
        case "graph_assign", str(case):
            yield case, ("comparison", packed)
        case "graph_parse", (case, "golden"):
            yield case, ("golden", packed)


def reduce(case: str, values: list[tuple[str, bytes]]) -> Iterator[tuple[str, object]]:
    parts = dict(values)
    comparison = unpack(parts["comparison"], Comparison)
    golden = unpack(parts["golden"], Golden) if "golden" in parts else None
    result = result_of(comparison, golden)
    yield case, result
    yield f"{case}.html", render(case, comparison, result).encode()
