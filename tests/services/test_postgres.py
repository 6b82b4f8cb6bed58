"""The manual's loader, on a real PostgreSQL server where one is installed."""

import glob
import os
import re
import shutil
import signal
import subprocess
import tempfile
from contextlib import suppress
from pathlib import Path

import psutil
import psycopg
import pytest
from harness import MRUN, PYTHON, REPOSITORY, eventually
from servers import HOST, free_ports

NOBODY = 65534
JOB = """
    FORMAT, OUTPUT = "lines", "none"
    def map(name, line): return line, 1
    def combine(key, values): return sum(values)
"""
WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event_type = 'Lock'"


@pytest.fixture
def address():
    folders = [os.environ["PATH"], *glob.glob("/usr/lib/postgresql/*/bin")]
    initdb = shutil.which("initdb", path=os.pathsep.join(folders))
    if not initdb:
        pytest.skip("PostgreSQL's `initdb` is not installed")
    (port,) = free_ports(1)
    address = f"postgresql://test@{HOST}:{port}/postgres"

    def answers():
        with suppress(psycopg.OperationalError), psycopg.connect(address):
            return True

    with tempfile.TemporaryDirectory() as folder:
        options = {"cwd": folder, "stdout": subprocess.DEVNULL}
        if os.geteuid() == 0:  # PostgreSQL does not run as root.
            os.chown(folder, NOBODY, NOBODY)
            options |= {"user": NOBODY, "group": NOBODY}
        subprocess.run([initdb, "-NU", "test", "-A", "trust", "-E", "UTF8", "data"], **options)
        postgres = Path(initdb).resolve().with_name("postgres")
        command = [postgres, "-FD", "data", "-h", HOST, "-p", str(port), "-k", ""]
        with subprocess.Popen(command, **options) as server:
            try:
                eventually(answers)
                yield address
            finally:
                server.send_signal(signal.SIGQUIT)


def test_the_recipe_loads_each_change_once_wherever_it_is_killed(project, address):
    manual = (REPOSITORY / "docs/recipes.md").read_text()
    project.write("load.py", re.search(r"^# load\.py\n.*?(?=^```)", manual, re.M | re.S)[0])
    project.job(JOB)
    env = project.env | {"PATH": f"{Path(MRUN).parent}:{project.env['PATH']}"}

    def load():
        return subprocess.Popen([PYTHON, "load.py", "job", address], cwd=project.root, env=env)

    def table():
        return dict(db.execute("SELECT key, value FROM results").fetchall())

    with psycopg.connect(address, autocommit=True) as db, psycopg.connect(address) as blocker:
        project.input("1", "a\nb\nm\nz'); --\n")
        assert load().wait() == 0
        old = table()
        assert old == {"a": 1, "b": 1, "m": 1, "z'); --": 1}
        untouched = db.execute("SELECT xmin FROM results WHERE key = '\"b\"'").fetchone()

        # A locked row holds the loader after some changes and before others.
        for victim in ("loader", "connection"):
            project.input("1", f"b\nc\nm\nm\n{victim}\n")
            blocker.execute("SELECT FROM results WHERE key = '\"m\"' FOR UPDATE")
            loader = load()
            (backend,) = eventually(lambda: db.execute(WAITING).fetchone())
            if victim == "loader":
                loader.kill()
            else:
                db.execute("SELECT pg_terminate_backend(%s)", [backend])
            assert loader.wait() != 0
            blocker.rollback()
            eventually(lambda backend=backend: not psutil.pid_exists(backend))
            assert table() == old

        project.input("2", "d\n")
        assert load().wait() == 0
        assert table() == {"b": 1, "c": 1, "connection": 1, "d": 1, "m": 2}
        assert db.execute("SELECT xmin FROM results WHERE key = '\"b\"'").fetchone() == untouched
