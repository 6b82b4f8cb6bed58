import os
import shutil
import threading
from pathlib import Path

import pytest
from harness import REPOSITORY, Project
from installed import VENV, install

pytest_plugins = ["real_jobs.case"]

RAM_DISK, ROOM = "/dev/shm", 4 << 30


def pytest_configure(config):
    config.addinivalue_line("markers", "long: takes many seconds, so it starts before the others")
    # Syncs and deletions are most of many tests' time. `FaultyDisk` is what checks the syncs.
    if os.access(RAM_DISK, os.W_OK) and shutil.disk_usage(RAM_DISK).free > ROOM:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", RAM_DISK)
    if not VENV.exists():
        config.add_cleanup(lambda: shutil.rmtree(VENV))
        install(REPOSITORY)


def pytest_xdist_auto_num_workers():
    """Tests often wait for a disk, a server or a timeout, so extra workers keep the cores busy."""
    return os.cpu_count() + 2


def pytest_collection_modifyitems(items):
    """A long test that started last would leave the other cores idle until it ended."""
    items.sort(key=lambda item: not item.get_closest_marker("long"))


@pytest.fixture(autouse=True)
def no_timer_outlives_its_test():
    """A memo's delayed sync would count as a read of a job that the next test runs in-process."""
    yield
    for thread in threading.enumerate():
        if isinstance(thread, threading.Timer):
            thread.cancel()
            thread.join()


@pytest.fixture
def project(tmp_path):
    """An empty project in a folder of its own."""
    made = Project(tmp_path / "project")
    yield made
    made.stop()


@pytest.fixture(scope="session")
def data():
    """The folder of public data sets."""
    if not os.environ.get("TEST_DATA"):
        pytest.skip("TEST_DATA does not name the folder of public data sets")
    return Path(os.environ["TEST_DATA"]).resolve()


@pytest.fixture
def calls(project):
    """Gives the calls of `till.paid` since it was last asked."""
    log = project.root / "calls.log"
    source = f"def paid(what):\n    with open({str(log)!r}, 'a') as log: print(what, file=log)\n"
    project.job(source, "till")

    def since():
        lines = log.read_text().splitlines() if log.exists() else []
        log.unlink(missing_ok=True)
        return sorted(lines)

    return since
