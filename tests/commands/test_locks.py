"""One run per job."""

import subprocess

from supervised import finish, job, logged, release, start_held, words


def test_a_second_run_exits_75_and_names_the_holder(project):
    words(project, a="x")
    first = start_held(project, "a")
    message = project.fail(status=75)
    assert f"process {first.pid}" in message and "--wait" in message
    project.mrun("clean", "jobs/job.py", status=75)
    release(project, "a")
    finish(first)
    assert project.results() == {"x": 1}


def test_wait_queues(project):
    words(project, a="x")
    first = start_held(project, "a")
    second = project.start("jobs/job.py", "--wait", stderr=subprocess.PIPE)
    assert "waiting" in second.stderr.readline()
    release(project, "a")
    finish(first)
    assert "up to date" in finish(second)
    assert logged(project) == ["a", "held a"]


def test_no_lock_outlives_its_process(project):
    words(project, a="x")
    first = start_held(project, "a")
    first.kill()
    first.wait()
    release(project, "a")
    assert project.run()["ok"]


def test_other_jobs_and_reading_commands_work_during_a_run(project):
    words(project, a="x")
    job(project, "def map(name, data): yield name, 1", "other")
    project.run()
    project.input("a", "y")
    first = start_held(project, "a")
    assert project.run(job="other")["ok"]
    assert project.mrun("show", "jobs/job.py").stdout == '{"key":"x","value":1}\n'
    project.mrun("status", "jobs/job.py")
    release(project, "a")
    finish(first)
    assert project.results() == {"y": 1}


def test_runs_that_start_together_map_once(project):
    words(project, a="x", b="y")
    runs = [project.start("jobs/job.py", "--wait", stderr=subprocess.PIPE) for _ in range(4)]
    for run in runs:
        finish(run)
    assert sorted(logged(project)) == ["a", "b"]
