"""Step 1 of graph_diff: reads each case's files, and chooses the two graphs to compare."""

from collections.abc import Iterator

from graphs import cases

# Every file of a case's folder, so that a misnamed graph is an error and not an absent case.
INPUT = ["graphs/*/*", "graphs/*.ngs", "graphs/*.ngs.*"]
OUTPUT = "none"


def map(name: str, data: bytes) -> tuple[str, cases.File]:
    return cases.case_of(name), cases.parse(name, data)


def reduce(case: str, files: list[cases.File]) -> Iterator[tuple[tuple[str, str], bytes]]:
    # Separate results, so that a new golden set leaves the graphs unchanged for the next step.
    for role, packed in cases.choose(case, files).items():
        yield (case, role), packed
