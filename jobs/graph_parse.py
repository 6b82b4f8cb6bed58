"""Step 1 of graph_diff: reads each case's files, and chooses two graphs and how to match them."""

import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING

from graphs import extra

from mr_cli import MrunError, param

if TYPE_CHECKING:
    from graphs.cases import File

# Every file of a case's folder, so that a misnamed graph is an error and not an absent case.
INPUT = ["graphs/*/*", "graphs/*"]
OUTPUT = "none"

METHOD = param("method", "auto")
# For files that do not say whether their edges have a direction.
DIRECTED = param("directed", "auto").lower()
DIRECTIONS = {"auto": None, "true": True, "false": False}

if METHOD not in ("auto", "names", "ids", "structure", "jaccard"):
    raise MrunError(f"method must be auto, names, ids, structure or jaccard, not {METHOD!r}.")
if DIRECTED not in DIRECTIONS:
    raise MrunError(f"directed must be auto, true or false, not {DIRECTED!r}.")


def map(name: str, data: bytes) -> tuple[str, "File"]:
    with extra.needed():
        from graphs import cases

        return cases.case_of(name), cases.parse(name, data)


def reduce(case: str, files: list["File"]) -> Iterator[tuple[tuple[str, str], bytes]]:
    from graphs import cases
    from graphs.model import CaseError

    if all(cases.is_stray(file) for file in files):
        names = ", ".join(repr(file.name) for file in files)
        print(f"Not compared: {names}. Name a pair before and after.", file=sys.stderr)
        return
    try:
        chosen = cases.choose(case, files, METHOD, DIRECTIONS[DIRECTED])
    except CaseError as error:
        # Only a map can skip what is bad, so the last step's map raises this.
        chosen = {"fault": str(error).encode()}
    # Separate results, so that a new golden set leaves the graphs unchanged for the next step.
    for role, packed in chosen.items():
        yield (case, role), packed
