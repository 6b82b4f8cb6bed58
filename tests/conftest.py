import os
import shutil
from pathlib import Path

import pytest
from harness import REPOSITORY, Project
from installed import VENV, install


def pytest_configure(config):
    if not VENV.exists():
        config.add_cleanup(lambda: shutil.rmtree(VENV))
        install(REPOSITORY)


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
