"""Telling which dependencies have changed, and naming them in messages."""

import os
from collections.abc import Iterable

from mr_cli.dependencies.look import UNMATCHED, Key, same_version
from mr_cli.protocol.job import Observations
from mr_cli.store.records import Dependencies, Fingerprint

# Every kind of dependency with its wording, in the order in which they best explain a run.
_WORDING = {
    "mrun": "mrun's {}",
    "python": "Python's {}",
    "parameter": "the parameter {}",
    "environment": "the environment variable {}",
    "secret": "the secret {}",  # It is in no fingerprint, but a cluster must be sent it.
    "results": "the results of {}",
    "package": "the package {}",  # Its version.
    "build": "the package {}",  # Its files, which may differ on a cluster's machines.
    "program": "the program {}",
    "file": "{}",  # Its content, or that it is missing.
    "path": "{}",  # Its existence and size.
    "link": "the link {}",
    "time": "the time of {}",
    "listing": "the listing of {}",
    "glob": "the files of {}",
    "code": "the code of {}",
    "constant": "the value of {}",
    "definition": "{}",  # One top-level name that a memo rests on.
    "date": "the date, which {} reads,",
    "clock": "the time of day, which {} reads,",
}
_ORDER = {kind: position for position, kind in enumerate(_WORDING)}


def differences(old: Dependencies, new: Dependencies) -> list[Key]:
    both = {**old, **new}
    return [key for key in both if old.get(key, UNMATCHED).digest != new.get(key, UNMATCHED).digest]


def outdated(
    before: Fingerprint, loaded: Dependencies, observed: Dependencies, ticking: bool
) -> list[Key]:
    """What has changed for work done under `before`. With `ticking`, the time of day has."""
    keys = differences(before.loaded, loaded) + differences(before.observed, observed)
    keys += [key for key in observed if ticking and key[0] == "clock"]
    # A constant changes with whatever it is computed from, and an edit brings in dependencies.
    kinds = {kind for kind, _ in keys}
    if kinds - {"constant"}:
        keys = [key for key in keys if key[0] != "constant"]
    if "code" in kinds:
        keys = [key for key in keys if key[0] == "code" or key in before.loaded.keys() & loaded]
    return keys


def as_loading_found(old: Dependencies, now: Dependencies, loading: Observations) -> Dependencies:
    """`now`, corrected for what loading the job has just done.

    A file that it has written counts as it found it. One that it has read, and that no earlier
    loading read, counts as changed.
    """
    new = dict(now)
    for (_, name), found in loading.written.items():
        if (seen := old.get(("file", name))) and same_version(seen, found):
            new["file", name] = seen
        for key in (("path", name), ("listing", name), ("listing", os.path.dirname(name) or ".")):
            new |= {key: old[key]} if key in old else {}
    for key, seen in loading.read.items():
        if key[0] == "file" and seen.stamp and key not in old and key not in loading.written:
            new[key] = seen
    return new


def describe(keys: Iterable[Key]) -> list[str]:
    ordered = sorted(keys, key=lambda key: _ORDER[key[0]])
    names = (
        (k, n.partition("\t")[0] if k in ("date", "clock", "definition") else n) for k, n in ordered
    )
    return list(dict.fromkeys(_WORDING[kind].format(name) for kind, name in names))
