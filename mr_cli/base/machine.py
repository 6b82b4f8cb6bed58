"""What this process may use of the machine. In a container, that is less than it sees."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from typing import NamedTuple

_PROC = "/proc/self"
_COORDINATOR_BYTES = 100_000_000  # What the coordinator needs of a memory limit, roughly.
_OPEN_FILES = 10_240  # macOS refuses more, though it calls its hard limit infinite.


class Mount(NamedTuple):
    root: str  # The folder of the file system that is mounted.
    point: str
    type: str
    options: list[str]


def mounts() -> Iterator[Mount]:
    """Linux's table of mounts. Other systems give none."""
    for line in _text(f"{_PROC}/mountinfo").split("\n")[:-1]:
        mount, file_system = (half.split(" ") for half in line.split(" - ", 1))
        root, point = map(_unescaped, mount[3:5])
        yield Mount(root, point, file_system[0], file_system[-1].split(","))


def default_workers(memory_each: int) -> int:
    affinity = getattr(os, "sched_getaffinity", None)
    cores = len(affinity(0)) if affinity else os.cpu_count() or 1
    fitting = [spare // memory_each] if (spare := memory_for_workers()) else []
    return max(min([cores, *_cpu_quotas(), *fitting]), 1)


def memory() -> int:
    return _memory_limit() or _physical_memory()


def memory_for_workers() -> int | None:
    """The part of a cgroup's memory limit that is left for workers, or None without a limit."""
    limit = _memory_limit()
    return limit and max(limit - _COORDINATOR_BYTES, limit // 2)


@cache
def open_files() -> int:
    """Raise the limit on open files, which macOS starts at 256, and return it."""
    import resource

    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = _OPEN_FILES if hard == resource.RLIM_INFINITY else min(hard, _OPEN_FILES)
    if soft == resource.RLIM_INFINITY:
        return wanted
    if soft < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, hard))
            return wanted
    return soft


def _physical_memory() -> int:
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


@cache
def _memory_limit() -> int | None:
    limits = []
    for folder, version in _cgroups("memory"):
        limits += _numbers(f"{folder}/memory.{'max' if version == 2 else 'limit_in_bytes'}")
    return min((limit for limit in limits if limit < _physical_memory()), default=None)


@cache
def _cpu_quotas() -> list[int]:
    """The CPU quota of each cgroup that has one, in cores, rounded up."""
    quotas = []
    for folder, version in _cgroups("cpu"):
        names = ["max"] if version == 2 else ["cfs_quota_us", "cfs_period_us"]
        match [number for name in names for number in _numbers(f"{folder}/cpu.{name}")]:
            case [quota, period]:
                quotas.append(-(-quota // period))
    return quotas


def _cgroups(controller: str) -> Iterator[tuple[str, int]]:
    """The folders of this process's cgroup and of those above it, each with its version."""
    groups = {}
    for line in _text(f"{_PROC}/cgroup").splitlines():
        _, controllers, path = line.split(":", 2)
        if not controllers or controller in controllers.split(","):
            groups[1 if controllers else 2] = path
    for root, point, kind, options in mounts():
        version = {"cgroup": 1, "cgroup2": 2}.get(kind, 0)
        if version in groups and (version == 2 or controller in options):
            # A container may have only its own part of the tree mounted.
            below = f"{groups[version]}/".removeprefix(f"{root.rstrip('/')}/")
            parts = [part for part in below.split("/") if part]
            for depth in range(len(parts) + 1):
                yield "/".join([point, *parts[:depth]]), version


def _unescaped(field: str) -> str:
    return re.sub(r"\\([0-7]{3})", lambda match: chr(int(match[1], 8)), field)


def _numbers(path: str) -> list[int]:
    """The numbers in a cgroup's file, without `max` and `-1`, which stand for no limit."""
    return [int(word) for word in _text(path).split() if word.isdigit()]


def _text(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return os.fsdecode(file.read())
    except OSError:
        return ""
