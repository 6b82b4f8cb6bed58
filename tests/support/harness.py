"""Drives the installed `mrun` command in a scratch project."""

import json
import os
import shutil
import sqlite3
import subprocess
import textwrap
import time
from contextlib import closing
from pathlib import Path

from installed import VENV

REPOSITORY = Path(__file__).parents[2]
MRUN = str(VENV / "bin/mrun")
PYTHON = str(VENV / "bin/python")


def eventually(condition, seconds=30):
    """Wait until `condition()` is true, and return its value."""
    deadline = time.monotonic() + seconds
    while not (value := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)
    return value


def database_rows(path):
    """The rows of each table in a SQLite file, in a form that tells 1 from 1.0."""
    with closing(sqlite3.connect(path)) as database:
        names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'").fetchall()
        queries = {n: 'SELECT * FROM "{}"'.format(n.replace('"', '""')) for (n,) in names}
        return {name: sorted(map(repr, database.execute(q))) for name, q in queries.items()}


def visible_files(folder):
    """The bytes of each file under `folder` that is not hidden, by relative path.

    Of a database of results it gives the rows, since only those are promised.
    """
    found = {}
    for parent, folders, names in os.walk(folder):
        folders[:] = [name for name in folders if not name.startswith(".")]
        for path in (Path(parent, name) for name in names if not name.startswith(".")):
            if path.suffix == ".sqlite":
                found[str(path.relative_to(folder))] = database_rows(path)
            elif path.suffix not in (".sqlite-wal", ".sqlite-shm"):
                found[str(path.relative_to(folder))] = path.read_bytes()
    return found


class Project:
    def __init__(self, root):
        self.root = root
        self.env = {k: v for k, v in os.environ.items() if not k.startswith("MRUN_")}
        self._started = []
        (root / "fs_map").mkdir(parents=True)

    def write(self, path, content):
        """Write text or bytes to a path under the root."""
        target = self.root / path
        target.parent.mkdir(parents=True, exist_ok=True)
        target.write_bytes(content if isinstance(content, bytes) else content.encode())
        return target

    def input(self, name, content):
        return self.write(f"fs_map/{name}", content)

    def job(self, source, name="job"):
        return self.write(f"jobs/{name}.py", textwrap.dedent(source))

    def edit(self, old, new, job="job"):
        path = self.root / f"jobs/{job}.py"
        assert old in path.read_text()
        path.write_text(path.read_text().replace(old, new))

    def copy_examples(self):
        """Bring in the shipped jobs, without their samples."""
        shutil.copytree(REPOSITORY / "jobs", self.root / "jobs", dirs_exist_ok=True)

    def mrun(self, *arguments, status=0, **options):
        """Run the command to its end, and check its exit status."""
        done = subprocess.run(
            [MRUN, *map(str, arguments)],
            **{"cwd": self.root, "env": self.env, "timeout": 120, **options},
            capture_output=True,
            text=True,
            errors="replace",
        )
        assert done.returncode == status, done.stderr
        return done

    def start(self, *arguments, **options):
        """Start the command in the background. It is killed when the test ends."""
        defaults = {"cwd": self.root, "env": self.env, "text": True}
        self._started.append(subprocess.Popen([MRUN, *map(str, arguments)], **defaults | options))
        return self._started[-1]

    def stop(self):
        for process in self._started:
            with process:
                process.kill()

    def reports(self, *arguments, job="job"):
        """Run `jobs/JOB.py`, and return the report of each job in its chain by name."""
        lines = self.mrun(f"jobs/{job}.py", "--json", *arguments).stdout.splitlines()
        return {report["job"]: report for report in map(json.loads, lines)}

    def run(self, *arguments, job="job"):
        """Run `jobs/JOB.py`, and return its report."""
        return list(self.reports(*arguments, job=job).values())[-1]

    def fail(self, *arguments, job="job", status=1):
        """Run a job that must fail, and return the message."""
        return self.mrun(f"jobs/{job}.py", *arguments, status=status).stderr

    def results(self, job="job"):
        """What is published: by key for `jsonl` (tuples for arrays), else by file name."""
        table = self.root / "fs/result" / f"{job}.jsonl"
        if table.exists():
            rows = map(json.loads, table.read_bytes().splitlines())
            return {_hashable(row["key"]): row["value"] for row in rows}
        files = visible_files(self.root / "fs/result" / job)
        return {n[:-5]: json.loads(data) for n, data in files.items() if n.endswith(".json")}

    def answers(self, *arguments, job="job"):
        """What `status` says of each memo's answers."""
        command = [MRUN, "status", job, "--json", *arguments]
        done = subprocess.run(command, cwd=self.root, env=self.env, capture_output=True)
        return json.loads(done.stdout)["answers"]

    def published(self):
        """The bytes of every result file and group file."""
        files = visible_files(self.root / "fs")
        return {path: data for path, data in files.items() if not path.startswith("memo/")}


def _hashable(key):
    return tuple(map(_hashable, key)) if isinstance(key, list) else key
