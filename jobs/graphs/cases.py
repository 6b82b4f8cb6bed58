"""Which file of a case is which, and which of them are compared."""

import re
from pathlib import PurePosixPath
from typing import NamedTuple

from .dot import read_dot
from .edge_lists import read_edge_list, settle_direction
from .formats import name_gml_pair, name_lone_gml, read_gml, read_graphml, read_node_link
from .golden import read_golden
from .model import SIDES, CaseError, Graph, Side, pack, unpack
from .ngs import read_ngs, weights_only
from .planning import plan_for

READERS = {
    "ngs": read_ngs,
    "dot": read_dot,
    "graphml": read_graphml,
    "gml": read_gml,
    "json": read_node_link,
    "edges": read_edge_list,
    "yaml": read_golden,
}
# The formats of graphs by suffix. Of several that both graphs have, the first is used.
_SUFFIXES = {
    **{"ngs": "ngs", "dot": "dot", "gv": "dot", "graphml": "graphml", "gml": "gml", "json": "json"},
    **dict.fromkeys(("edges", "edgelist", "el", "csv", "tsv", "txt"), "edges"),
}
_STEMS = {**{side: side for side in SIDES}, "before": "original", "after": "perturbed"}

# Plain names come first, because `perturbed.ngs` also ends like NetGameSim's original.
_NAMES = {
    **{f"{stem}.{s}": (_STEMS[stem], _SUFFIXES[s]) for stem in _STEMS for s in _SUFFIXES},
    **{f"golden.{suffix}": ("golden", "yaml") for suffix in ("yaml", "yml")},
}
_NETGAMESIM_ENDINGS = {
    ".ngs": ("original", "ngs"),
    ".ngs.dot": ("original", "dot"),
    ".ngs.perturbed": ("perturbed", "ngs"),
    ".ngs.perturbed.dot": ("perturbed", "dot"),
    ".ngs.yaml": ("golden", "yaml"),
}
_COMPRESSED = (".gz", ".bz2", ".xz", ".zst")
# The case of the files that lie directly in `graphs/`.
LOOSE = "graphs"


class File(NamedTuple):
    """A parsed file. Its `fault` matters only if the file is chosen."""

    name: str
    role: str = ""
    format: str = ""
    packed: bytes = b""
    fault: str = ""


def case_of(name: str) -> str:
    """The file's folder. Directly in `graphs/`, each run of NetGameSim is a case of its own."""
    parts = PurePosixPath(name).parts
    if len(parts) > 2:
        return parts[1]
    run = re.match(r"(?is)(.*)\.ngs(\.|$)", parts[1])
    return run[1] if run and _plain_name(name) not in _NAMES else LOOSE


def is_stray(file: File) -> bool:
    """Whether it lies directly in `graphs/`, and its name gives it no part in a case."""
    return not file.role and len(PurePosixPath(file.name).parts) == 2


def parse(name: str, data: bytes) -> File:
    role, format_ = _identify(name)
    if not role:
        return File(name)
    try:
        return File(name, role, format_, pack(READERS[format_](name, data)))
    except UnicodeDecodeError as error:
        line = error.object.count(b"\n", 0, error.start) + 1
        where = f"line {line}" if format_ != "dot" else repr(error.object[:60])[1:]
        return File(name, role, format_, fault=f"{where} is not {error.encoding} text")
    except (CaseError, ValueError, LookupError) as error:
        return File(name, role, format_, fault=str(error))


def choose(
    case: str, files: list[File], method: str = "auto", directed: bool | None = None
) -> dict[str, bytes]:
    """Both sides of the pair, and the golden set if there is one, packed and by role."""
    chosen = _pick(case, files)
    for file in chosen.values():
        if file.fault:
            raise CaseError(f"{file.name}: {file.fault}. Fix or replace the file.")
    original, perturbed = (unpack(chosen[side].packed, Graph) for side in SIDES)
    original, perturbed = settle_direction(original, perturbed, directed)
    if original.directed != perturbed.directed:
        raise CaseError(
            f"One of {original.file} and {perturbed.file} is directed and the other is not."
            " Make both directed, or neither."
        )
    formats = [chosen[side].format for side in SIDES]
    if formats == ["gml", "gml"]:
        original, perturbed = name_gml_pair(original, perturbed)
    elif formats[0] == "gml":
        original = name_lone_gml(original)
    elif formats[1] == "gml":
        perturbed = name_lone_gml(perturbed)
    if formats.count("ngs") == 1:
        original, perturbed = weights_only(original), weights_only(perturbed)
    original.netgamesim |= ".ngs" in PurePosixPath(original.file.lower()).name
    plan = plan_for(original, perturbed, method, "golden" in chosen)
    packed = {side: pack(Side(graph, plan)) for side, graph in zip(SIDES, (original, perturbed))}
    return packed | {role: file.packed for role, file in chosen.items() if role == "golden"}


def _pick(case: str, files: list[File]) -> dict[str, File]:
    held = {(file.role, file.format) for file in files}
    formats = {side: [f for f in _SUFFIXES.values() if (side, f) in held] for side in SIDES}
    place = "graphs/" if case == LOOSE else f"graphs/{case}"
    for side, other_name in zip(SIDES, ("before", "after")):
        if not formats[side]:
            raise CaseError(
                f"{place} has no {side} graph. Add a file named {side} or {other_name} that"
                " ends in .dot, .graphml, .gml, .json, .csv, .txt or .ngs. It holds: "
                + ", ".join(PurePosixPath(file.name).name for file in files)
            )
    shared = [format_ for format_ in formats["original"] if format_ in formats["perturbed"]]
    wanted = {side: (shared or formats[side])[0] for side in SIDES} | {"golden": "yaml"}
    chosen: dict[str, File] = {}
    for file in files:
        if wanted.get(file.role) == file.format:
            if (other := chosen.setdefault(file.role, file)) is not file:
                raise CaseError(
                    f"{other.name} and {file.name} are both the {file.role} file of {case}."
                    " Give each case a folder of its own."
                )
    return chosen


def _plain_name(name: str) -> str:
    path = PurePosixPath(name.lower())
    return path.stem if path.suffix in _COMPRESSED else path.name


def _identify(name: str) -> tuple[str, str]:
    plain = _plain_name(name)
    by_ending = (kind for ending, kind in _NETGAMESIM_ENDINGS.items() if plain.endswith(ending))
    return _NAMES.get(plain) or next(by_ending, ("", ""))
