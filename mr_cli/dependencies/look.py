"""Looking at what a job depends on besides its inputs, and saying what has changed."""

import os
import stat
import time
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.dependencies import packages
from mr_cli.stamps import file_digest, stamp_now, stamp_of
from mr_cli.store.records import Dependencies, Fingerprint, Seen
from mr_cli.worker_environment import ENVIRONMENT

ALL_VARIABLES = "*"  # Stands for the list of their names.
# Set by mrun for its workers, or by a shell for each command.
PASSING_VARIABLES = {*ENVIRONMENT, "LC_CTYPE", "_", "OLDPWD", "SHLVL"}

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
    "file": "{}",  # Read through Python.
    "opened": "{}",  # Read by native code or by a subprocess.
    "database": "{}",  # Opened with sqlite3.
    "spelt": "{}",  # Named in the job, and out of sight of inotify.
    "output": "{}",  # Both written and read by the job. It counts as the run left it.
    "missing": "{}",  # Named in the job, and not there.
    "path": "{}",  # Its existence and size.
    "link": "the link {}",
    "time": "the time of {}",
    "listing": "the listing of {}",
    "matches": "the list of files that match {}",
    "glob": "{} of DEPENDS",
    "code": "the code of {}",
    "constant": "the value of {}",
    "date": "the date, which {} reads,",
    "clock": "the time of day, which {} reads,",
    # These two are marks on a file that the job writes. Only its "output" can then be outdated.
    "written": "{}",
    "writing": "{}",  # The run that wrote it did not end, so not even "output" can.
}
CONTENT_KINDS = ("file", "opened", "database", "spelt", "output")
PATH_KINDS = (*CONTENT_KINDS, "missing", "path", "link", "time", "listing", "code")
UNMATCHED = Seen(None, b"")  # No look at anything gives this.
_DEFERRED = b"deferred"
LOOK_HERE = Seen(None, _DEFERRED)  # From another machine, whose own version does not count.


def digest(value: object) -> bytes:
    return xxh3_128_digest(ascii(value).encode())


def look(kind: str, name: str, root: str, before: Seen | None = None) -> Seen:
    """A dependency as it is now. Files are read only if their stamps differ from `before`."""
    try:
        if kind == "glob":
            return _files(root, matches(name, root), file_digest, before)
        if kind == "code":
            return _files(root, [name], _code_file_digest, before)
        if kind in CONTENT_KINDS or kind == "program":
            if name.endswith("-wal") and not os.path.getsize(os.path.join(root, name)):
                raise FileNotFoundError  # SQLite makes an empty log just for reading.
            return _files(root, [name], file_digest, before)
        return Seen(None, digest(_value(kind, name, root)))
    except (OSError, SyntaxError, ValueError) as error:
        return Seen(None, digest(type(error).__name__))


def defer(kind: str, name: str, root: str, least_size: int = 1) -> Seen:
    """As `look`, but for a file of this size or more just the stamp, to be given to `complete`.

    The coordinator may know the digest from an earlier run, and otherwise it reads the file once
    for all workers.
    """
    with suppress(OSError, ValueError):
        status = os.stat(os.path.join(root, name))
        if stat.S_ISREG(status.st_mode) and status.st_size >= least_size:
            return Seen([(name, stamp_of(status))], _DEFERRED)
    return look(kind, name, root)


def complete(key: tuple[str, str], seen: Seen, root: str, known: Seen | None = None) -> Seen:
    """Fill in a deferred digest. If the file has changed since, nothing can match it."""
    if seen.digest != _DEFERRED:
        return seen
    now = look(*key, root, known)
    return now if seen == LOOK_HERE or _version(defer(*key, root)) == _version(seen) else UNMATCHED


def read_anew(key: tuple[str, str], before: Seen, root: str, told: bool) -> Seen | None:
    """What to report of a file that the job reads again, or None if it is as it was `before`.

    Unless `before` has been `told`, one report must stand for both versions.
    """
    if before == UNMATCHED or _version(now := defer(*key, root, 0)) == _version(before):
        return None
    if told:
        return now  # The coordinator compares the contents.
    same = before.digest != _DEFERRED and (now := look(*key, root)).digest == before.digest
    return now if same else UNMATCHED


def complete_all(dependencies: Dependencies, root: str, known: Dependencies) -> Dependencies:
    return {key: complete(key, seen, root, known.get(key)) for key, seen in dependencies.items()}


def matches(pattern: str, root: str) -> list[str]:
    """The files of one glob. A folder stands for all that it holds."""
    from glob import glob

    found = {n for p in (pattern, f"{pattern}/**") for n in glob(p, root_dir=root, recursive=True)}
    return sorted(name for name in found if os.path.isfile(os.path.join(root, name)))


def look_again(dependencies: Dependencies, root: str) -> Dependencies:
    return {key: look(*key, root, seen) for key, seen in dependencies.items()}


def differences(old: Dependencies, new: Dependencies) -> list[tuple[str, str]]:
    both = {**old, **new}
    return [key for key in both if old.get(key, UNMATCHED).digest != new.get(key, UNMATCHED).digest]


def outdated(
    before: Fingerprint, loaded: Dependencies, observed: Dependencies, ticking: bool
) -> list[tuple[str, str]]:
    """What has changed for work done under `before`. With `ticking`, the time of day has."""
    keys = differences(before.loaded, loaded) + differences(before.observed, observed)
    keys = [key for key in keys if not is_own(key, observed) and key[0] != "writing"]
    keys += [key for key in observed if ticking and key[0] == "clock"]
    # A constant changes with whatever it is computed from, and an edit brings in dependencies.
    kinds = {kind for kind, _ in keys}
    if kinds - {"constant"}:
        keys = [key for key in keys if key[0] != "constant"]
    if "code" in kinds:
        keys = [key for key in keys if key[0] == "code" or key in before.loaded.keys() & loaded]
    return keys


def is_own(key: tuple[str, str], marks: Dependencies) -> bool:
    """Whether a change in this dependency is to be put down to the job's own writing."""
    kind, name = key
    written = ("written", name) in marks and kind != "output"
    return kind in PATH_KINDS and kind != "listing" and (written or ("writing", name) in marks)


def describe(keys: Iterable[tuple[str, str]]) -> list[str]:
    ordered = sorted(keys, key=lambda key: list(_WORDING).index(key[0]))
    names = ((k, n.partition("\t")[0] if k in ("date", "clock") else n) for k, n in ordered)
    return list(dict.fromkeys(_WORDING[kind].format(name) for kind, name in names))


def clock_name(line: str, offset: int | None) -> str:
    """The name of a "date" or "clock" dependency: where it is read, and in which time zone."""
    return line if offset is None else f"{line}\t{offset}"


def file_seen(name: str, content: bytes) -> Seen:
    """What `look` gives for a file with this content."""
    return Seen(None, digest([[name], [xxh3_128_digest(content)]]))


def code_seen(name: str, source: bytes) -> Seen:
    """What `look` gives for a module with this source."""
    try:
        return Seen(None, digest([[name], [_code_digest(source)]]))
    except (SyntaxError, ValueError) as error:
        return Seen(None, digest(type(error).__name__))


def _version(deferred: Seen) -> object:
    """A stamp without its ctime, which SQLite changes even when it only reads."""
    stamps: Any = deferred.stamp or []
    return [(stamp[0], stamp[1], stamp[3]) for _, stamp in stamps]


def _value(kind: str, name: str, root: str) -> object:
    path = os.path.join(root, name)
    match kind:
        case "environment" if name == ALL_VARIABLES:
            return sorted(set(map(os.fsdecode, os.environb)) - PASSING_VARIABLES)
        case "environment" | "secret":
            return os.environb.get(os.fsencode(name))
        case "package":
            return packages.versions(name)
        case "build":
            return packages.build(name)
        case "missing":
            return os.path.exists(path)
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
        case "date" | "clock":  # For the time of day too: `outdated` sees to the rest.
            now, offset = time.time(), name.partition("\t")[2]
            return (time.gmtime(now + int(offset)) if offset else time.localtime(now))[:3]
    return None


def _files(
    root: str, names: list[str], content: Callable[[str], bytes], before: Seen | None
) -> Seen:
    paths = [os.path.join(root, name) for name in names]
    stamps = [(name, stamp_now(path)) for name, path in zip(names, paths)]
    if before and before.stamp == stamps:
        return before
    # Reading a pipe or a device would take what the job is about to read.
    contents = [os.path.isfile(path) and content(path) for path in paths]
    return Seen(stamps, digest([names, contents]))


def _code_file_digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return _code_digest(file.read())


def _code_digest(source: bytes) -> bytes:
    from mr_cli.dependencies import syntax

    return digest(syntax.dump(syntax.parse(source)))
