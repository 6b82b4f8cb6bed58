"""Running one row of a table."""

import shutil
import subprocess
import sys
import time
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import pytest

# Far enough ahead that every file is older than the clock which the job sees.
FIRST_RUN = datetime(2061, 3, 1, 12, 30, tzinfo=UTC)


@pytest.fixture(scope="session")
def clock_shim(tmp_path_factory):
    """A library to preload. Unlike a patch in Python, it moves the clock of native code too."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("moving the clock needs Linux and a C compiler")
    source = Path(__file__).with_name("clock_shim.c")
    library = tmp_path_factory.mktemp("clock") / "clock_shim.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture
def case(request, project):
    """A row of a table, set up for its first run."""
    row = request.param
    if row.needs_kernel and (sys.platform != "linux" or "MRUN_NO_KERNEL" in project.env):
        pytest.skip("only the kernel shows which files native code opens by a computed path")
    if row.later:
        project.env["LD_PRELOAD"] = str(request.getfixturevalue("clock_shim"))
        project.env["CLOCK_SHIFT"] = str(int(FIRST_RUN.timestamp() - time.time()))
    packages = str(project.root.parent / "site-packages")
    project.env |= {"TZ": "UTC0", "PYTHONPATH": ":".join([packages, str(project.root)])}
    project.env["SHARED"] = str(project.root.parent / "shared")
    project.input("orders.txt", "apple\n")
    project.job(row.source(project.root.parent))
    with ExitStack() as held_open:
        yield Case(row, project, held_open)


class Case:
    def __init__(self, row, project, held_open):
        self.row, self.project, self.held_open = row, project, held_open
        self._write(row.before)

    def change(self):
        self._write(self.row.after)
        self.project.env |= self.row.variables
        if self.row.later:
            shift = int(self.project.env["CLOCK_SHIFT"]) + int(self.row.later.total_seconds())
            self.project.env["CLOCK_SHIFT"] = str(shift)

    def run(self, expected):
        """Run the job, check its result, and return how much it mapped and reduced."""
        report = self.project.run("-j", 1)
        assert self.project.results() == {"apple": expected}, report["reason"]
        return report["mapped"], report["reduced"]

    def check_that_the_change_is_seen(self):
        first, second = self.row.results
        self.run(first)
        self.change()
        self.run(second)
        if not self.row.fine_clock:
            assert self.run(second) == (0, 0)

    def check_that_the_change_causes_no_work(self):
        assert self.run(10) == (1, 1)
        self.change()
        assert self.run(10) == (0, 0)

    def _write(self, contents):
        for name, content in contents.items():
            path = self.project.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            elif still_open := content(path):
                self.held_open.enter_context(still_open)


def each_of(rows):
    return pytest.mark.parametrize("case", rows, ids=[row.name for row in rows], indirect=True)
