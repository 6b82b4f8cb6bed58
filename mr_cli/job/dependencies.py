"""Looking at what a job depends on besides its inputs, and saying what has changed."""

import os
import stat
import sys
from collections.abc import Callable, Iterable
from contextlib import suppress

from xxhash import xxh3_128_digest

from mr_cli.stamps import file_digest, stamp_now
from mr_cli.store.records import Dependencies, Fingerprint, Seen
from mr_cli.worker_environment import ENVIRONMENT

LIBRARY = os.path.dirname(os.__file__)
_OWN = os.path.dirname(os.path.dirname(__file__))
_INSTALLATION = (f"{LIBRARY}/", f"{LIBRARY}.zip", f"{_OWN}/")

ALL_VARIABLES = "*"  # Stands for the list of their names.
# Set by mrun for its workers, or by a shell for each command.
PASSING_VARIABLES = {*ENVIRONMENT, "LC_CTYPE", "_", "OLDPWD", "SHLVL"}
PATH_KINDS = ("file", "path", "link", "time", "listing", "code")

# In the order in which they best explain a run.
_WORDING = {
    "mrun": "mrun's {}",
    "python": "Python's {}",
    "parameter": "the parameter {}",
    "environment": "the environment variable {}",
    "results": "the results of {}",
    "package": "the package {}",
    "file": "{}",
    "path": "{}",
    "link": "the link {}",
    "time": "the time of {}",
    "listing": "the listing of {}",
    "glob": "{} of DEPENDS",
    "code": "the code of {}",
    "constant": "the value of {}",
}


def installed(path: str) -> bool:
    return path.startswith(_INSTALLATION) or "/site-packages/" in path or "/dist-packages/" in path


def digest(value: object) -> bytes:
    return xxh3_128_digest(ascii(value).encode())


def look(kind: str, name: str, root: str, before: Seen | None = None) -> Seen:
    """A dependency as it is now. Files are read only if their stamps differ from `before`."""
    path = os.path.join(root, name)
    if (kind, name) == ("environment", ALL_VARIABLES):
        return Seen(None, digest(sorted(set(map(os.fsdecode, os.environb)) - PASSING_VARIABLES)))
    if kind == "environment":
        return Seen(None, digest(os.environb.get(os.fsencode(name))))
    if kind == "package":
        return Seen(None, digest(_releases(name)))
    try:
        if kind == "path":
            status = os.stat(path)
            return Seen(None, digest(stat.S_ISDIR(status.st_mode) or status.st_size))
        if kind == "link":
            return Seen(None, digest(os.readlink(path)))
        if kind == "time":
            return Seen(None, digest(os.stat(path).st_mtime_ns))
        if name.endswith("-wal") and not os.path.getsize(path):
            raise FileNotFoundError  # SQLite makes an empty log just for reading.
        if kind == "listing":
            return Seen(None, digest(sorted(set(os.listdir(path)) - {"__pycache__"})))
        if kind == "glob":
            return _files(root, matches(name, root), file_digest, before)
        return _files(root, [name], _code_file_digest if kind == "code" else file_digest, before)
    except (OSError, SyntaxError, ValueError) as error:
        return Seen(None, digest(type(error).__name__))


def matches(pattern: str, root: str) -> list[str]:
    """The files of one `DEPENDS` glob. A folder stands for all that it holds."""
    from glob import glob

    found = {n for p in (pattern, f"{pattern}/**") for n in glob(p, root_dir=root, recursive=True)}
    return sorted(name for name in found if os.path.isfile(os.path.join(root, name)))


def look_again(dependencies: Dependencies, root: str) -> Dependencies:
    return {key: look(*key, root, seen) for key, seen in dependencies.items()}


def without_output(dependencies: Dependencies, written: set[str]) -> Dependencies:
    """What a job writes is its output, even if it reads it too. So is that its folders exist."""
    return {
        (kind, name): seen
        for (kind, name), seen in dependencies.items()
        if name not in written and not (kind == "path" and f"{name}/" in written)
    }


def differences(old: Dependencies, new: Dependencies) -> list[tuple[str, str]]:
    missing = Seen(None, b"")
    both = {**old, **new}
    return [key for key in both if old.get(key, missing).digest != new.get(key, missing).digest]


def outdated(before: Fingerprint, loaded: Dependencies, observed: Dependencies) -> list[str]:
    """Why work done under `before` no longer holds. Empty if it does."""
    keys = differences(before.loaded, loaded) + differences(before.observed, observed)
    kinds = {kind for kind, _ in keys}
    # A constant changes with whatever it is computed from, and an edit brings in dependencies.
    if kinds - {"constant"}:
        keys = [key for key in keys if key[0] != "constant"]
    if "code" in kinds:
        keys = [key for key in keys if key[0] == "code" or key in before.loaded.keys() & loaded]
    return describe(keys)


def describe(keys: Iterable[tuple[str, str]]) -> list[str]:
    ordered = sorted(keys, key=lambda key: list(_WORDING).index(key[0]))
    return list(dict.fromkeys(_WORDING[kind].format(name) for kind, name in ordered))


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


def file_seen(name: str, content: bytes) -> Seen:
    """What `look` gives for a file with this content."""
    return Seen(None, digest([[name], [xxh3_128_digest(content)]]))


def code_seen(name: str, source: bytes) -> Seen:
    """What `look` gives for a module with this source."""
    try:
        return Seen(None, digest([[name], [_code_digest(source)]]))
    except (SyntaxError, ValueError) as error:
        return Seen(None, digest(type(error).__name__))


def _code_file_digest(path: str) -> bytes:
    with open(path, "rb") as file:
        return _code_digest(file.read())


def _code_digest(source: bytes) -> bytes:
    from mr_cli.job import syntax

    return digest(syntax.dump(syntax.parse(source)))


def _releases(package: str) -> list[str]:
    """The metadata folders, named by version, of the distributions that provide a package.

    `importlib.metadata` answers this in 100 ms or more, which every run would pay.
    """
    folders: list[tuple[str, str]] = []
    for entry in sys.path:
        with suppress(OSError):
            folders += ((entry, n) for n in os.listdir(entry) if n.endswith("-info"))
    named = [n for _, n in folders if n.lower().startswith(f"{package.lower()}-")]
    return sorted(named or [n for entry, n in folders if _provides(f"{entry}/{n}", package)])


def _provides(metadata: str, package: str) -> bool:
    for name in ("top_level.txt", "RECORD"):
        with suppress(OSError), open(f"{metadata}/{name}", "rb") as file:
            listing = b"\n" + file.read()
            return any(f"\n{package}{end}".encode() in listing for end in "\n/.")
    return False
