"""Finished work survives whatever ends a run."""

import signal

import pytest
from supervised import finish, first_run, job, logged, release, start_held, words

# Each call outlasts a task, so each input is handed in before the next is begun.
SLOW = """
def map(name, data):
    log(name)
    gate(name)
    time.sleep(0.15)
    yield name, len(data)
"""


@pytest.mark.parametrize(
    ("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, 143), (signal.SIGKILL, -9)]
)
def test_after_a_signal_only_the_rest_is_mapped(project, number, status):
    job(project, SLOW)
    for name in "abc":
        project.input(name, name)
    run = start_held(
        project, "c", "-j1", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    )
    run.send_signal(number)
    assert "Traceback" not in finish(run, status)
    assert project.published() == {}
    release(project, "c")
    assert project.run()["mapped"] == 1
    assert project.results() == dict.fromkeys("abc", 1)


def test_a_kill_while_reducing_loses_no_map_work(project):
    words(project, a="x", b="x y")
    project.run()
    before = project.published()
    project.input("a", "x z")
    start_held(project, "z").kill()
    assert project.published() == before
    release(project, "z")
    project.run("--wait")
    assert logged(project).count("a") == 2
    assert project.published() == first_run(project)


def test_after_a_failing_record_only_the_rest_is_mapped(project):
    words(project, a="x", b="x y", c="z", d="z")
    failing = project.write("fail-c", "")
    assert "told to" in project.fail("-j1")
    failing.unlink()
    assert project.run()["mapped"] == 2
    assert project.results() == {"x": 2, "y": 1, "z": 2}


def test_work_kept_from_a_failed_run_is_not_used_once_stale(project):
    words(project, a="x", b="y")
    project.run()
    before = project.published()
    project.input("a", "new")
    project.input("b", "newer")
    failing = project.write("fail-b", "")
    project.fail("-j1")
    assert project.published() == before
    failing.unlink()
    project.input("a", "newest")
    project.run()
    assert project.results() == {"newest": 1, "newer": 1}
