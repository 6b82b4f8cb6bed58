"""Which file of a case is which, and which of them are compared."""

from pathlib import PurePosixPath
from typing import NamedTuple

from .dot import read_dot
from .golden import read_golden
from .model import SIDES, CaseError, Graph, pack, unpack
from .ngs import read_ngs, weights_only

READERS = {"ngs": read_ngs, "dot": read_dot, "yaml": read_golden}

# Plain names come first, because `perturbed.ngs` also ends like NetGameSim's original.
_NAMES = {
    **{f"{side}.ngs": (side, "ngs") for side in SIDES},
    **{f"{side}.{suffix}": (side, "dot") for side in SIDES for suffix in ("dot", "gv")},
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


class File(NamedTuple):
    """A parsed file. Its `fault` matters only if the file is chosen."""

    name: str
    role: str = ""
    format: str = ""
    packed: bytes = b""
    fault: str = ""


def case_of(name: str) -> str:
    """The file's folder, or the run's name for NetGameSim's files directly in `graphs/`."""
    parts = PurePosixPath(name).parts
    return parts[1] if len(parts) > 2 else parts[1][: parts[1].lower().rindex(".ngs")]


def parse(name: str, data: bytes) -> File:
    role, format_ = _identify(name)
    if not role:
        return File(name)
    try:
        return File(name, role, format_, pack(READERS[format_](name, data)))
    except (CaseError, ValueError, LookupError) as error:
        return File(name, role, format_, fault=str(error))


def choose(case: str, files: list[File]) -> dict[str, bytes]:
    """The packed graphs to compare, and the golden set if there is one, by role."""
    found: dict[tuple[str, str], File] = {}
    for file in files:
        if file.role and (other := found.setdefault((file.role, file.format), file)) is not file:
            raise CaseError(
                f"{other.name} and {file.name} are both the {file.role} file of {case}."
                " Give each case a folder of its own."
            )
    formats = {side: [f for f in ("ngs", "dot") if (side, f) in found] for side in SIDES}
    for side in SIDES:
        if not formats[side]:
            raise CaseError(
                f"graphs/{case} has no {side} graph. Add {side}.dot or {side}.ngs. It holds: "
                + ", ".join(PurePosixPath(file.name).name for file in files)
            )
    shared = [format_ for format_ in formats["original"] if format_ in formats["perturbed"]]
    chosen = [found[side, (shared or formats[side])[0]] for side in SIDES]
    chosen += [file for file in files if file.role == "golden"]
    for file in chosen:
        if file.fault:
            raise CaseError(f"{file.name}: {file.fault}. Fix or replace the file.")

    packed = {file.role: file.packed for file in chosen}
    original, perturbed = (unpack(packed[side], Graph) for side in SIDES)
    if original.directed != perturbed.directed:
        raise CaseError(
            f"One of {original.file} and {perturbed.file} is directed and the other is not."
            " Make both a digraph, or both a graph."
        )
    if not shared:
        packed.update(
            original=pack(weights_only(original)), perturbed=pack(weights_only(perturbed))
        )
    return packed


def _identify(name: str) -> tuple[str, str]:
    path = PurePosixPath(name.lower())
    plain = path.stem if path.suffix in _COMPRESSED else path.name
    by_ending = (kind for ending, kind in _NETGAMESIM_ENDINGS.items() if plain.endswith(ending))
    return _NAMES.get(plain) or next(by_ending, ("", ""))
