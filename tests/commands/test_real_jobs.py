"""Jobs as people write them, with real libraries: each is redone when it must be, and only then."""

import shutil
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, contextmanager
from datetime import UTC, datetime, timedelta
from pathlib import Path

import pytest
from real_jobs import clocks, definitions, files, idle, libraries
from real_jobs.row import Row

# Far enough ahead that every file is older than the clock which the job sees.
FIRST_RUN = datetime(2061, 3, 1, 12, 30, tzinfo=UTC)
ON_THE_REDUCE_SIDE = """
    from datetime import datetime
    def map(name, data): return name, 1
    def reduce(key, values):
        now = datetime.now()
        return f"{now:%Y-%m-%d}"
"""


@pytest.fixture(scope="session")
def clock_shim(tmp_path_factory):
    """A library to preload. Unlike a patch in Python, it moves the clock of native code too."""
    if sys.platform != "linux" or not shutil.which("cc"):
        pytest.skip("moving the clock needs Linux and a C compiler")
    source = Path(clocks.__file__).with_name("clock_shim.c")
    library = tmp_path_factory.mktemp("clock") / "clock_shim.so"
    subprocess.run(["cc", "-shared", "-fPIC", source, "-o", library], check=True)
    return library


@pytest.fixture
def case(request, project):
    """A row of a table, set up for its first run."""
    row = request.param
    if row.linux_only and sys.platform != "linux":
        pytest.skip("only Linux shows which files native code opens by a computed path")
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

    def _write(self, contents):
        for name, content in contents.items():
            path = self.project.root / name
            path.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                path.write_text(content)
            elif still_open := content(path):
                self.held_open.enter_context(still_open)


@contextmanager
def read_all_along(path):
    """Keep reading a file, as an editor or a backup may while a job runs."""
    stop = threading.Event()

    def read():
        while not stop.wait(0.01):
            path.read_bytes()

    reader = threading.Thread(target=read)
    reader.start()
    try:
        yield
    finally:
        stop.set()
        reader.join()


def each_of(rows):
    return pytest.mark.parametrize("case", rows, ids=[row.name for row in rows], indirect=True)


@each_of(libraries.ROWS + files.ROWS + definitions.ROWS + clocks.ROWS)
def test_a_change_reaches_the_result_and_then_the_job_rests(case):
    first, second = case.row.results
    case.run(first)
    case.change()
    case.run(second)
    if not case.row.fine_clock:
        assert case.run(second) == (0, 0)


@each_of(idle.ROWS)
def test_what_a_result_does_not_depend_on_causes_no_work(case):
    case.project.write("README.md", "# Orders\n")
    assert case.run(10) == (1, 1)
    case.change()
    assert case.run(10) == (0, 0)


@each_of([Row("slow", "import subprocess", "int(subprocess.getoutput('sleep .1; echo 1'))")])
def test_a_read_by_another_program_costs_at_most_one_remap(case):
    with read_all_along(case.project.write("README.md", "# Orders\n")):
        case.run(1)
    work = []
    for title in ("# Sales", "# Sales, by item"):
        case.project.write("README.md", title)
        work.append(case.run(1)[0])
    assert work in ([0, 0], [1, 0])


@each_of([Row("date", "from datetime import date", "str(date.today())", later=timedelta(days=1))])
def test_a_new_day_names_the_line_and_leaves_map_alone_if_only_reduce_reads_it(case):
    project = case.project
    project.job(ON_THE_REDUCE_SIDE, "later")
    for job in ("job", "later"):
        project.run(job=job)
    case.change()
    reason = project.run()["reason"]
    assert reason.startswith("the date, which jobs/job.py:5 reads, changed, so every input is")
    assert "To stay incremental" in reason
    report = project.run(job="later")
    assert (report["mapped"], report["reduced"]) == (0, 1)
    assert project.results("later") == {"orders.txt": "2061-03-02"}
