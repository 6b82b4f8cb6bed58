"""Telling whether what the call behind a version-1 answer read is still as it was."""

import json
import os
import stat
from functools import cache, lru_cache
from typing import Any

from mr_cli.base.stamps import Stamp, file_digest, stamp_now
from mr_cli.dependencies import packages
from mr_cli.dependencies.look import matches
from mr_cli.memos.version1.digests import digest
from mr_cli.store.records import Counters

_PER_MACHINE = ("build", "program")  # A cluster's machines may differ in these.
_ALL_VARIABLES = "*"  # Stands for the list of their names.
# Set by mrun for its workers, or by a shell for each command.
_PASSING_VARIABLES = {
    "PYTHONHASHSEED",
    "PYTHONUTF8",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
    "POLARS_MAX_THREADS",
    "LC_CTYPE",
    "_",
    "OLDPWD",
    "SHLVL",
}


def holding(
    notes: bytes, root: str, on_cluster: bool
) -> tuple[list[tuple[str, str]], Counters] | None:
    """The dependencies and the counts in the notes, or None if any dependency has changed."""
    parsed = json.loads(notes) if notes else {}
    dependencies = []
    for kind, name, expected, stamp in parsed.get("read", ()):
        if on_cluster and kind in _PER_MACHINE:
            continue
        if kind in ("package", "build"):  # One entry stands for all of the packages.
            holds = digest([_package(kind, one) for one in name]).hex() == expected
            dependencies += [(kind, one) for one in name]
        else:
            holds = _look(kind, name, root, stamp) in (None, bytes.fromhex(expected))
            dependencies.append(("glob" if kind == "matches" else kind, name))
        if not holds:
            return None
    return list(dict.fromkeys(dependencies)), parsed.get("counts", {})


@cache
def _package(kind: str, name: str) -> bytes | None:
    """A process goes on with the packages that it loaded, so one look is enough."""
    return _look(kind, name, "", None)


def _look(kind: str, name: str, root: str, stamp: list[Any] | None) -> bytes | None:
    """The digest of a dependency as it is now, or None for a file that still has this stamp."""
    try:
        if kind not in ("file", "program"):
            return digest(_value(kind, name, root))
        path = os.path.join(root, name)
        if name.endswith("-wal") and not os.path.getsize(path):
            raise FileNotFoundError  # SQLite makes an empty log just for reading.
        now = stamp_now(path)
        return None if list(now) == stamp else digest([[name], [_content(path, now)]])
    except (OSError, ValueError) as error:
        return digest(type(error).__name__)


@lru_cache(4096)
def _content(path: str, stamp: Stamp) -> bytes | bool:
    """Many answers may list one large file. Reading a pipe would take what the job is to read."""
    return os.path.isfile(path) and file_digest(path)


def _value(kind: str, name: str, root: str) -> object:
    path = os.path.join(root, name)
    match kind:
        case "environment" if name == _ALL_VARIABLES:
            return sorted(set(map(os.fsdecode, os.environb)) - _PASSING_VARIABLES)
        case "environment":
            return os.environb.get(os.fsencode(name))
        case "package":
            return packages.versions(name)
        case "build":
            return packages.build(name)
        case "path":
            status = os.stat(path)
            return stat.S_ISDIR(status.st_mode) or status.st_size
        case "link":
            return os.readlink(path)
        case "time":
            return os.stat(path).st_mtime_ns
        case "listing":
            return sorted(set(os.listdir(path)) - {"__pycache__"})
        case "matches":
            return matches(name, root)
    return None
