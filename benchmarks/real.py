"""The shipped `access_log` job on a real Apache log, repeated to size.

The log lies in the folder that `TEST_DATA` names. Without it, these workloads are left out.
"""

import os
from contextlib import AbstractContextManager
from pathlib import Path

from benchmarks.project import Project, scratch

REPOSITORY = Path(__file__).parent.parent
_LOG = Path(os.environ.get("TEST_DATA", "."), "apache-logs/access.log")


def available() -> bool:
    return _LOG.exists()


def log(lines: int, number: int) -> bytes:
    """About so many lines. Each repetition has a year of its own, so no two files are alike."""
    original = _LOG.read_bytes()
    times = max(lines // original.count(b"\n"), 1)
    years = range(1000 + number * times, 1000 + (number + 1) * times)
    return b"".join(original.replace(b"/2015:", b"/%d:" % year) for year in years)


def project(job: Path = REPOSITORY / "jobs/access_log.py") -> AbstractContextManager[Project]:
    return scratch(job, REPOSITORY / "fs_map/logs", "logs")
