"""Identifying the installed packages that a job imports.

`importlib.metadata` would take 100 ms or more to answer, and every run would pay that.
"""

import os
import re
import sys
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from mr_cli.base.stamps import Stamp, file_digest, stamp_now
from mr_cli.base.worker_environment import UNOBSERVED

# Taken before a job can change `sys.path`, so that the coordinator and its workers agree.
_SITES = list(dict.fromkeys(os.path.abspath(p) for p in sys.path if p.endswith("-packages")))


class _Site(NamedTuple):
    """What one folder of packages holds."""

    entries: dict[str, str]  # The file or folder of each top-level module.
    metadata: list[str]  # The folders such as `numpy-2.1.0.dist-info`.
    providers: dict[str, list[str]]  # Those of each module, filled in on demand.


def package_name(module: str, origin: str | None) -> str:
    """The top-level module's name, with its folder if only the job put that on `sys.path`."""
    site, mark, _ = (origin or "").rpartition("-packages/")
    return module if not mark or f"{site}-packages" in _SITES else f"{site}{mark}{module}"


def versions(package: str) -> list[str]:
    """The names of the package's metadata folders, which hold its version."""
    return [os.path.basename(path) for path in _providers(package) if path.endswith("-info")]


def build(package: str) -> list[object]:
    """What tells two installs of one version apart, and an install from an edited one."""
    found: list[object] = []
    for path in _providers(package):
        try:
            stamp = stamp_now(f"{path}/RECORD")
        except OSError:  # Not installed by pip or its like, so nothing lists its files.
            status = os.stat(path)
            found.append((status.st_size, status.st_mtime_ns))
            continue
        lines, modules = _record(path, stamp)
        found.append(lines)
        for module in modules:
            with suppress(OSError):
                # An installer writes RECORD last.
                if os.stat(module, dir_fd=UNOBSERVED).st_mtime_ns > stamp[1]:
                    found.append(file_digest(module))
    return found


def needed_by(users: set[str], loaded: set[str]) -> set[str]:
    """The `users`, and those of the `loaded` packages that they require, at whatever remove."""
    found, pending = set(users), list(users)
    for user in pending:
        wanted = {name for path in _providers(user) for name in _requirements(path)}
        more = {p for p in loaded - found if wanted & set(map(_distribution, versions(p)))}
        found |= more
        pending += more
    return found


@lru_cache(1024)
def _requirements(metadata: str) -> list[str]:
    with suppress(OSError), open(f"{metadata}/METADATA", errors="replace") as file:
        names = re.findall(r"(?m)^Requires-Dist: *([\w.-]+)", file.read())
        return [_distribution(name.replace("-", "_")) for name in names]
    return []


def _distribution(metadata: str) -> str:
    return metadata.partition("-")[0].replace(".", "_").lower()


def _providers(package: str) -> list[str]:
    """The metadata folders of the distributions that provide a module, or else its own path."""
    given, _, module = package.rpartition("/")
    for folder in [given] if given else _SITES:
        with suppress(OSError):
            site = _site(folder, stamp_now(folder))
            if module not in site.entries:
                continue
            if module not in site.providers:
                named = [n for n in site.metadata if n.lower().startswith(f"{module.lower()}-")]
                listing = (n for n in site.metadata if _provides(f"{folder}/{n}", module))
                site.providers[module] = named or list(listing) or [site.entries[module]]
            return [f"{folder}/{name}" for name in site.providers[module]]
    return []


@lru_cache(16)
def _site(folder: str, stamp: Stamp) -> _Site:
    names = sorted(os.listdir(folder))
    metadata = [name for name in names if name.endswith("-info")]
    return _Site({name.partition(".")[0]: name for name in reversed(names)}, metadata, {})


def _provides(metadata: str, module: str) -> bool:
    for name in ("top_level.txt", "RECORD"):
        with suppress(OSError), open(f"{metadata}/{name}", "rb") as file:
            listing = b"\n" + file.read()
            return any(f"\n{module}{end}".encode() in listing for end in "\n/.")
    return False


@lru_cache(1024)
def _record(metadata: str, stamp: Stamp) -> tuple[str, list[str]]:
    """The lines of RECORD that are the same wherever a wheel is installed, and its modules."""
    site, own = os.path.split(metadata)
    with open(f"{metadata}/RECORD", errors="surrogateescape") as file:
        lines = sorted(n for n in file if not n.startswith(("../", own)) and ".pyc," not in n)
    paths = (line.partition(",")[0] for line in lines)
    modules = [f"{site}/{path}" for path in paths if path.endswith(".py") and "/tests/" not in path]
    return "".join(lines), modules
