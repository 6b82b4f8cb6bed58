"""The store is its owner's alone, and data never acts on a terminal."""

import os
import pty
import re
from contextlib import suppress

import pytest
from supervised import store, words

ESCAPE = "\x1b]0;title\x07\x9b31m[bold][/oops]"


def test_the_store_is_private_whatever_the_umask(project):
    words(project, a="x")
    project.mrun("jobs/job.py", umask=0)
    for path in [store(project), *store(project).rglob("*")]:
        assert path.stat().st_mode & 0o077 == 0, path


@pytest.mark.parametrize("name", [".", "catalog.sqlite", "segments"])
def test_a_store_that_others_can_write_is_not_loaded(project, name):
    words(project, a="x")
    project.run()
    (store(project) / name).chmod(0o777)
    assert "not trusted" in project.mrun("show", "job", status=1).stderr
    message = project.mrun("jobs/job.py").stderr
    assert "not trusted" in message and "mapped 1 of 1" in message
    assert project.run()["mapped"] == 0


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can give a file away")
@pytest.mark.parametrize("name", [".", "catalog.sqlite"])
def test_a_store_of_another_user_is_refused(project, name):
    words(project, a="x")
    project.run()
    os.chown(store(project) / name, 12345, -1)
    assert "belongs to another user" in project.fail()
    assert "belongs to another user" in project.mrun("show", "job", status=1).stderr


def test_the_list_of_results_removes_nothing_outside_the_job(project):
    words(project, a="x")
    project.run()
    others = [project.write(path, "mine") for path in ("fs/result/other.json", "notes")]
    project.write("fs/result/.job.files", "job/x.json\nother.json\njob/../../../notes\n")
    project.run()
    assert all(path.exists() for path in others)


def on_a_terminal(project, *arguments):
    ours, theirs = pty.openpty()
    env = project.env | {"TERM": "xterm", "COLUMNS": "200"}
    process = project.start(*arguments, stdout=theirs, stderr=theirs, env=env)
    os.close(theirs)
    shown = b""
    with suppress(OSError):
        while chunk := os.read(ours, 1 << 16):
            shown += chunk
    os.close(ours)
    process.wait()
    return re.sub(r"\x1b\[[\d;?]*[A-Za-z]", "", shown.decode())  # Less mrun's own styles.


def test_keys_names_and_errors_never_act_on_a_terminal(project):
    project.job(f"""
        from mr_cli import count
        FORMAT = "lines"
        MAX_BAD_RECORDS = 1
        def map(name, line):
            count({ESCAPE!r})
            if line == "bad":
                raise ValueError({ESCAPE!r})
            yield {ESCAPE!r}, {ESCAPE!r}
        """)
    project.input(ESCAPE, "good\nbad\n")
    commands = [["jobs/job.py", "-v"], ["show", "job"], ["status", "job"], ["try", "job"]]
    commands.append(["show", "job", ESCAPE, "--raw"])
    screens = [on_a_terminal(project, *command) for command in commands]
    project.input(ESCAPE, "bad\nbad\n")
    screens.append(on_a_terminal(project, "jobs/job.py"))
    for screen in screens:
        assert "[bold][/oops]" in screen and not re.search("[\x1b\x07\x9b]", screen), screen
