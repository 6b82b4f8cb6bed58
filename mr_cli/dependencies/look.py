"""Looking at one thing that a job depends on, to get a digest that can be compared later."""

import errno
import os
import stat
import time
from collections.abc import Callable
from typing import Any

from xxhash import xxh3_128_digest

from mr_cli.base.stamps import file_digest, stamp_now, stamp_of
from mr_cli.base.worker_environment import ENVIRONMENT, UNOBSERVED
from mr_cli.dependencies import packages
from mr_cli.store.records import Dependencies, Seen

Key = tuple[str, str]  # A dependency's kind and name.
# A path's mode and stamp, or the number of the error that asking for them gave.
Status = tuple[int, ...] | int

ALL_VARIABLES = "*"  # Stands for the list of their names.
# Set by mrun for its workers, or by a shell for each command.
PASSING_VARIABLES = {*ENVIRONMENT, "LC_CTYPE", "_", "OLDPWD", "SHLVL"}
STATUS_KINDS = ("file", "program", "path", "time")  # The kinds that `from_status` can tell.
# The kinds whose name is a path: absolute, or from the project's root if it lies there.
PATH_KINDS = (*STATUS_KINDS, "link", "listing", "code")

# Ends the name of the file that holds a database's latest commits. An empty one counts as missing,
# since SQLite makes one even to read.
SQLITE_LOG = "-wal"

UNMATCHED = Seen(None, b"")  # No look at anything gives this.
WRITTEN = Seen(None, b"written")  # The job is writing the path, so any look matches this.
_DEFERRED = b"deferred"
LOOK_HERE = Seen(None, _DEFERRED)  # From another machine, whose own version does not count.


def digest(value: object) -> bytes:
    return xxh3_128_digest(ascii(value).encode())


def look(kind: str, name: str, root: str, before: Seen | None = None) -> Seen:
    """A dependency as it is now. Files are read only if their stamps differ from `before`."""
    if before == WRITTEN:
        return WRITTEN
    path = os.path.join(root, name)
    try:
        if kind == "glob":
            return _files(root, matches(name, root), file_digest, before)
        if kind == "code":
            return _files(root, [name], _code_file_digest, before)
        if kind in STATUS_KINDS:
            seen = from_status(kind, name, status_of(path))
            deferred = seen.digest == _DEFERRED
            return _files(root, [name], file_digest, before) if deferred else seen
        if kind == "listing":
            return from_names(os.listdir(path))
        return Seen(None, digest(_value(kind, name, path)))
    except OSError as error:
        return _failed(error.errno)
    except (SyntaxError, ValueError) as error:
        return Seen(None, digest(type(error).__name__))


def look_again(dependencies: Dependencies, root: str) -> Dependencies:
    return {key: look(*key, root, seen) for key, seen in dependencies.items()}


def status_of(path: str) -> Status:
    """Requires an absolute path."""
    try:
        status = os.stat(path, dir_fd=UNOBSERVED)
    except OSError as error:
        return error.errno or 0
    except ValueError:  # Text that cannot be a path.
        return errno.EINVAL
    return status.st_mode, *stamp_of(status)


def from_status(kind: str, name: str, status: Status) -> Seen:
    """As `look`, but of a file's content this gives just the stamp, which `complete` fills in.

    The coordinator may know the digest from an earlier run, and otherwise reads the file once for
    all workers. A worker that closed a database would also drop the job's locks on it.
    """
    if isinstance(status, int):
        return _failed(status)
    mode, size, modified, *_ = status
    if not stat.S_ISREG(mode):  # Reading a pipe would take what the job is about to read.
        return Seen(None, digest(stat.S_IFMT(mode)))
    if kind == "program" and not mode & 0o111:
        return _failed(errno.EACCES)
    if not size and name.endswith(SQLITE_LOG):
        return _failed(errno.ENOENT)
    if kind in ("path", "time"):
        return Seen(None, digest(size if kind == "path" else modified))
    return Seen([(name, status[1:])], _DEFERRED)


def from_names(names: list[str]) -> Seen:
    return Seen(None, digest(sorted(set(names) - {"__pycache__"})))


def complete(key: Key, seen: Seen, root: str, known: Seen | None = None) -> Seen:
    """Fill in a deferred digest. If the file has changed since, nothing can match it."""
    if seen.digest != _DEFERRED:
        return seen
    now = look(*key, root, known)
    # Taken after the reading, so that an edit during it shows too.
    after = from_status(*key, status_of(os.path.join(root, key[1])))
    return now if seen == LOOK_HERE or same_version(after, seen) else UNMATCHED


def complete_all(dependencies: Dependencies, root: str, known: Dependencies) -> Dependencies:
    return {key: complete(key, seen, root, known.get(key)) for key, seen in dependencies.items()}


def same_version(one: Seen, other: Seen) -> bool:
    """By their stamps if they have any, without the ctime, which SQLite changes even to read."""
    if not (one.stamp and other.stamp):
        return one.digest == other.digest
    stamps: Any = one.stamp, other.stamp
    mine, theirs = ([(s[0], s[1], s[3]) for _, s in side] for side in stamps)
    return mine == theirs


def matches(pattern: str, root: str) -> list[str]:
    """The files of one glob. A folder stands for all that it holds."""
    from glob import glob

    found = {n for p in (pattern, f"{pattern}/**") for n in glob(p, root_dir=root, recursive=True)}
    return sorted(name for name in found if os.path.isfile(os.path.join(root, name)))


def is_absent(key: Key, seen: Seen) -> bool:
    return seen.digest == (digest([]) if key[0] in ("package", "build") else MISSING.digest)


def clock_name(line: str, offset: int | None) -> str:
    """The name of a "date" or "clock" dependency: where it is read, and in which time zone."""
    return line if offset is None else f"{line}\t{offset}"


def content_seen(name: str, content_digest: bytes) -> Seen:
    """What `look` gives for a "file" or for "code" whose content has this digest."""
    return Seen(None, digest([[name], [content_digest]]))


def _failed(number: int | None) -> Seen:
    # The numbers differ between systems. A missing folder and a file in its place are alike.
    name = errno.errorcode.get(number or 0)
    return Seen(None, digest("ENOENT" if name == "ENOTDIR" else name))


def _value(kind: str, name: str, path: str) -> object:
    match kind:
        case "environment" if name == ALL_VARIABLES:
            return sorted(set(map(os.fsdecode, os.environb)) - PASSING_VARIABLES)
        case "environment" | "secret":
            return os.environb.get(os.fsencode(name))
        case "package":
            return packages.versions(name)
        case "build":
            return packages.build(name)
        case "link":
            return os.readlink(path)
        case "date" | "clock":  # For the time of day too: `compare.outdated` sees to the rest.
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
    return Seen(stamps, digest([names, list(map(content, paths))]))


def _code_file_digest(path: str) -> bytes:
    from mr_cli.dependencies.syntax import Module

    with open(path, "rb") as file:
        return Module(path, file.read()).digest


MISSING = _failed(errno.ENOENT)
