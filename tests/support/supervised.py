"""Jobs that can be held, failed and counted from outside, and ways to start the command."""

import os
import shutil
import subprocess
import textwrap

import psutil
import pytest
from harness import MRUN, Project, eventually

# mrun sees neither `posix.access` nor what the job writes, so flags change no fingerprint.
_PRELUDE = """
import os, signal, sys, time

def flag(name):
    return __import__("posix").access(name, os.F_OK)

def log(text):
    with open("log", "a") as file:
        file.write(f"{text}\\n")

def gate(name):
    if flag(f"hold-{name}"):
        log(f"held {name}")
    while flag(f"hold-{name}"):
        time.sleep(0.01)
"""

WORDS = """
FORMAT = "text"

def map(name, text):
    log(name)
    gate(name)
    if flag(f"fail-{name}"):
        raise ValueError("told to")
    for word in text.split():
        yield word, 1

def reduce(word, ones):
    gate(word)
    return sum(ones)
"""


def job(project, source=WORDS, name="job"):
    return project.job(_PRELUDE + textwrap.dedent(source), name)


def words(project, **inputs):
    job(project)
    for name, text in inputs.items():
        project.input(name, text)


def logged(project):
    path = project.root / "log"
    return path.read_text().splitlines() if path.exists() else []


def start_held(project, name, *arguments, **options):
    """Start a run, and return it once the job waits at the gate `name`."""
    project.write(f"hold-{name}", "")
    before = logged(project).count(f"held {name}")
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    process = project.start("jobs/job.py", *arguments, **options)
    eventually(lambda: logged(project).count(f"held {name}") > before)
    return process


def release(project, name):
    (project.root / f"hold-{name}").unlink()


def finish(process, status=0):
    message = process.communicate(timeout=60)[1]
    assert process.returncode == status, message
    return message


def alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def store(project, name="job"):
    return project.root / "fs/reduce" / name / ".store"


def first_run(project):
    """What a first run on the project's inputs publishes."""
    fresh = Project(project.root.with_name(f"fresh-{os.urandom(4).hex()}"))
    for folder in ("fs_map", "jobs"):
        shutil.copytree(project.root / folder, fresh.root / folder, dirs_exist_ok=True)
    fresh.run()
    return fresh.published()


def fail_unprivileged(project, *arguments):
    """The message of a run that file permissions bind, even if the tests run as root."""
    prefix = []
    if os.geteuid() == 0:
        prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search", "--inh-caps=-all"]
        require([*prefix, "true"], "root cannot give up its rights here")
    command = [*prefix, MRUN, "jobs/job.py", *arguments]
    done = subprocess.run(
        command, cwd=project.root, env=project.env, capture_output=True, text=True, timeout=60
    )
    assert done.returncode == 1 and "Traceback" not in done.stderr, done.stderr
    return done.stderr


def require(command, reason):
    if not shutil.which(command[0]) or subprocess.run(command, capture_output=True).returncode:
        pytest.skip(reason)
