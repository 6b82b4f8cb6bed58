"""What changed between two graphs, whether or not their nodes have names.

Each folder in fs_map/graphs/ is a case: `before` and `after` as DOT, GraphML, GML, node-link JSON,
edge lists or .ngs, and optionally golden.yaml. Its results are CASE.json and CASE.html. The steps
are graph_parse, graph_score, graph_assign, and this one, which reports. Each imports what it needs
within its functions, since a run with no change loads all four and calls none.
"""

from collections.abc import Iterator

from graphs import extra

from mr_cli import MrunError, param

AFTER = ["graph_assign.py", "graph_parse.py"]
# How many bad cases may be skipped.
MAX_BAD_RECORDS = param("max_bad_cases", 0)


def map(
    source: tuple[str, str | tuple[str, str]], packed: bytes
) -> Iterator[tuple[str, tuple[str, bytes]]]:
    match source:
        case "graph_assign", str(case):
            yield case, ("comparison", packed)
        case "graph_parse", (case, "golden"):
            yield case, ("golden", packed)
        case "graph_parse", (_, "fault"):
            raise MrunError(packed.decode())


def reduce(case: str, values: list[tuple[str, bytes]]) -> Iterator[tuple[str, object]]:
    with extra.needed():
        from graphs.golden import Golden
        from graphs.model import Comparison, unpack
        from graphs.report import render
        from graphs.result import result_of

    parts = dict(values)
    comparison = unpack(parts["comparison"], Comparison)
    golden = unpack(parts["golden"], Golden) if "golden" in parts else None
    result = result_of(comparison, golden)
    yield case, result
    yield f"{case}.html", render(case, comparison, result).encode()
