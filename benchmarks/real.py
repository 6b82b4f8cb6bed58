"""The shipped jobs on a real Apache log and on real PokéAPI documents, repeated to size.

The data lies in the folder that `TEST_DATA` names. Without it, these workloads are left out.
"""

import os
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from pathlib import Path

from benchmarks.project import Project, scratch

REPOSITORY = Path(__file__).parent.parent
_DATA = Path(os.environ.get("TEST_DATA", "."))
_LOG = _DATA / "apache-logs/access.log"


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


@contextmanager
def documents(size: int) -> Iterator[Project]:
    """The README's job on about so many bytes. Each repetition ends in a field of its own."""
    originals = _DATA / "pokemon/json"
    with scratch(REPOSITORY / "jobs/pokemon.py", originals, "pokemon") as project:
        texts = [path.read_bytes().rstrip()[:-1] for path in project.inputs]
        for copy in range(1, size // sum(map(len, texts))):
            for path, text in zip(project.inputs, texts):
                path.with_stem(f"{path.stem}-{copy}").write_bytes(b'%b,"copy":%d}' % (text, copy))
        yield project
