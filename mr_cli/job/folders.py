"""Finding the folders in which a job's native code may read side files."""

import os
from collections import deque
from collections.abc import Collection, Iterator
from contextlib import suppress

from mr_cli.protocol.job import Listings

_MOST_FOLDERS = 5000
_OF_TOOLS = {
    *("__pycache__", "node_modules", "site-packages", ".git", ".hg", ".svn", ".jj", ".store"),
    *(".idea", ".vscode", ".ipynb_checkpoints", ".tox", ".nox", ".direnv", ".pixi"),
    *(".mypy_cache", ".pytest_cache", ".ruff_cache", ".hypothesis"),
}
_MARKS_AN_ENVIRONMENT = {"pyvenv.cfg", "conda-meta"}


def walk(top: str, barred: Collection[str], listings: Listings) -> Iterator[str]:
    """The folders at and under `top`, the nearest first, and the links to files in them.

    Tools' folders, Python environments and the `barred` real paths are left out. `listings`
    spares listing a folder again, which other workers would take for the job's own doing.
    """
    pending = deque([(top, os.path.realpath(top))])
    for _ in range(_MOST_FOLDERS):
        if not pending:
            return
        folder, real = pending.popleft()
        yield folder
        for name in _inner(folder, listings):
            path = f"{folder}/{name}"
            target = os.path.realpath(path) if os.path.islink(path) else f"{real}/{name}"
            if not os.path.isdir(path):
                yield path
            elif target not in barred and not f"{real}/".startswith(f"{target.rstrip('/')}/"):
                pending.append((path, target))


def files_in(paths: Collection[str]) -> Iterator[str]:
    """The files in the folders that `walk` gave."""
    for path in paths:
        with suppress(OSError), os.scandir(path) as entries:
            yield from (entry.path for entry in entries if entry.is_file())


def _inner(folder: str, listings: Listings) -> list[str]:
    """The names of the subfolders and links."""
    try:
        changed = os.stat(folder).st_ctime_ns
        if folder not in listings or listings[folder][0] != changed:
            with os.scandir(folder) as found:
                entries = list(found)
            names = [e.name for e in entries if e.is_symlink() or e.is_dir()]
            if not _MARKS_AN_ENVIRONMENT.isdisjoint(entry.name for entry in entries):
                names = []
            elif folder == os.path.expanduser("~"):  # There, every hidden folder is a tool's.
                names = [name for name in names if name[0] != "."]
            listings[folder] = changed, [name for name in names if name not in _OF_TOOLS]
    except OSError:
        return []
    return listings[folder][1]
